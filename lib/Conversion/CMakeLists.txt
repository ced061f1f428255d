baton_library(BatonConversion
  BatonToLLVM.cpp
  CallingConvention.cpp
  Manifest.cpp
  RuntimeCalls.cpp
  DEPENDS BatonDialect)
