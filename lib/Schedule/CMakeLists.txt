baton_library(BatonSchedule
  Chains.cpp
  Overlap.cpp
  Schedule.cpp
  StateOrder.cpp
  VerifyBuffers.cpp
  VerifySchedule.cpp
  DEPENDS BatonDistribute)
