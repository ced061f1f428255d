// baton-opt has the GPU targets that mlir-opt has.
// RUN: baton-opt %s --gpu-module-to-binary=format=isa | FileCheck %s

// CHECK: gpu.binary @kernels {{.*}}.entry nothing
module attributes {gpu.container_module} {
  gpu.module @kernels [#nvvm.target<chip = "sm_80">] {
    llvm.func @nothing() attributes {gpu.kernel, nvvm.kernel} { llvm.return }
  }
}
