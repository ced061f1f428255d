// Panels and register tiles fit the target's vectors.
// REQUIRES: x86_64
// RUN: baton-opt %s --baton-partition --baton-codegen=target-cpu=x86-64 \
// RUN:   | FileCheck %s -DLANES=4 -DPANELS=8x4x16x12 -DTILE=48 --implicit-check-not=memref.alloca
// RUN: baton-opt %s --baton-partition --baton-codegen=target-cpu=haswell \
// RUN:   | FileCheck %s -DLANES=8 -DPANELS=4x4x16x24 -DTILE=96 --implicit-check-not=memref.alloca \
// RUN:     --check-prefixes=CHECK,AVX2
// RUN: baton-opt %s --baton-partition --baton-codegen=target-cpu=skylake-avx512 \
// RUN:   | FileCheck %s -DLANES=16 -DPANELS=2x4x16x48 -DTILE=384 --implicit-check-not=memref.alloca
// RUN: not baton-opt %s --baton-select-gemms=target-cpu=abacus 2>&1 \
// RUN:   | FileCheck %s --check-prefix=UNKNOWN -DCPU=abacus
// RUN: not baton-opt %s --baton-outline-kernels=target-cpu=i386 2>&1 \
// RUN:   | FileCheck %s --check-prefix=UNKNOWN -DCPU=i386

// UNKNOWN: error: '[[CPU]]' is not a CPU that LLVM knows for x86_64; `llc -mcpu=help` lists them{{$}}

// CHECK: func.func @main_stage0({{.*}}: memref<1x[[PANELS]]xf32> {baton.prepared
// CHECK: func.func private @gemm_1x8x64x96
// The stack holds one tile of sums, and no copy of either factor.
// CHECK: memref.alloca() {{.*}} : memref<[[TILE]]xf32>
// CHECK: memref.prefetch
// CHECK: vector.load {{.*}} vector<[[LANES]]xf32>
// Four rows of three vectors and four steps at a time, with no code for a last panel.
// AVX2-COUNT-48: vector.fma
// AVX2-NOT: vector.fma
// AVX2-COUNT-12: vector.store
// AVX2-NOT: vector.
func.func @main(%x: tensor<8x64xf32>, %w: tensor<64x96xf32> {baton.param = "w"}) -> tensor<8x96xf32> {
  %zero = arith.constant dense<0.0> : tensor<8x96xf32>
  %y = linalg.matmul ins(%x, %w : tensor<8x64xf32>, tensor<64x96xf32>) outs(%zero : tensor<8x96xf32>) -> tensor<8x96xf32>
  return %y : tensor<8x96xf32>
}
