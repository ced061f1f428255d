baton_library(BatonDistribute
  ChooseCuts.cpp
  KeysAtCuts.cpp
  LocalSizes.cpp
  Partition.cpp
  Shard/Choices.cpp
  Shard/Part.cpp
  Shard/PartBuilder.cpp
  Shard/PartialSums.cpp
  Shard/Reach.cpp
  Shard/Shard.cpp
  Specialize.cpp
  SplitBatch.cpp
  SplitState.cpp
  Staging.cpp
  DEPENDS BatonImport BatonPassCache)
target_include_directories(BatonDistribute PRIVATE .)
