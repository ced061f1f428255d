baton_library(BatonImport
  CheckSupported.cpp
  ExternalCalls.cpp
  ExtractWeights.cpp
  Import.cpp
  IndexedOps.cpp
  InlineCalls.cpp
  Normalize.cpp
  PrepareTosa.cpp
  ResolveSizes.cpp
  SelectEntry.cpp
  DEPENDS BatonAnalysis)
