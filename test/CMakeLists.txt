find_package(Python3 REQUIRED COMPONENTS Interpreter)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

find_package(GTest REQUIRED)
add_executable(baton-pass-cache-tests PassCache/ApiTest.cpp)
target_link_libraries(baton-pass-cache-tests PRIVATE Baton::PassCache GTest::gtest_main)
baton_add_fingerprints(baton-pass-cache-tests)

add_executable(baton-capi-test CAPI/Compiler.c)
target_link_libraries(baton-capi-test PRIVATE Baton::CAPI)

# A test builds this plugin. Here it gets the flags and the header that clang-tidy needs.
baton_tablegen(PassCache/Inputs/plugin/Passes.td Passes.h.inc -gen-pass-decls)
file(GLOB plugin PassCache/Inputs/plugin/*.cpp)
add_library(BatonTestPlugin OBJECT EXCLUDE_FROM_ALL ${plugin})
target_include_directories(BatonTestPlugin SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(BatonTestPlugin PRIVATE Baton::PassCache)

# Likewise for the outside compiler, and the kernels that tests link.
file(GLOB sources ../examples/embedding/*.c* CAPI/Inputs/*.c Release/*/users/*.c*)
add_library(BatonTestSources OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(BatonTestSources PRIVATE Baton::Passes Baton::RuntimeHeaders)

baton_tablegen(../examples/own-dialect/Mini.td MiniDialect.h.inc -gen-dialect-decls)
baton_tablegen(../examples/own-dialect/Mini.td MiniDialect.cpp.inc -gen-dialect-defs)
baton_tablegen(../examples/own-dialect/Mini.td MiniOps.h.inc -gen-op-decls)
baton_tablegen(../examples/own-dialect/Mini.td MiniOps.cpp.inc -gen-op-defs)
file(GLOB sources ../examples/own-dialect/*.c ../examples/own-dialect/*.cpp)
add_library(BatonTestDialect OBJECT EXCLUDE_FROM_ALL ${sources})
target_include_directories(BatonTestDialect SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}
  ${CUDAToolkit_BIN_DIR}/../include)
target_link_libraries(BatonTestDialect PRIVATE Baton::Passes Baton::RuntimeHeaders)
target_compile_definitions(BatonTestDialect PRIVATE MINI_CC="" MINI_SOURCE="" MINI_FLAGS=""
  MINI_HOST_KERNELS="host" MINI_GPU_KERNELS="gpu")

# The two tools with another `forEachStep`, and no other change.
foreach(tool baton-compile baton-run)
  add_executable(${tool}-reordered Schedule/Inputs/OtherSteps.cpp $<TARGET_OBJECTS:${tool}>)
  get_property(libraries TARGET ${tool} PROPERTY LINK_LIBRARIES)
  target_link_libraries(${tool}-reordered PRIVATE ${libraries})
endforeach()

file(GLOB sources PassCache/Inputs/reaching/*.cpp)
add_executable(baton-reaching-opt ${sources})
target_link_libraries(baton-reaching-opt PRIVATE Baton::PassCache)
baton_add_fingerprints(baton-reaching-opt)
