baton_tool(baton-compile baton-compile/baton-compile.cpp)
baton_tool(baton-opt baton-opt/baton-opt.cpp)
# So that pass and dialect plugins can use Baton's symbols.
set_target_properties(baton-opt PROPERTIES ENABLE_EXPORTS ON)
target_compile_definitions(baton-compile PRIVATE BATON_VERSION="${PROJECT_VERSION}")
