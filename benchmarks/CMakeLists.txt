find_package(Threads REQUIRED)
add_executable(baton-yields yields.cpp)
target_link_libraries(baton-yields PRIVATE Baton::Runtime Threads::Threads)
