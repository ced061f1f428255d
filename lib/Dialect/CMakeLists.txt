baton_library(BatonDialect
  BatonDialect.cpp
  BatonOps.cpp
  Keys.cpp
  Program.cpp
  Transfers.cpp)
