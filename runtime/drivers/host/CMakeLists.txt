add_library(BatonHostDriver STATIC
  HostDevice.cpp
  Neighbours.cpp
  ThreadPool.cpp
  ThreadTransport.cpp)
target_link_libraries(BatonHostDriver PUBLIC BatonHal)
baton_layer(BatonHostDriver PREFIXES drivers/host)
