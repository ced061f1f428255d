# Installs the rest of the component Compiler, and describes the archives.

# What the compiler's static libraries need of the runtime's tree.
baton_export(BatonCommon Common)

# All other headers are internal.
foreach(header
    Analysis/Device.h Codegen/Device.h Codegen/Passes.h Conversion/Passes.h
    Dialect/AxisInterface.h Dialect/AxisInterface.td Dialect/BatonAttrs.td
    Dialect/BatonBase.td Dialect/BatonOps.h Dialect/BatonOps.td Dialect/InternalOps.td
    Dialect/KernelOps.td Distribute/Passes.h Driver/Compile.h Driver/Pipeline.h Import/Passes.h
    Kernels/Passes.h Memory/Passes.h Schedule/Passes.h Targets/Passes.h Transforms/Passes.h)
  cmake_path(GET header PARENT_PATH directory)
  install(FILES include/baton/${header} DESTINATION include/baton/${directory} COMPONENT Compiler)
endforeach()
install(DIRECTORY include/baton/PassCache DESTINATION include/baton COMPONENT Compiler)
install(DIRECTORY include/baton-c DESTINATION include COMPONENT Compiler)
install(DIRECTORY ${PROJECT_BINARY_DIR}/include/baton DESTINATION include COMPONENT Compiler
  FILES_MATCHING PATTERN *.h.inc PATTERN CMakeFiles EXCLUDE)
install(DIRECTORY docs DESTINATION share/doc/baton COMPONENT Compiler)
install(FILES README.md DESTINATION share/doc/baton COMPONENT Compiler)

configure_file(cmake/BatonCompiler.cmake.in BatonCompiler.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/BatonCompiler.cmake cmake/BatonFingerprints.cmake
  DESTINATION lib/cmake/baton COMPONENT Compiler)
install(EXPORT BatonCompilerTargets NAMESPACE Baton:: DESTINATION lib/cmake/baton
  COMPONENT Compiler)

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()
set(CPACK_GENERATOR TGZ)
set(CPACK_STRIP_FILES ON)
set(platform ${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_FILE_NAME baton-${platform})
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
include(CPack)
file(CONFIGURE OUTPUT CPackRuntimeConfig.cmake @ONLY CONTENT [[
include("${CMAKE_CURRENT_LIST_DIR}/CPackConfig.cmake")
set(CPACK_INSTALL_CMAKE_PROJECTS "@PROJECT_BINARY_DIR@;Baton;Runtime;/")
set(CPACK_PACKAGE_FILE_NAME baton-runtime-@platform@)
]])
