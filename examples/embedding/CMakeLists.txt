# A small compiler that is not Baton, and uses its pass cache, its passes and its runtime.
cmake_minimum_required(VERSION 3.24)
project(Toy LANGUAGES C CXX)

set(BATON_GIT "" CACHE STRING "A git URL to build Baton from, instead of finding its package")
if(BATON_GIT)
  include(FetchContent)
  FetchContent_Declare(Baton GIT_REPOSITORY ${BATON_GIT} GIT_TAG main)
  FetchContent_MakeAvailable(Baton)
else()
  find_package(Baton REQUIRED CONFIG COMPONENTS Passes Runtime)
endif()

add_executable(toy-compile toy-compile.cpp UseKernels.cpp)
target_link_libraries(toy-compile PRIVATE Baton::Passes)
baton_add_fingerprints(toy-compile)

add_library(toy-kernels SHARED kernels.c)
target_link_libraries(toy-kernels PRIVATE Baton::RuntimeHeaders m)

add_executable(toy-run toy-run.c)
target_link_libraries(toy-run PRIVATE toy-kernels Baton::Runtime)

find_program(LIT NAMES lit llvm-lit)
add_custom_target(check-toy
  COMMAND ${LIT} -sv -Dtools=${PROJECT_BINARY_DIR} -Dbaton=$<TARGET_FILE_DIR:Baton::baton-run>
          ${PROJECT_SOURCE_DIR}/test
  VERBATIM)
add_dependencies(check-toy toy-compile toy-run Baton::baton-compile Baton::baton-run)
