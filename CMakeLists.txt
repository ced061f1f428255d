cmake_minimum_required(VERSION 3.24)
# Under pip, prefer the compiler that the scripts would choose.
if(SKBUILD AND NOT DEFINED ENV{CXX})
  find_program(CMAKE_C_COMPILER NAMES clang-22 clang cc)
  find_program(CMAKE_CXX_COMPILER NAMES clang++-22 clang++ c++)
endif()
project(Baton VERSION 0.1.0 LANGUAGES C CXX)

option(BATON_BUILD_TESTS "Build Baton's tests" ${PROJECT_IS_TOP_LEVEL})
option(BATON_BUILD_PYTHON "Build the Python package, which needs nanobind" OFF)
option(BATON_USE_PCH "Precompile MLIR's headers" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# First, so that nothing of LLVM's configuration reaches it.
add_subdirectory(runtime)

find_package(Threads REQUIRED)
find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "Baton needs MLIR 22, but ${MLIR_DIR} is ${LLVM_PACKAGE_VERSION}. "
                      "Set MLIR_DIR, or run scripts/build.")
endif()
if(NOT LLVM_ENABLE_RTTI)
  message(FATAL_ERROR "The pass cache needs an MLIR that was built with LLVM_ENABLE_RTTI.")
endif()
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib" ${LLVM_LIBRARY_DIR})
include(cmake/AddBaton.cmake)
include(cmake/BatonFingerprints.cmake)

add_subdirectory(include/baton)
add_subdirectory(lib)
add_subdirectory(tools)
if(BATON_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(benchmarks)
endif()

include(cmake/Install.cmake)

if(BATON_BUILD_TESTS)
  add_subdirectory(test)
endif()
