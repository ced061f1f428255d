find_package(Python3 REQUIRED COMPONENTS Interpreter)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

find_package(GTest REQUIRED)
add_executable(baton-pass-cache-tests PassCache/ApiTest.cpp)
target_link_libraries(baton-pass-cache-tests PRIVATE Baton::PassCache GTest::gtest_main)
baton_add_fingerprints(baton-pass-cache-tests)

add_executable(baton-embedding-test Faults/Embedding.c)
target_link_libraries(baton-embedding-test PRIVATE Baton::Runtime)
