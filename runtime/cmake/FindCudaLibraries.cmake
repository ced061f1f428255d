# Finds the CUDA toolkit, and cuBLASLt, cuDNN and NCCL in it, on the system or among pip's packages.
# Defines Baton::CublasLt, Baton::Cudnn and Baton::Nccl for those that it finds.

# 12.4 is the first that can load a kernel ahead of its launch.
find_package(CUDAToolkit 12.4 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT TARGET CUDA::cuda_driver)
  return()
endif()

execute_process(COMMAND python3 -c "import sys; print(*sys.path[1:], sep=';', end='')"
  OUTPUT_VARIABLE python_path ERROR_QUIET)
list(TRANSFORM python_path APPEND /nvidia/*)
file(GLOB pip_prefixes ${python_path})

# pip has only the file with the version in its name.
function(baton_find_cuda_library target variable header name version)
  find_path(${variable}_INCLUDE_DIR ${header}
    HINTS ${CUDAToolkit_INCLUDE_DIRS} PATHS ${pip_prefixes} PATH_SUFFIXES include)
  find_library(${variable}_LIBRARY NAMES ${name} lib${name}.so.${version} NAMES_PER_DIR
    HINTS ${CUDAToolkit_LIBRARY_DIR} PATHS ${pip_prefixes} PATH_SUFFIXES lib)
  if(NOT ${variable}_INCLUDE_DIR OR NOT ${variable}_LIBRARY)
    return()
  endif()
  message(STATUS "Baton: using ${${variable}_LIBRARY}")
  add_library(${target} SHARED IMPORTED)
  set_target_properties(${target} PROPERTIES IMPORTED_LOCATION ${${variable}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES "${CUDAToolkit_INCLUDE_DIRS};${${variable}_INCLUDE_DIR}")
endfunction()

baton_find_cuda_library(Baton::CublasLt CUBLASLT cublasLt.h cublasLt ${CUDAToolkit_VERSION_MAJOR})
baton_find_cuda_library(Baton::Nccl NCCL nccl.h nccl 2)
baton_find_cuda_library(Baton::Cudnn CUDNN cudnn_graph.h cudnn 9)
# Headers before 9.8 lack some of what the plugin names.
if(TARGET Baton::Cudnn)
  file(STRINGS ${CUDNN_INCLUDE_DIR}/cudnn_graph.h BATON_CUDNN_FITS REGEX CUDNN_ATTR_ENGINEHEUR_DEVICEPROP)
endif()
