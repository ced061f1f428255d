# Helpers that declare the compiler's generated files, libraries and tools.

find_program(BATON_MLIR_TBLGEN mlir-tblgen HINTS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)

add_custom_target(BatonGenerated)
set(BATON_WARNINGS -Wall -Wextra -Wno-unused-parameter -Wno-deprecated-declarations)

# baton_export(TARGET NAME) makes it Baton::NAME, here and in the package.
function(baton_export target name)
  get_property(type TARGET ${target} PROPERTY TYPE)
  if(type STREQUAL EXECUTABLE)
    add_executable(Baton::${name} ALIAS ${target})
  else()
    add_library(Baton::${name} ALIAS ${target})
  endif()
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS ${target} EXPORT BatonCompilerTargets
    RUNTIME DESTINATION bin COMPONENT Compiler
    LIBRARY DESTINATION lib COMPONENT Compiler
    ARCHIVE DESTINATION lib COMPONENT Compiler)
endfunction()

# MLIR's headers, wherever they are on the machine that uses the package.
add_library(BatonUpstream INTERFACE)
foreach(directory IN LISTS LLVM_INCLUDE_DIRS MLIR_INCLUDE_DIRS)
  target_include_directories(BatonUpstream SYSTEM INTERFACE $<BUILD_INTERFACE:${directory}>)
endforeach()
baton_export(BatonUpstream Upstream)

function(baton_use_headers target)
  target_include_directories(${target} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
  target_link_libraries(${target} PUBLIC BatonUpstream LLVM)
  target_compile_options(${target} PRIVATE ${BATON_WARNINGS})
endfunction()

# baton_tablegen(SOURCE OUTPUT ARGS...) runs mlir-tblgen before any library compiles.
function(baton_tablegen source output)
  set(path ${CMAKE_CURRENT_BINARY_DIR}/${output})
  cmake_path(GET path PARENT_PATH directory)
  file(MAKE_DIRECTORY ${directory})
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  add_custom_command(
    OUTPUT ${path}
    COMMAND ${BATON_MLIR_TBLGEN} ${ARGN} ${includes} -I${PROJECT_SOURCE_DIR}/include
            ${CMAKE_CURRENT_SOURCE_DIR}/${source} --write-if-changed -o ${path} -d ${path}.d
    DEPENDS ${source}
    DEPFILE ${path}.d
    VERBATIM)
  string(MAKE_C_IDENTIFIER "Baton_${output}" target)
  add_custom_target(${target} DEPENDS ${path})
  add_dependencies(BatonGenerated ${target})
endfunction()

function(baton_configure_target target)
  add_dependencies(${target} BatonGenerated)
  baton_use_headers(${target})
  # Generated code is MLIR's, as far as warnings go.
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
  target_compile_options(${target} PRIVATE -fno-exceptions)
  target_link_libraries(${target} PUBLIC MLIR PRIVATE Baton::RuntimeHeaders)
endfunction()

# baton_precompile(TARGET HEADERS... | REUSE_FROM OTHER)
function(baton_precompile target)
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    # Without a timestamp in it, ccache can reuse the header across checkouts.
    target_compile_options(${target} PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
  endif()
  if(ARGV1 STREQUAL REUSE_FROM)
    target_precompile_headers(${target} ${ARGN})
  else()
    target_precompile_headers(${target} PRIVATE ${ARGN})
  endif()
endfunction()

# baton_phase(TARGET FOLDERS...) makes it the layer that owns those folders of include/baton.
function(baton_phase target)
  list(TRANSFORM ARGN PREPEND baton/ OUTPUT_VARIABLE prefixes)
  list(TRANSFORM prefixes PREPEND ${PROJECT_SOURCE_DIR}/include/ OUTPUT_VARIABLE directories)
  baton_layer(${target} PREFIXES ${prefixes} DIRECTORIES ${directories})
endfunction()

# baton_library(NAME SOURCES... [DEPENDS LIBRARIES...] [FOLDERS OTHER_FOLDERS_OF_HEADERS...])
function(baton_library target)
  cmake_parse_arguments(ARG "" "" "DEPENDS;FOLDERS" ${ARGN})
  add_library(${target} STATIC ${ARG_UNPARSED_ARGUMENTS})
  baton_configure_target(${target})
  target_link_libraries(${target} PUBLIC ${ARG_DEPENDS})
  target_compile_features(${target} PUBLIC cxx_std_20)
  string(REGEX REPLACE "^Baton" "" name ${target})
  baton_export(${target} ${name})
  baton_phase(${target} ${name} ${ARG_FOLDERS})
  if(NOT BATON_USE_PCH)
    return()
  endif()
  if(target STREQUAL BatonDialect)
    baton_precompile(${target} ${PROJECT_SOURCE_DIR}/lib/Precompiled.h)
  else()
    baton_precompile(${target} REUSE_FROM BatonDialect)
  endif()
endfunction()

# For an executable or a shared library that holds the whole compiler.
function(baton_link_compiler target)
  baton_configure_target(${target})
  target_link_libraries(${target} PRIVATE BatonDriver)
  baton_add_fingerprints(${target})
endfunction()
