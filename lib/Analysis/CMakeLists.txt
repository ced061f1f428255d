baton_library(BatonAnalysis
  BatchAnalysis.cpp
  BatchAxis.cpp
  Cost.cpp
  Failures.cpp
  HostTarget.cpp
  Polynomial.cpp
  ScheduleGraph.cpp
  ScheduleKeys.cpp
  ScheduleSteps.cpp
  ScheduleTracer.cpp
  SymbolicSizes.cpp
  SymbolicValues.cpp
  Uniformity.cpp
  Weights.cpp
  Workload.cpp
  DEPENDS BatonCommon BatonDialect)
