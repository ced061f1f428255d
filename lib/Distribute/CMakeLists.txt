baton_library(BatonDistribute
  ChooseCuts.cpp
  KeysAtCuts.cpp
  Partition.cpp
  Specialize.cpp
  SplitBatch.cpp
  SplitState.cpp
  Staging.cpp
  DEPENDS BatonImport BatonPassCache)
