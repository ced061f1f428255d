baton_library(BatonMemory
  AssignBuffers.cpp
  BufferSizes.cpp
  BufferizationModels.cpp
  Bufferize.cpp
  DescribeWorkload.cpp
  FitMemory.cpp
  Footprint.cpp
  InsertChains.cpp
  PlanBuffers.cpp
  SliceWeights.cpp
  Spills.cpp
  SplitProducts.cpp
  StateBuffers.cpp
  WeightArguments.cpp
  WeightStreaming.cpp
  DEPENDS BatonKernels)
