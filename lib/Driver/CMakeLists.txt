baton_library(BatonDriver
  ArtefactDirectory.cpp
  CodeUnits.cpp
  Compile.cpp
  Flags.cpp
  InlineWeights.cpp
  Linker.cpp
  NativeCode.cpp
  Pipeline.cpp
  PlanTable.cpp
  Planner.cpp
  Ptx.cpp
  ReadSource.cpp
  Terminal.cpp
  DEPENDS BatonCodegen BatonConversion BatonInterrupts)

set_source_files_properties(Linker.cpp PROPERTIES
  COMPILE_DEFINITIONS BATON_DEFAULT_CC="${CMAKE_C_COMPILER}")

# The name that users link for every pass, the pipeline and compiling to an artefact.
add_library(BatonPasses INTERFACE)
target_link_libraries(BatonPasses INTERFACE BatonDriver)
baton_export(BatonPasses Passes)
