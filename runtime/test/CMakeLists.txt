# The runtime's unit tests, and the conformance suite that every transport passes.
enable_testing()
find_package(GTest REQUIRED)

add_executable(baton-runtime-tests
  ChainTest.cpp
  ChannelTest.cpp
  FormatsTest.cpp
  HostTest.cpp
  ManifestTest.cpp
  OffloadTest.cpp
  PlanTest.cpp
  TensorTest.cpp)
target_link_libraries(baton-runtime-tests PRIVATE
  Baton::Runtime BatonPlan BatonRuntime GTest::gtest_main)
add_test(NAME units COMMAND baton-runtime-tests --gtest_brief=1)

add_executable(baton-transport-tests TransportTest.cpp)
target_link_libraries(baton-transport-tests PRIVATE BatonRuntime GTest::gtest)
target_compile_definitions(baton-transport-tests PRIVATE
  BATON_PLUGIN_DIRECTORY="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
add_test(NAME transport.threads COMMAND baton-transport-tests --gtest_brief=1)
set_tests_properties(units transport.threads PROPERTIES TIMEOUT 300)
# One test runs out of memory, which a sanitizer would take for a fault.
set_tests_properties(units PROPERTIES ENVIRONMENT
  "ASAN_OPTIONS=allocator_may_return_null=1;TSAN_OPTIONS=allocator_may_return_null=1")

# Takes an artefact, so the compiler's tests run it.
add_executable(baton-embedding-test Embedding.c)
target_link_libraries(baton-embedding-test PRIVATE Baton::Runtime)

add_library(BatonFuzzer OBJECT EXCLUDE_FROM_ALL Fuzzer.cpp)
target_link_libraries(BatonFuzzer PUBLIC BatonPlan BatonRuntime)
if(BATON_SANITIZE MATCHES fuzzer-no-link)
  add_executable(baton-fuzzer)
  target_link_libraries(baton-fuzzer PRIVATE BatonFuzzer)
  target_link_options(baton-fuzzer PRIVATE -fsanitize=fuzzer)
endif()

if(NOT TARGET baton-mpi)
  return()
endif()
add_dependencies(baton-transport-tests baton-mpi)

set(mpi_environment
  OMPI_ALLOW_RUN_AS_ROOT=1
  OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  OMPI_MCA_rmaps_base_oversubscribe=1
  PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
  # Open MPI leaks memory, and takes its own locks in either order as it starts.
  ASAN_OPTIONS=detect_leaks=0
  TSAN_OPTIONS=detect_deadlocks=0
  # Matches kChunkBytes in TransportTest.cpp.
  BATON_MPI_CHUNK_BYTES=65536)

# Runs the tests that `filter` selects on three processes, which must end with `status`.
function(add_mpi_test name filter status)
  add_test(NAME transport.mpi${name}
    COMMAND sh -c "\"$@\"; test $? -eq ${status}" sh
            ${MPIEXEC_EXECUTABLE} -n 3 $<TARGET_FILE:baton-transport-tests>
            --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(transport.mpi${name} PROPERTIES
    ENVIRONMENT "${mpi_environment}" TIMEOUT 300)
endfunction()

add_mpi_test("" "-Abort.*" 0)
# An abort ends every process, so each of these needs a launch of its own.
foreach(test EndsTheRunOnEveryRank FollowsAMismatchInALaterChunk FollowsACollectiveTimeout)
  add_mpi_test(.${test} Abort.${test} 3)
endforeach()

add_executable(baton-mpi-channel-test MpiChannelTest.c)
target_link_libraries(baton-mpi-channel-test PRIVATE Baton::Runtime MPI::MPI_C)
add_dependencies(baton-mpi-channel-test baton-mpi)
set(command ${MPIEXEC_EXECUTABLE} -n 3 $<TARGET_FILE:baton-mpi-channel-test>)
add_test(NAME channel.mpi COMMAND ${command})
add_test(NAME channel.mpi.threaded COMMAND ${command} threaded)
set_tests_properties(channel.mpi channel.mpi.threaded PROPERTIES
  ENVIRONMENT "${mpi_environment}" TIMEOUT 300)
