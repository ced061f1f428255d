baton_library(BatonTransforms
  CheckSupported.cpp
  ChooseCuts.cpp
  ExtractWeights.cpp
  Import.cpp
  InlineCalls.cpp
  Normalize.cpp
  Partition.cpp
  ResolveSizes.cpp
  Schedule.cpp
  SelectEntry.cpp
  SplitBatch.cpp
  Utils.cpp
  VerifySchedule.cpp
  DEPENDS BatonAnalysis)
