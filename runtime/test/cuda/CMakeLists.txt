add_subdirectory(doubles)

# It loads the plugin, so without the doubles in LD_LIBRARY_PATH it runs on a real GPU.
add_executable(baton-cuda-library-tests ProductTest.cpp)
target_link_libraries(baton-cuda-library-tests PRIVATE BatonHal GTest::gtest_main)
target_compile_definitions(baton-cuda-library-tests PRIVATE
  BATON_PLUGIN_DIRECTORY="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
add_dependencies(baton-cuda-library-tests baton-cuda cublas-double)
add_test(NAME cuda.libraries COMMAND baton-cuda-library-tests --gtest_brief=1)
set_tests_properties(cuda.libraries PROPERTIES TIMEOUT 300
  ENVIRONMENT LD_LIBRARY_PATH=$<TARGET_FILE_DIR:cuda-double>)

if(NOT TARGET nccl-double)
  return()
endif()

add_executable(baton-doubles-tests DoublesTest.cpp PtxTest.cpp)
target_link_libraries(baton-doubles-tests PRIVATE cublas-double nccl-double GTest::gtest_main)
add_test(NAME doubles COMMAND baton-doubles-tests --gtest_brief=1)

add_executable(baton-cuda-api-tests ApiTest.cpp OffloadTest.cpp)
target_link_libraries(baton-cuda-api-tests PRIVATE Baton::Runtime nccl-double GTest::gtest_main)
add_dependencies(baton-cuda-api-tests baton-nccl cublas-double)
foreach(seed RANGE 7)
  add_test(NAME cuda.api.${seed} COMMAND baton-cuda-api-tests --gtest_brief=1)
  set_tests_properties(cuda.api.${seed} PROPERTIES TIMEOUT 300 ENVIRONMENT
    "BATON_DOUBLE_SEED=${seed};LD_LIBRARY_PATH=$<TARGET_FILE_DIR:nccl-double>")
endforeach()
