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
  add_compile_definitions(BATON_SANITIZED)
  add_link_options(-fsanitize=${BATON_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_path(NLOHMANN_JSON_INCLUDE_DIR nlohmann/json.hpp REQUIRED)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)
find_package(MPI COMPONENTS C)
if(BATON_ENABLE_CUDA)
  include(cmake/FindCudaLibraries.cmake)
endif()

# All that an external function needs.
add_library(BatonRuntimeHeaders INTERFACE)
add_library(Baton::RuntimeHeaders ALIAS BatonRuntimeHeaders)
target_include_directories(BatonRuntimeHeaders INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_include_directories(BatonRuntimeHeaders SYSTEM INTERFACE $<BUILD_INTERFACE:${DLPACK_INCLUDE_DIR}>)

# Each layer comes after those that it uses.
include(cmake/Layers.cmake)
foreach(layer common io hal drivers exec session generate api tools/baton-run)
  add_subdirectory(${layer})
endforeach()

include(cmake/Install.cmake)

if(BATON_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
