baton_library(BatonDistribute
  ChooseCuts.cpp
  KeysAtCuts.cpp
  LocalSizes.cpp
  Partition.cpp
  Shard/Choices.cpp
  Shard/Dispatch.cpp
  Shard/Hints.cpp
  Shard/Part.cpp
  Shard/PartBuilder.cpp
  Shard/PartialSums.cpp
  Shard/Reach.cpp
  Shard/RowBuilder.cpp
  Shard/RowRegion.cpp
  Shard/Shard.cpp
  Shard/SplitRows.cpp
  Specialize.cpp
  SplitBatch.cpp
  SplitState.cpp
  Staging.cpp
  DEPENDS BatonImport BatonPassCache)
target_include_directories(BatonDistribute PRIVATE .)
