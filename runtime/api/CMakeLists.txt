# The public interface. It finds the plugins beside itself.
add_library(baton-runtime SHARED
  Boundary.cpp
  Chain.cpp
  Channel.cpp
  Generator.cpp
  Offload.cpp
  OffloadQueue.cpp
  Program.cpp)
add_library(Baton::Runtime ALIAS baton-runtime)
set_target_properties(baton-runtime PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_link_libraries(baton-runtime PUBLIC Baton::RuntimeHeaders PRIVATE BatonGenerate)
target_link_options(baton-runtime PRIVATE LINKER:--exclude-libs,ALL)
add_dependencies(baton-runtime BatonPlugins)
baton_layer(baton-runtime PREFIXES api)
