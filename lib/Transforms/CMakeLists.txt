baton_library(BatonTransforms
  CheckSupported.cpp
  ChooseCuts.cpp
  ExtractWeights.cpp
  Import.cpp
  IndexedOps.cpp
  InlineCalls.cpp
  Normalize.cpp
  Partition.cpp
  PrepareTosa.cpp
  ResolveSizes.cpp
  Schedule.cpp
  SelectEntry.cpp
  SplitBatch.cpp
  Utils.cpp
  VerifySchedule.cpp
  DEPENDS BatonAnalysis)
