// Rounds weights to levels, which the products then keep narrow.
// RUN: baton-opt %s --baton-quantize=bits=8 --baton-select-gemms --canonicalize | FileCheck %s --check-prefixes=CHECK,INT8
// RUN: baton-opt %s --baton-quantize=bits=4 --baton-select-gemms --canonicalize | FileCheck %s --check-prefixes=CHECK,INT4
// RUN: baton-opt %s --baton-quantize=bits=4 --baton-select-gemms=device=cuda --canonicalize | FileCheck %s --check-prefix=CUDA
// RUN: not baton-opt %s --baton-quantize=bits=3 2>&1 | FileCheck %s --check-prefix=BITS

// BITS: error: a weight can have 8 or 4 bits, not 3

// A depth of 40 is padded to whole groups.
// CHECK-LABEL: @linear
// CHECK: tensor.pad
// INT8: baton.internal.gemm {{.*}} #baton.encoding<level = i8, per_word = 1, group = 16, approximate = true>} : tensor<1x2x48xf32>
// INT4: baton.internal.gemm {{.*}} #baton.encoding<level = i4, per_word = 8, group = 32, offsets = true, approximate = true>} : tensor<1x2x64xf32>
// CUDA-LABEL: @linear
// CUDA: baton.internal.gemm {{.*}} #baton.encoding<level = i4, {{.*}} library = {{.*}}, tensor<1x1x8x32xi32>
func.func @linear(%x: tensor<2x40xf32>, %w: tensor<40x16xf32> {baton.param = "w"},
                  %out: tensor<2x16xf32>) -> tensor<2x16xf32> {
  %y = linalg.matmul ins(%x, %w : tensor<2x40xf32>, tensor<40x16xf32>) outs(%out : tensor<2x16xf32>) -> tensor<2x16xf32>
  return %y : tensor<2x16xf32>
}

// CHECK-LABEL: @router
// CHECK-NOT: baton.encoding
func.func @router(%x: tensor<2x64xf32>, %w: tensor<64x8xf32> {baton.param = "gate"},
                  %out: tensor<2x8xf32>) -> tensor<2x8xf32> {
  %y = linalg.matmul ins(%x, %w : tensor<2x64xf32>, tensor<64x8xf32>) outs(%out : tensor<2x8xf32>) -> tensor<2x8xf32>
  return %y : tensor<2x8xf32>
}
