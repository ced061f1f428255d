baton_library(BatonKernels
  ChannelsLast.cpp
  Contraction.cpp
  Decompose.cpp
  Element.cpp
  Epilogues.cpp
  Fuse.cpp
  GroupKernels.cpp
  HoistWeights.cpp
  LoopSpace.cpp
  Matrices.cpp
  Rows.cpp
  SelectAttention.cpp
  SelectGemms.cpp
  Softmax.cpp
  Sorting.cpp
  Weights/Decoding.cpp
  Weights/IntegerRange.cpp
  Weights/PackedProduct.cpp
  Weights/Panels.cpp
  Weights/Quantize.cpp
  Weights/ScaledLevels.cpp
  Weights/Tables.cpp
  WidenSums.cpp
  Windows.cpp
  DEPENDS BatonSchedule)
target_include_directories(BatonKernels PRIVATE .)
