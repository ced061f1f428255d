baton_library(BatonDriver
  ArtefactDirectory.cpp
  CodeUnits.cpp
  Compile.cpp
  InlineWeights.cpp
  NativeCode.cpp
  Pipeline.cpp
  PlanTable.cpp
  Planner.cpp
  Ptx.cpp
  ReadSource.cpp
  Terminal.cpp
  DEPENDS BatonCodegen BatonConversion BatonInterrupts)

set_source_files_properties(NativeCode.cpp PROPERTIES
  COMPILE_DEFINITIONS BATON_DEFAULT_CC="${CMAKE_C_COMPILER}")
