baton_library(BatonTargets
  BlockedSum.cpp
  Cuda/CudaKernel.cpp
  Cuda/SeparateMemory.cpp
  ExpandMath.cpp
  Host/AmxTile.cpp
  Host/AttentionKernel.cpp
  Host/GemmKernel.cpp
  Host/GemmPlan.cpp
  Host/KernelBuilder.cpp
  Host/LoopKernel.cpp
  Host/PanelReader.cpp
  Host/RegisterTile.cpp
  Host/RoundedRows.cpp
  InsertChecks.cpp
  KernelBody.cpp
  NarrowFloats.cpp
  OutlineKernels.cpp
  DEPENDS BatonMemory)
target_include_directories(BatonTargets PRIVATE .)
