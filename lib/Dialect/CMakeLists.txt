baton_library(BatonDialect
  BatonDialect.cpp
  BatonOps.cpp
  Program.cpp
  Transfers.cpp)
