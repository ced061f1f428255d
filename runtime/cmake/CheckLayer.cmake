# Fails if one of FILES includes a header of Baton's from a folder that is not among ALLOWED.
cmake_minimum_required(VERSION 3.24)

# Folders that are not layers: MLIR's, a file's own subfolders, and the runtime's public headers.
set(outside "^((mlir|mlir-c|llvm|baton-c|baton/runtime|Host|Cuda|Libraries|Weights)(/|$))")
foreach(file IN LISTS FILES)
  file(STRINGS ${file} includes REGEX "^#include \".*/")
  foreach(line IN LISTS includes)
    string(REGEX REPLACE "^#include \"(.*)/[^/]*$" "\\1" folder "${line}")
    if(NOT folder MATCHES "${outside}" AND NOT folder IN_LIST ALLOWED)
      list(JOIN ALLOWED ", " names)
      message(SEND_ERROR "${file}: ${line}\n${LAYER} may include only from: ${names}")
    endif()
  endforeach()
endforeach()
