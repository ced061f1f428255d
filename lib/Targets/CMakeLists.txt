baton_library(BatonTargets
  BlockedSum.cpp
  Cuda/CudaKernel.cpp
  Cuda/SeparateMemory.cpp
  ExpandMath.cpp
  Host/GemmKernel.cpp
  Host/LoopKernel.cpp
  InsertChecks.cpp
  KernelBody.cpp
  NarrowFloats.cpp
  OutlineKernels.cpp
  DEPENDS BatonMemory)
target_include_directories(BatonTargets PRIVATE .)
