add_subdirectory(doubles)

# It loads the plugin, so without the doubles in LD_LIBRARY_PATH it runs on a real GPU.
add_executable(baton-cuda-library-tests ProductTest.cpp)
target_link_libraries(baton-cuda-library-tests PRIVATE BatonHal GTest::gtest_main)
target_compile_definitions(baton-cuda-library-tests PRIVATE
  BATON_PLUGIN_DIRECTORY="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
add_dependencies(baton-cuda-library-tests baton-cuda cublas-double)
if(TARGET baton-cudnn)
  target_sources(baton-cuda-library-tests PRIVATE DnnTest.cpp)
  add_dependencies(baton-cuda-library-tests baton-cudnn cudnn-double)
endif()
add_test(NAME cuda.libraries COMMAND baton-cuda-library-tests --gtest_brief=1)
set_tests_properties(cuda.libraries PROPERTIES TIMEOUT 300
  ENVIRONMENT LD_LIBRARY_PATH=$<TARGET_FILE_DIR:cuda-double>)

# This one has the real cuDNN, which does not bear the sanitizers.
if(TARGET baton-cudnn AND NOT BATON_SANITIZE)
  add_executable(baton-cudnn-graph-tests CudnnGraphTest.cpp)
  target_link_libraries(baton-cudnn-graph-tests PRIVATE
    BatonCudnnGraphs GTest::gtest_main ${CMAKE_DL_LIBS})
  target_compile_definitions(baton-cudnn-graph-tests PRIVATE
    BATON_DRIVER_STUB="$<TARGET_FILE:CUDA::cuda_driver>")
  add_test(NAME cuda.cudnn-graphs COMMAND baton-cudnn-graph-tests --gtest_brief=1)
  set_tests_properties(cuda.cudnn-graphs PROPERTIES TIMEOUT 300)
endif()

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
