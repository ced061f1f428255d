baton_library(BatonCodegen
  AssignBuffers.cpp
  Contraction.cpp
  ExpandMath.cpp
  Fuse.cpp
  GemmKernel.cpp
  HoistWeights.cpp
  HostTarget.cpp
  InsertChecks.cpp
  LoopKernel.cpp
  OutlineKernels.cpp
  Pipelines.cpp
  PlanBuffers.cpp
  SelectGemms.cpp
  Weights.cpp
  DEPENDS BatonTransforms)
