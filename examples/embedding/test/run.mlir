// The kernel is registered by name.
// RUN: toy-compile %s -o %t.bare
// RUN: toy-run %t.bare | FileCheck %s
// CHECK: 0.0000 0.1301 0.4214 0.9953 0.1301 0.4214 0.9953 2.0000

// Or it is linked, and then travels in the artefact.
// RUN: toy-compile %s -o %t.linked --link %kernels
// RUN: baton-run %t.linked --random-inputs --trace %t.json
// RUN: FileCheck %s --check-prefix=TRACE < %t.json
// TRACE-COUNT-2: toy_erf

// RUN: not baton-run %t.bare --random-inputs 2>&1 | FileCheck %s --check-prefix=BARE
func.func @main(%x: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %twice = arith.addf %x, %x : tensor<2x4xf32>
  %cut = baton.cut %twice : tensor<2x4xf32>
  // BARE: run.mlir:[[@LINE+1]]:{{.*}} @toy_erf is only declared
  %erf = math.erf %cut : tensor<2x4xf32>
  %y = arith.mulf %x, %erf : tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}
