baton_library(BatonKernels
  ChannelsLast.cpp
  Contraction.cpp
  Fuse.cpp
  HoistWeights.cpp
  SelectGemms.cpp
  WidenSums.cpp
  DEPENDS BatonSchedule)
