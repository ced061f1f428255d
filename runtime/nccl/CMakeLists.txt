add_library(baton-nccl MODULE Communicator.cpp NcclGroup.cpp NcclLink.cpp NcclWire.cpp)
target_include_directories(baton-nccl SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
target_link_libraries(baton-nccl PRIVATE baton-cuda ${NCCL_LIBRARY})
add_dependencies(baton-run baton-nccl)
