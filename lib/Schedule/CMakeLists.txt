baton_library(BatonSchedule
  Chains.cpp
  OutlineSegments.cpp
  Overlap.cpp
  Schedule.cpp
  StateOrder.cpp
  VerifyBuffers.cpp
  VerifySchedule.cpp
  DEPENDS BatonDistribute)
