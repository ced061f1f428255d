baton_library(BatonDriver
  ArtefactDirectory.cpp
  Compile.cpp
  InlineWeights.cpp
  NativeCode.cpp
  Pipeline.cpp
  Ptx.cpp
  ReadSource.cpp
  DEPENDS BatonCodegen BatonConversion)

set_source_files_properties(NativeCode.cpp PROPERTIES
  COMPILE_DEFINITIONS BATON_DEFAULT_CC="${CMAKE_C_COMPILER}")
