# What the wheel holds. Its tools share one library, which has only as much of MLIR, LLVM and lld
# as they call.

file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
find_library(BATON_LLD_ELF liblldELF.a HINTS ${LLVM_LIBRARY_DIR} NO_DEFAULT_PATH)
find_library(BATON_ZSTD zstd)
find_library(BATON_ZLIB z)
if(NOT archives OR NOT BATON_LLD_ELF OR NOT BATON_ZSTD OR NOT BATON_ZLIB)
  message(FATAL_ERROR "The wheel needs the static libraries of MLIR, LLVM and lld: "
    "apt-get install libmlir-22-dev llvm-22-dev liblld-22-dev libzstd-dev zlib1g-dev")
endif()

add_library(baton-tools SHARED EXCLUDE_FROM_ALL)
baton_link_compiler(baton-tools)
target_compile_definitions(baton-tools PRIVATE BATON_VERSION="${PROJECT_VERSION}")
# Baton's libraries as files, since as targets they would bring the shared MLIR and LLVM.
set(parts)
_baton_collect_libraries(baton-tools parts)
set_property(TARGET baton-tools PROPERTY LINK_LIBRARIES BatonUpstream)
foreach(part IN LISTS parts)
  get_property(type TARGET ${part} PROPERTY TYPE)
  if(type STREQUAL STATIC_LIBRARY)
    target_link_libraries(baton-tools PRIVATE $<TARGET_FILE:${part}>)
    add_dependencies(baton-tools ${part})
  endif()
endforeach()
target_include_directories(baton-tools PRIVATE ${PROJECT_SOURCE_DIR}/runtime)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
target_link_libraries(baton-tools PRIVATE ${archives} ${BATON_LLD_ELF}
  ${LLVM_LIBRARY_DIR}/liblldCommon.a ${BATON_ZSTD} ${BATON_ZLIB} OpenSSL::Crypto)
set_property(TARGET baton-tools PROPERTY INTERFACE_LINK_LIBRARIES "")
target_link_options(baton-tools PRIVATE -fuse-ld=lld -s LINKER:--gc-sections,-z,defs
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.txt)
set_target_properties(baton-tools PROPERTIES INSTALL_RPATH "")

add_custom_target(BatonWheel DEPENDS _native baton-run)
foreach(tool cache compile lld opt)
  set(source ${PROJECT_SOURCE_DIR}/tools/baton-${tool}/baton-${tool}.cpp)
  if(tool STREQUAL lld)
    set(source Lld.cpp)
  endif()
  target_sources(baton-tools PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES COMPILE_DEFINITIONS main=batonToolMain${tool})
  add_executable(wheel-${tool} EXCLUDE_FROM_ALL Tool.cpp)
  target_compile_definitions(wheel-${tool} PRIVATE BATON_TOOL_MAIN=batonToolMain${tool})
  target_link_libraries(wheel-${tool} PRIVATE baton-tools)
  set_target_properties(wheel-${tool} PROPERTIES OUTPUT_NAME baton-${tool}
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} INSTALL_RPATH "$ORIGIN/../lib")
  add_dependencies(BatonWheel wheel-${tool})
endforeach()

foreach(target _native baton-tools baton-run wheel-cache wheel-compile wheel-lld wheel-opt baton-mpi
               baton-cuda baton-cudnn baton-nccl)
  set(folder baton/lib)
  if(target STREQUAL _native)
    set(folder baton)
  endif()
  if(TARGET ${target})
    install(TARGETS ${target}
      RUNTIME DESTINATION baton/bin COMPONENT Wheel EXCLUDE_FROM_ALL
      LIBRARY DESTINATION ${folder} COMPONENT Wheel EXCLUDE_FROM_ALL)
  endif()
endforeach()
