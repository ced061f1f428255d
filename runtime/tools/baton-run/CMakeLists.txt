add_executable(baton-run
  baton-run.cpp
  CaptureFile.cpp
  Compiler.cpp
  Forecast.cpp
  Job.cpp
  Launchers.cpp
  Options.cpp
  OutputPaths.cpp
  Progress.cpp
  Results.cpp
  StreamedOutputs.cpp)
add_executable(Baton::baton-run ALIAS baton-run)
target_link_libraries(baton-run PRIVATE BatonSession)
target_compile_definitions(baton-run PRIVATE BATON_VERSION="${PROJECT_VERSION}")
add_dependencies(baton-run BatonPlugins)
baton_layer(baton-run)
