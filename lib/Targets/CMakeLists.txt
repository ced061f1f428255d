baton_library(BatonTargets
  BlockedSum.cpp
  Cuda/AttentionKernel.cpp
  Cuda/BlockBuilder.cpp
  Cuda/GemmKernel.cpp
  Cuda/LibraryCalls.cpp
  Cuda/LoopKernel.cpp
  Cuda/PagedKernel.cpp
  Cuda/Runs.cpp
  Cuda/SeparateMemory.cpp
  ExpandMath.cpp
  Host/AmxTile.cpp
  Host/AttentionKernel.cpp
  Host/GemmKernel.cpp
  Host/GemmPlan.cpp
  Host/LoopKernel.cpp
  Host/PagedKernel.cpp
  Host/PanelReader.cpp
  Host/RegisterTile.cpp
  Host/RoundedRows.cpp
  InsertChecks.cpp
  KernelBody.cpp
  KernelBuilder.cpp
  NarrowFloats.cpp
  OutlineKernels.cpp
  Pages.cpp
  DEPENDS BatonMemory)
target_include_directories(BatonTargets PRIVATE .)
