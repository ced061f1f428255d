add_library(BatonExec STATIC
  BufferPool.cpp
  Captures.cpp
  Fiber.cpp
  Frame.cpp
  FrameKeys.cpp
  GemmWarmUp.cpp
  Microbatch.cpp
  Offloader.cpp
  RangeAllocator.cpp
  Rank.cpp
  Residence.cpp
  Ring.cpp
  Worker.cpp)
target_link_libraries(BatonExec PUBLIC BatonHal)
baton_layer(BatonExec PREFIXES exec)
