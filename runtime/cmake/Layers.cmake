# Keeps dependencies pointing one way.

# baton_layer(TARGET PREFIXES FOLDERS... [DIRECTORIES OTHERS...]) says that TARGET owns the headers
# that are included as FOLDER/Name.h. Its build fails if a file in this directory, or in one of the
# others, includes a header of a layer that TARGET does not link. Call it once TARGET has its
# libraries.
function(baton_layer target)
  cmake_parse_arguments(ARG "" "" "PREFIXES;DIRECTORIES" ${ARGN})
  set(allowed ${ARG_PREFIXES})
  get_property(libraries TARGET ${target} PROPERTY LINK_LIBRARIES)
  foreach(library IN LISTS libraries)
    if(TARGET "${library}")
      get_property(theirs TARGET ${library} PROPERTY BATON_LAYERS)
      list(APPEND allowed ${theirs})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES allowed)
  set_property(TARGET ${target} PROPERTY BATON_LAYERS ${allowed})

  set(files)
  foreach(directory ${CMAKE_CURRENT_SOURCE_DIR} ${ARG_DIRECTORIES})
    file(GLOB_RECURSE found CONFIGURE_DEPENDS ${directory}/*.cpp ${directory}/*.h)
    list(APPEND files ${found})
  endforeach()
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/CheckLayer.cmake)
  add_custom_command(OUTPUT ${target}.layer
    COMMAND ${CMAKE_COMMAND} -DLAYER=${target} "-DALLOWED=${allowed}" "-DFILES=${files}" -P ${script}
    COMMAND ${CMAKE_COMMAND} -E touch ${target}.layer
    DEPENDS ${files} ${script}
    COMMENT "Checking what ${target} includes"
    VERBATIM)
  add_custom_target(${target}Layer DEPENDS ${target}.layer)
  add_dependencies(${target} ${target}Layer)
endfunction()
