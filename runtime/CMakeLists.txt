# The runtime is a project of its own, and never depends on LLVM.
cmake_minimum_required(VERSION 3.24)
project(BatonRuntime VERSION 0.1.0 LANGUAGES C CXX)

option(BATON_BUILD_TESTS "Build Baton's tests" ${PROJECT_IS_TOP_LEVEL})
option(BATON_ENABLE_CUDA "Build the CUDA and NCCL plugins, if their libraries are found" ON)
set(BATON_SANITIZE "" CACHE STRING "Sanitizers for the runtime, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# The tools find the plugins in ../lib, here and once installed.
if(NOT PROJECT_SOURCE_DIR STREQUAL "${Baton_SOURCE_DIR}/runtime")
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endif()
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")
add_compile_options(-Wall -Wextra)
if(BATON_SANITIZE)
  add_compile_options(-fsanitize=${BATON_SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${BATON_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_path(NLOHMANN_JSON_INCLUDE_DIR nlohmann/json.hpp REQUIRED)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)
find_package(MPI COMPONENTS C)

# All that an external function needs.
add_library(BatonRuntimeHeaders INTERFACE)
add_library(Baton::RuntimeHeaders ALIAS BatonRuntimeHeaders)
target_include_directories(BatonRuntimeHeaders INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_include_directories(BatonRuntimeHeaders SYSTEM INTERFACE $<BUILD_INTERFACE:${DLPACK_INCLUDE_DIR}>)

add_library(BatonRuntime STATIC
  core/Artefact.cpp
  core/BufferPool.cpp
  core/Captures.cpp
  core/Collectives.cpp
  core/Dlpack.cpp
  core/Exchange.cpp
  core/Fiber.cpp
  core/Frame.cpp
  core/FrameKeys.cpp
  core/GemmWarmUp.cpp
  core/HostGroup.cpp
  core/Inputs.cpp
  core/Manifest.cpp
  core/MappedFile.cpp
  core/Microbatch.cpp
  core/Npy.cpp
  core/Offloader.cpp
  core/Plugins.cpp
  core/RangeAllocator.cpp
  core/Rank.cpp
  core/Residence.cpp
  core/Ring.cpp
  core/Runs.cpp
  core/Safetensors.cpp
  core/ScratchFile.cpp
  core/Shards.cpp
  core/Tensor.cpp
  core/Trace.cpp
  core/Weights.cpp
  core/Wire.cpp
  core/Worker.cpp
  host/HostDevice.cpp
  host/Neighbours.cpp
  host/RankThreads.cpp
  host/ThreadPool.cpp
  host/ThreadTransport.cpp)
target_include_directories(BatonRuntime PUBLIC .)
target_include_directories(BatonRuntime SYSTEM PUBLIC ${NLOHMANN_JSON_INCLUDE_DIR})
target_link_libraries(BatonRuntime PUBLIC
  Baton::RuntimeHeaders Threads::Threads ${CMAKE_DL_LIBS})

# The public interface. It finds the plugins beside itself.
add_library(baton-runtime SHARED api/Boundary.cpp api/Chain.cpp api/Channel.cpp
  api/LocalRanks.cpp api/Offload.cpp api/OffloadQueue.cpp api/Program.cpp)
add_library(Baton::Runtime ALIAS baton-runtime)
set_target_properties(baton-runtime PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_link_libraries(baton-runtime PUBLIC Baton::RuntimeHeaders PRIVATE BatonRuntime)
target_link_options(baton-runtime PRIVATE LINKER:--exclude-libs,ALL)

if(MPI_C_FOUND)
  add_library(baton-mpi MODULE mpi/MpiTransport.cpp)
  target_include_directories(baton-mpi PRIVATE .)
  target_compile_definitions(baton-mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(baton-mpi PRIVATE Baton::RuntimeHeaders MPI::MPI_C Threads::Threads)
  set_target_properties(baton-mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  add_dependencies(baton-runtime baton-mpi)
endif()

# For the tools, the compiler among them.
add_library(BatonInterrupts STATIC support/Interrupts.cpp)
target_include_directories(BatonInterrupts PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(BatonInterrupts PUBLIC Threads::Threads)

add_library(BatonPlan STATIC
  plan/Measure.cpp
  plan/Profile.cpp
  plan/Simulation.cpp
  plan/Timeline.cpp
  plan/Workload.cpp)
target_include_directories(BatonPlan PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_include_directories(BatonPlan SYSTEM PRIVATE ${NLOHMANN_JSON_INCLUDE_DIR})

add_executable(baton-run
  tools/baton-run/baton-run.cpp
  tools/baton-run/CaptureFile.cpp
  tools/baton-run/Compiler.cpp
  tools/baton-run/Forecast.cpp
  tools/baton-run/Job.cpp
  tools/baton-run/Options.cpp
  tools/baton-run/OutputFiles.cpp
  tools/baton-run/Progress.cpp
  tools/baton-run/Results.cpp
  tools/baton-run/StreamedOutputs.cpp)
add_executable(Baton::baton-run ALIAS baton-run)
target_link_libraries(baton-run PRIVATE BatonInterrupts BatonPlan BatonRuntime)
target_compile_definitions(baton-run PRIVATE BATON_VERSION="${PROJECT_VERSION}")
if(TARGET baton-mpi)
  add_dependencies(baton-run baton-mpi)
endif()

if(BATON_ENABLE_CUDA)
  include(cmake/FindCudaLibraries.cmake)
endif()
if(TARGET Baton::CublasLt)
  add_subdirectory(cuda)
  if(TARGET Baton::Nccl)
    add_subdirectory(nccl)
  else()
    message(STATUS "Baton: no NCCL, so ranks can only share one GPU")
  endif()
else()
  message(STATUS "Baton: no CUDA toolkit with cuBLAS, so the runtime is for the host only")
endif()

include(cmake/Install.cmake)

if(BATON_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
  if(TARGET baton-cuda)
    add_subdirectory(test/cuda)
  endif()
endif()
