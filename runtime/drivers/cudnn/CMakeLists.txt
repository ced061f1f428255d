# Apart from the plugin, so that a test can plan its graphs with no GPU.
add_library(BatonCudnnGraphs STATIC Descriptor.cpp Engines.cpp Graphs.cpp)
target_link_libraries(BatonCudnnGraphs PUBLIC BatonCommon Baton::Cudnn)

add_library(baton-cudnn MODULE CudnnLibrary.cpp)
target_link_libraries(baton-cudnn PRIVATE BatonCudnnGraphs)
# Of the CUDA plugin it takes only the interface that it implements.
baton_layer(baton-cudnn PREFIXES common drivers/cuda drivers/cudnn)
cmake_path(GET CUDNN_LIBRARY PARENT_PATH directory)
set_property(TARGET baton-cudnn APPEND PROPERTY INSTALL_RPATH ${directory})
