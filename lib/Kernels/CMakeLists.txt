baton_library(BatonKernels
  ChannelsLast.cpp
  Contraction.cpp
  Decompose.cpp
  Fuse.cpp
  HoistWeights.cpp
  SelectGemms.cpp
  Sorting.cpp
  WidenSums.cpp
  DEPENDS BatonSchedule)
