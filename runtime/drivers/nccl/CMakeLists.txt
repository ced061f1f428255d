add_library(baton-nccl MODULE
  Borrowed.cpp Communicator.cpp NcclControl.cpp NcclGroup.cpp NcclLink.cpp NcclWire.cpp)
target_link_libraries(baton-nccl PRIVATE baton-cuda Baton::Nccl)
baton_layer(baton-nccl PREFIXES drivers/nccl)
cmake_path(GET NCCL_LIBRARY PARENT_PATH directory)
set_property(TARGET baton-nccl APPEND PROPERTY INSTALL_RPATH ${directory})
