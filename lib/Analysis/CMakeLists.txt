baton_library(BatonAnalysis
  BatchAnalysis.cpp
  BatchAxis.cpp
  Cost.cpp
  Polynomial.cpp
  ScheduleGraph.cpp
  ScheduleKeys.cpp
  ScheduleTracer.cpp
  ScheduleWaves.cpp
  SymbolicSizes.cpp
  SymbolicValues.cpp
  Uniformity.cpp
  DEPENDS BatonDialect)
