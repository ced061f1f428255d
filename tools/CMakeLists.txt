add_executable(baton-fingerprint baton-fingerprint/baton-fingerprint.cpp
  baton-fingerprint/Sources.cpp)
add_executable(Baton::baton-fingerprint ALIAS baton-fingerprint)
target_link_libraries(baton-fingerprint PRIVATE BatonHash)

add_executable(baton-cache baton-cache/baton-cache.cpp)
target_link_libraries(baton-cache PRIVATE BatonPassCache)

baton_tool(baton-compile baton-compile/baton-compile.cpp)
baton_tool(baton-opt baton-opt/baton-opt.cpp)
# So that pass and dialect plugins can use Baton's symbols.
set_target_properties(baton-opt PROPERTIES ENABLE_EXPORTS ON)

foreach(tool baton-cache baton-compile)
  target_compile_definitions(${tool} PRIVATE BATON_VERSION="${PROJECT_VERSION}")
endforeach()
