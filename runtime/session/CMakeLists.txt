add_library(BatonSession STATIC
  Agreement.cpp
  Artefact.cpp
  Inputs.cpp
  LocalRank.cpp
  Prediction.cpp
  Run.cpp
  RunQueue.cpp
  Session.cpp
  Weights.cpp)
target_link_libraries(BatonSession PUBLIC BatonExec BatonHostDriver BatonIo)
baton_layer(BatonSession PREFIXES session)
