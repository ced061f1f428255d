# It holds MLIR's own C interface too, since that must be linked to the same libMLIR.
add_library(baton-c SHARED Compiler.cpp)
baton_link_compiler(baton-c)
target_link_libraries(baton-c PRIVATE
  -Wl,--whole-archive $<TARGET_FILE:MLIRCAPIIR> -Wl,--no-whole-archive)
baton_export(baton-c CAPI)
