# find_package(Baton [COMPONENTS Runtime Dialect Passes PassCache CAPI]). With no components it
# gives all that is installed. Runtime alone needs no MLIR.

include(${CMAKE_CURRENT_LIST_DIR}/BatonRuntimeTargets.cmake)
if(NOT Baton_FIND_COMPONENTS STREQUAL "Runtime")
  include(${CMAKE_CURRENT_LIST_DIR}/BatonCompiler.cmake OPTIONAL)
  if(DEFINED Baton_FOUND AND NOT Baton_FOUND)
    return()
  endif()
endif()

foreach(_baton_component IN LISTS Baton_FIND_COMPONENTS)
  if(TARGET Baton::${_baton_component})
    set(Baton_${_baton_component}_FOUND TRUE)
  elseif(Baton_FIND_REQUIRED_${_baton_component})
    set(Baton_FOUND FALSE)
    string(CONCAT Baton_NOT_FOUND_MESSAGE
      "This package has no ${_baton_component}. The runtime's has only Runtime; the whole one "
      "also has Dialect, Passes, PassCache and CAPI.")
  endif()
endforeach()
