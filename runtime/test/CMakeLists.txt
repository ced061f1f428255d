# The runtime's unit tests. Those of CUDA and the conformance suite are in the folders below.
set(BATON_GTEST_SOURCE "" CACHE PATH "GoogleTest's sources, for a machine that lacks the library")
if(BATON_GTEST_SOURCE)
  add_library(BatonGTest STATIC ${BATON_GTEST_SOURCE}/src/gtest-all.cc)
  target_include_directories(BatonGTest SYSTEM PUBLIC ${BATON_GTEST_SOURCE} ${BATON_GTEST_SOURCE}/include)
  add_library(BatonGTestMain STATIC ${BATON_GTEST_SOURCE}/src/gtest_main.cc)
  target_link_libraries(BatonGTestMain PUBLIC BatonGTest)
  add_library(GTest::gtest ALIAS BatonGTest)
  add_library(GTest::gtest_main ALIAS BatonGTestMain)
else()
  find_package(GTest REQUIRED)
endif()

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

if(TARGET baton-cuda)
  add_subdirectory(cuda)
endif()
add_subdirectory(conformance)

add_executable(baton-runtime-tests
  ChainTest.cpp
  ChannelTest.cpp
  FormatsTest.cpp
  GenerateTest.cpp
  HostTest.cpp
  ManifestTest.cpp
  OffloadTest.cpp
  PlanTest.cpp
  RunQueueTest.cpp
  TensorTest.cpp)
target_link_libraries(baton-runtime-tests PRIVATE
  Baton::Runtime BatonGenerate GTest::gtest_main)
add_test(NAME units COMMAND baton-runtime-tests --gtest_brief=1)

set_tests_properties(units PROPERTIES TIMEOUT 300)
# One test runs out of memory, which a sanitizer would take for a fault.
set_tests_properties(units PROPERTIES ENVIRONMENT
  "ASAN_OPTIONS=allocator_may_return_null=1;TSAN_OPTIONS=allocator_may_return_null=1")

# These take an artefact, so the compiler's tests run them.
add_executable(baton-generating-test Generating.c)
target_link_libraries(baton-generating-test PRIVATE Baton::Runtime)
add_executable(baton-embedding-test Embedding.c)
target_link_libraries(baton-embedding-test PRIVATE Baton::Runtime)

add_library(BatonFuzzer OBJECT EXCLUDE_FROM_ALL Fuzzer.cpp)
target_link_libraries(BatonFuzzer PUBLIC BatonSession)
if(BATON_SANITIZE MATCHES fuzzer-no-link)
  add_executable(baton-fuzzer)
  target_link_libraries(baton-fuzzer PRIVATE BatonFuzzer)
  target_link_options(baton-fuzzer PRIVATE -fsanitize=fuzzer)
endif()

if(NOT TARGET baton-mpi)
  return()
endif()
add_executable(baton-mpi-channel-test MpiChannelTest.c)
target_link_libraries(baton-mpi-channel-test PRIVATE Baton::Runtime MPI::MPI_C)
add_dependencies(baton-mpi-channel-test baton-mpi)
set(command ${MPIEXEC_EXECUTABLE} -n 3 $<TARGET_FILE:baton-mpi-channel-test>)
add_test(NAME channel.mpi COMMAND ${command})
add_test(NAME channel.mpi.threaded COMMAND ${command} threaded)
set_tests_properties(channel.mpi channel.mpi.threaded PROPERTIES
  ENVIRONMENT "${mpi_environment}" TIMEOUT 300)
