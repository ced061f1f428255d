add_library(BatonIo STATIC
  CheckpointNames.cpp
  Npy.cpp
  Safetensors.cpp)
target_link_libraries(BatonIo PUBLIC BatonCommon)
baton_layer(BatonIo PREFIXES io)
