add_executable(baton-conformance-tests
  Conformance.cpp GroupTest.cpp MemoryTest.cpp TransportTest.cpp)
target_link_libraries(baton-conformance-tests PRIVATE BatonHostDriver GTest::gtest)
target_compile_definitions(baton-conformance-tests PRIVATE
  BATON_PLUGIN_DIRECTORY="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
add_dependencies(baton-conformance-tests BatonPlugins)

# Runs the suite for one device, on threads and under MPI, with the other arguments as environment.
function(add_conformance_tests name device)
  set(suite $<TARGET_FILE:baton-conformance-tests> --gtest_brief=1)
  add_test(NAME conformance.${name}.threads COMMAND ${suite} --gtest_filter=*/${device})
  set_tests_properties(conformance.${name}.threads PROPERTIES
    ENVIRONMENT "${ARGN}" TIMEOUT 120 SKIP_RETURN_CODE 77)
  if(NOT TARGET baton-mpi)
    return()
  endif()
  set(launch ${MPIEXEC_EXECUTABLE} -n 3 ${suite})
  set(tests conformance.${name}.mpi)
  add_test(NAME ${tests} COMMAND ${launch} --gtest_filter=*/${device}:-Aborts.*)
  # An abort ends every process with status 3, so each of these needs a launch of its own.
  foreach(test EndsTheRunOnEveryRank FollowsAMismatchInALaterChunk FollowsACollectiveTimeout)
    list(APPEND tests conformance.${name}.mpi.${test})
    add_test(NAME conformance.${name}.mpi.${test}
      COMMAND sh -c "\"$@\"; test $? -eq 3" sh ${launch} --gtest_filter=Aborts.${test}/${device})
  endforeach()
  set_tests_properties(${tests} PROPERTIES ENVIRONMENT "${mpi_environment};${ARGN}" TIMEOUT 120)
endfunction()

add_conformance_tests(host host)
if(TARGET nccl-double)
  set(doubles LD_LIBRARY_PATH=$<TARGET_FILE_DIR:nccl-double>)
  # Ranks that share a GPU copy, and those with one each use NCCL.
  add_conformance_tests(cuda cuda ${doubles} BATON_DOUBLE_GPUS=1)
  add_conformance_tests(nccl cuda ${doubles} BATON_DOUBLE_GPUS=8)
endif()
