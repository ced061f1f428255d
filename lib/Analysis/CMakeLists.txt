baton_library(BatonAnalysis
  BatchAnalysis.cpp
  BatchAxis.cpp
  Cost.cpp
  Polynomial.cpp
  ScheduleGraph.cpp
  ScheduleTracer.cpp
  SymbolicSizes.cpp
  SymbolicValues.cpp
  DEPENDS BatonDialect)
