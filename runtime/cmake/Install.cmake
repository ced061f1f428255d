# Installs the runtime and the CMake package, as the component Runtime.

set_target_properties(baton-runtime PROPERTIES EXPORT_NAME Runtime)
set_target_properties(BatonRuntimeHeaders PROPERTIES EXPORT_NAME RuntimeHeaders)
install(TARGETS baton-run baton-runtime BatonRuntimeHeaders EXPORT BatonRuntimeTargets
  RUNTIME DESTINATION bin COMPONENT Runtime
  LIBRARY DESTINATION lib COMPONENT Runtime)
foreach(plugin baton-mpi baton-cuda baton-cudnn baton-nccl)
  if(TARGET ${plugin})
    install(TARGETS ${plugin} LIBRARY DESTINATION lib COMPONENT Runtime)
  endif()
endforeach()
install(DIRECTORY include/ DESTINATION include COMPONENT Runtime PATTERN abi.h EXCLUDE)
install(FILES ${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h
  DESTINATION include/baton/runtime/dlpack COMPONENT Runtime)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(BatonConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/BatonConfig.cmake ${PROJECT_BINARY_DIR}/BatonConfigVersion.cmake
  DESTINATION lib/cmake/baton COMPONENT Runtime)
install(EXPORT BatonRuntimeTargets NAMESPACE Baton:: DESTINATION lib/cmake/baton COMPONENT Runtime)
