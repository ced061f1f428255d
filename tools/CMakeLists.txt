add_executable(baton-fingerprint baton-fingerprint/baton-fingerprint.cpp
  baton-fingerprint/Sources.cpp)
target_link_libraries(baton-fingerprint PRIVATE BatonHash)
baton_export(baton-fingerprint baton-fingerprint)

add_executable(baton-cache baton-cache/baton-cache.cpp)
target_link_libraries(baton-cache PRIVATE BatonPassCache)

add_executable(baton-lsp-server baton-lsp-server/baton-lsp-server.cpp)
target_link_libraries(baton-lsp-server PRIVATE BatonDialect)

add_executable(baton-compile baton-compile/baton-compile.cpp)
add_executable(baton-opt baton-opt/baton-opt.cpp)
add_library(baton-plugin MODULE baton-plugin/baton-plugin.cpp)
foreach(tool baton-compile baton-opt baton-plugin)
  baton_link_compiler(${tool})
endforeach()
# So that pass and dialect plugins can use Baton's symbols.
set_target_properties(baton-opt PROPERTIES ENABLE_EXPORTS ON)

foreach(tool baton-cache baton-compile baton-lsp-server baton-opt baton-plugin)
  target_compile_definitions(${tool} PRIVATE BATON_VERSION="${PROJECT_VERSION}")
  baton_export(${tool} ${tool})
endforeach()
