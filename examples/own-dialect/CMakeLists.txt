# A compiler with its own dialect and kernels, which has Baton schedule and run its programs.
cmake_minimum_required(VERSION 3.24)
project(Mini LANGUAGES C CXX)

find_package(Baton REQUIRED CONFIG COMPONENTS Passes Runtime)
find_package(CUDAToolkit QUIET)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_program(TBLGEN mlir-tblgen HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
set(outputs MiniDialect.h.inc MiniDialect.cpp.inc MiniOps.h.inc MiniOps.cpp.inc)
set(actions dialect-decls dialect-defs op-decls op-defs)
foreach(output action IN ZIP_LISTS outputs actions)
  add_custom_command(OUTPUT ${output} DEPENDS Mini.td VERBATIM
    COMMAND ${TBLGEN} -gen-${action} ${includes} ${PROJECT_SOURCE_DIR}/Mini.td -o ${output})
endforeach()

add_executable(mini-compile Mini.cpp UseBaton.cpp ${outputs})
target_include_directories(mini-compile PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(mini-compile PRIVATE Baton::Passes)
baton_add_fingerprints(mini-compile)

add_library(mini-host STATIC launch-host.c)
target_link_libraries(mini-host PRIVATE Baton::RuntimeHeaders)
add_dependencies(mini-compile mini-host)

# Without a toolkit, the C compiler then says what is missing.
set(gpu_kernels -lmini-cuda)
if(CUDAToolkit_NVCC_EXECUTABLE)
  add_custom_command(OUTPUT ptx.c DEPENDS kernels.cu kernels.h VERBATIM
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ptx -arch=sm_80 ${PROJECT_SOURCE_DIR}/kernels.cu -o kernels.ptx
    COMMAND ${CUDAToolkit_BIN_DIR}/bin2c --const --padd 0 --name miniPtx kernels.ptx > ptx.c)
  add_library(mini-cuda STATIC launch-cuda.c ptx.c)
  target_link_libraries(mini-cuda PRIVATE Baton::RuntimeHeaders CUDA::cuda_driver)
  add_dependencies(mini-compile mini-cuda)
  set(gpu_kernels "$<TARGET_FILE:mini-cuda>|$<TARGET_FILE:CUDA::cuda_driver>")
endif()

target_compile_definitions(mini-compile PRIVATE
  MINI_CC="${CMAKE_C_COMPILER}"
  MINI_SOURCE="${PROJECT_SOURCE_DIR}"
  MINI_FLAGS="-I$<JOIN:$<TARGET_PROPERTY:Baton::RuntimeHeaders,INTERFACE_INCLUDE_DIRECTORIES>,|-I>"
  MINI_HOST_KERNELS="$<TARGET_FILE:mini-host>|-lm"
  MINI_GPU_KERNELS="${gpu_kernels}")
