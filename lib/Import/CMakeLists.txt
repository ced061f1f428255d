baton_library(BatonImport
  CheckSupported.cpp
  ComplexValues.cpp
  ExternalCalls.cpp
  ExtractWeights.cpp
  Import.cpp
  IndexedOps.cpp
  InlineCalls.cpp
  Loops.cpp
  Normalize.cpp
  Padding.cpp
  PrepareTosa.cpp
  ResolveSizes.cpp
  SelectEntry.cpp
  Signedness.cpp
  TmTensor.cpp
  TosaKernels.cpp
  DEPENDS BatonAnalysis)
