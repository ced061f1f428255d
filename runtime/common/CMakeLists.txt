add_library(BatonCommon STATIC
  Interrupts.cpp
  Manifest.cpp
  MappedFile.cpp
  Measure.cpp
  Occupancy.cpp
  OutputFiles.cpp
  Profile.cpp
  ScratchFile.cpp
  Shards.cpp
  Simulation.cpp
  Steps.cpp
  Tensor.cpp
  Timeline.cpp
  Workload.cpp)
target_include_directories(BatonCommon PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_include_directories(BatonCommon SYSTEM PUBLIC $<BUILD_INTERFACE:${NLOHMANN_JSON_INCLUDE_DIR}>)
target_link_libraries(BatonCommon PUBLIC Baton::RuntimeHeaders Threads::Threads)
baton_layer(BatonCommon PREFIXES common)
