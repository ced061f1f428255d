baton_library(BatonConversion
  BatonToLLVM.cpp
  CallingConvention.cpp
  CudaKernels.cpp
  Manifest.cpp
  RuntimeCalls.cpp
  ScalarLowering.cpp
  Waves.cpp
  DEPENDS BatonTargets)
