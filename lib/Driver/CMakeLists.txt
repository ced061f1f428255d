baton_library(BatonDriver
  ArtefactDirectory.cpp
  CodegenPipeline.cpp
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
  SplitTable.cpp
  Terminal.cpp
  DEPENDS BatonConversion
  # The released headers that gather the phases.
  FOLDERS Codegen Transforms)

set_source_files_properties(Linker.cpp PROPERTIES
  COMPILE_DEFINITIONS BATON_DEFAULT_CC="${CMAKE_C_COMPILER}")

# Passes is the name that users link for every pass, the pipeline and compiling to an artefact. The
# release had the other four too.
foreach(name Passes Codegen Interrupts Plan Transforms)
  add_library(Baton${name} INTERFACE)
  target_link_libraries(Baton${name} INTERFACE BatonDriver)
  baton_export(Baton${name} ${name})
endforeach()
