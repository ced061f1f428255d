cmake_minimum_required(VERSION 3.24)
project(Stamp LANGUAGES C CXX)
find_package(Baton REQUIRED CONFIG)

list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
add_custom_command(OUTPUT Passes.h.inc DEPENDS Passes.td
  COMMAND mlir-tblgen -gen-pass-decls ${includes} ${PROJECT_SOURCE_DIR}/Passes.td -o Passes.h.inc)

add_library(Helpers STATIC Helper.cpp)
set_target_properties(Helpers PROPERTIES POSITION_INDEPENDENT_CODE ON)
add_library(Stamp MODULE Dialect.cpp Other.cpp Stamp.cpp Passes.h.inc)
target_include_directories(Stamp PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(Stamp PRIVATE Helpers Baton::PassCache)
baton_add_fingerprints(Stamp)

add_library(Plain MODULE Other.cpp)
target_link_libraries(Plain PRIVATE Baton::PassCache)
