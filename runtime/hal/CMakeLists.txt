add_library(BatonHal STATIC
  Collectives.cpp
  Dlpack.cpp
  Exchange.cpp
  HostGroup.cpp
  Plugins.cpp
  Runs.cpp
  Trace.cpp
  Wire.cpp)
target_link_libraries(BatonHal PUBLIC BatonCommon ${CMAKE_DL_LIBS})
baton_layer(BatonHal PREFIXES hal)
