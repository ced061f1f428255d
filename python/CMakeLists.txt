# The Python package. In the build tree it is python/baton, beside links to the sources and tools.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_STRIP_TRAILING_WHITESPACE OUTPUT_VARIABLE nanobind_ROOT)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NB_SUPPRESS_WARNINGS NOMINSIZE
  native/Arrays.cpp
  native/Generation.cpp
  native/Job.cpp
  native/LinkTransport.cpp
  native/Module.cpp
  native/Program.cpp)
target_link_libraries(_native PRIVATE BatonGenerate)
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
target_compile_options(_native PRIVATE -Wall -Wextra)
target_compile_definitions(_native PRIVATE BATON_VERSION="${PROJECT_VERSION}")

set(package ${CMAKE_CURRENT_BINARY_DIR}/baton)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "")
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS baton/*)
foreach(entry ${entries} ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/lib)
  cmake_path(GET entry FILENAME name)
  file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
endforeach()
# As pip would have written it, so that torch.compile finds the back end.
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/baton.dist-info/METADATA
  "Metadata-Version: 2.1\nName: baton\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/baton.dist-info/entry_points.txt
  "[torch_dynamo_backends]\nbaton = baton._torch.backend:backend\n")

if(SKBUILD)
  add_subdirectory(wheel)
else()
  # Only so that clang-tidy knows its flags.
  add_library(BatonWheelSources OBJECT EXCLUDE_FROM_ALL wheel/Lld.cpp wheel/Tool.cpp)
  target_link_libraries(BatonWheelSources PRIVATE BatonUpstream)
  target_compile_definitions(BatonWheelSources PRIVATE BATON_TOOL_MAIN=batonToolMain)
endif()
