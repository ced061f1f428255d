# Shared, because the NCCL plugin builds on it.
add_library(baton-cuda SHARED
  ComputeQueue.cpp
  CopyLink.cpp
  CopyStream.cpp
  CudaDevice.cpp
  Dnn.cpp
  Driver.cpp
  Finisher.cpp
  Gemms.cpp
  Kernels.cpp
  LinkTransport.cpp
  MemberStreams.cpp
  Memory.cpp
  StagedGroup.cpp
  StagedLink.cpp
  StagingRing.cpp)
target_link_libraries(baton-cuda
  PUBLIC BatonHal CUDA::cuda_driver Baton::CublasLt)
baton_layer(baton-cuda PREFIXES drivers/cuda)
# Not the whole link path, which may have the toolkit's stub of the driver.
cmake_path(GET CUBLASLT_LIBRARY PARENT_PATH directory)
set_property(TARGET baton-cuda APPEND PROPERTY INSTALL_RPATH ${directory})
