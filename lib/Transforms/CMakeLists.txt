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
  Specialize.cpp
  SplitBatch.cpp
  Utils.cpp
  VerifySchedule.cpp
  DEPENDS BatonAnalysis BatonPassCache)
