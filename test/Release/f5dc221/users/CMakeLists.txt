cmake_minimum_required(VERSION 3.24)
project(Users LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 20)
find_package(Baton 0.1 REQUIRED CONFIG COMPONENTS Runtime Dialect Passes PassCache CAPI)

foreach(name Analysis CAPI Codegen Conversion Dialect Driver Hash Interrupts PassCache Passes Plan
    Runtime RuntimeHeaders Transforms Upstream baton-cache baton-compile baton-fingerprint
    baton-lsp-server baton-opt baton-plugin baton-run)
  if(NOT TARGET Baton::${name})
    message(FATAL_ERROR "The package has lost Baton::${name}.")
  endif()
endforeach()

add_executable(runtime runtime.c)
target_link_libraries(runtime PRIVATE Baton::Runtime)
add_executable(owners owners.cpp)
target_link_libraries(owners PRIVATE Baton::Runtime)
add_library(negate SHARED negate.c)
target_link_libraries(negate PRIVATE Baton::RuntimeHeaders)
add_executable(compiler compiler.c)
target_link_libraries(compiler PRIVATE Baton::CAPI)
add_executable(passes passes.cpp)
target_link_libraries(passes PRIVATE Baton::Passes Baton::Transforms Baton::Codegen Baton::Conversion)
baton_add_fingerprints(passes)
