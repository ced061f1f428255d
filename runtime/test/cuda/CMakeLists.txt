add_subdirectory(doubles)
if(NOT TARGET nccl-double)
  return()
endif()

find_package(GTest REQUIRED)
add_executable(baton-doubles-tests DoublesTest.cpp)
target_link_libraries(baton-doubles-tests PRIVATE cublas-double nccl-double GTest::gtest_main)
add_test(NAME doubles COMMAND baton-doubles-tests --gtest_brief=1)
