baton_library(BatonTargets
  Cuda/CudaKernel.cpp
  Cuda/SeparateMemory.cpp
  ExpandMath.cpp
  Host/GemmKernel.cpp
  Host/LoopKernel.cpp
  InsertChecks.cpp
  KernelBody.cpp
  OutlineKernels.cpp
  DEPENDS BatonMemory)
target_include_directories(BatonTargets PRIVATE .)
