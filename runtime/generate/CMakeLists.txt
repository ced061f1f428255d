add_library(BatonGenerate STATIC
  Generator.cpp
  PageCache.cpp
  Sampler.cpp
  Scheduler.cpp
  StepInputs.cpp)
target_link_libraries(BatonGenerate PUBLIC BatonSession)
baton_layer(BatonGenerate PREFIXES generate)
