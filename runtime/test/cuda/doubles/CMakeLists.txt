# Each double has the real library's name, so that with this directory in
# LD_LIBRARY_PATH the real plugins load it unchanged.
set(directory ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/doubles)

# PyTorch loads the real libraries under those names first. In LD_PRELOAD, this one has the same
# functions and comes before them.
add_library(preloaded-doubles SHARED)
set_target_properties(preloaded-doubles PROPERTIES
  OUTPUT_NAME preloaded LIBRARY_OUTPUT_DIRECTORY ${directory})
target_link_libraries(preloaded-doubles PRIVATE cuda-double)

function(baton_double target name version)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} SOVERSION ${version} LIBRARY_OUTPUT_DIRECTORY ${directory})
  target_include_directories(${target} PUBLIC .)
  target_include_directories(${target} SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  if(NOT target STREQUAL cuda-double)
    target_link_libraries(${target} PUBLIC cuda-double)
    target_sources(preloaded-doubles PRIVATE $<TARGET_OBJECTS:${target}>)
  endif()
endfunction()

baton_double(cuda-double cuda 1
  DriverApi.cpp Memory.cpp PtxArithmetic.cpp PtxExecutor.cpp PtxMemory.cpp PtxParser.cpp
  Scheduler.cpp)
baton_double(cublas-double cublasLt ${CUDAToolkit_VERSION_MAJOR} BlasApi.cpp)
target_include_directories(cublas-double SYSTEM PUBLIC ${CUBLASLT_INCLUDE_DIR})
if(TARGET baton-cudnn)
  baton_double(cudnn-double cudnn 9 DnnApi.cpp DnnGraphs.cpp)
  target_include_directories(cudnn-double SYSTEM PUBLIC ${CUDNN_INCLUDE_DIR})
  # The real cuDNN would end the process on meeting the other doubles.
  add_dependencies(cublas-double cudnn-double)
endif()
if(TARGET baton-nccl)
  baton_double(nccl-double nccl 2 NcclApi.cpp Reductions.cpp)
  target_include_directories(nccl-double SYSTEM PUBLIC ${NCCL_INCLUDE_DIR})
endif()
