add_library(baton-nccl MODULE
  Borrowed.cpp Communicator.cpp NcclControl.cpp NcclGroup.cpp NcclLink.cpp NcclWire.cpp)
target_link_libraries(baton-nccl PRIVATE baton-cuda Baton::Nccl)
add_dependencies(baton-run baton-nccl)
add_dependencies(baton-runtime baton-nccl)
cmake_path(GET NCCL_LIBRARY PARENT_PATH directory)
set_property(TARGET baton-nccl APPEND PROPERTY INSTALL_RPATH ${directory})
