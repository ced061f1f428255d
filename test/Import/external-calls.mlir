// RUN: baton-opt %s --split-input-file --verify-diagnostics --baton-split-batch=microbatches=2 \
// RUN:   | baton-opt --split-input-file | FileCheck %s

// A rowwise call shrinks with the batch, and its weight does not.
// CHECK-LABEL: func.func @main
// CHECK: %[[OUT:.*]] = tensor.empty() : tensor<2x8xf32>
// CHECK: baton.internal.external "scale"(%arg0, %arg1) into %[[OUT]] rows [true, false, true]
// CHECK-SAME: (tensor<2x8xf32>, tensor<8xf32>) into tensor<2x8xf32>
// CHECK-NOT: @scale
!m = tensor<?x8xf32>
func.func private @scale(!m, tensor<8xf32>) -> !m attributes {baton.rowwise}
func.func @main(%x: tensor<4x8xf32>, %w: tensor<8xf32> {baton.param = "w"}) -> tensor<4x8xf32> {
  %in = tensor.cast %x : tensor<4x8xf32> to !m
  %out = call @scale(%in, %w) : (!m, tensor<8xf32>) -> !m
  %y = tensor.cast %out : !m to tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// -----

func.func private @log(tensor<4xf32>)
func.func @main(%x: tensor<4xf32>) {
  // expected-error @below {{@log is only declared, and an external function acts only through its results, but it has none; give it one, or remove the call}}
  call @log(%x) : (tensor<4xf32>) -> ()
  return
}

// -----

func.func private @unique(tensor<4xf32>) -> tensor<?xf32>
func.func @main(%x: tensor<4xf32>) -> tensor<?xf32> {
  // expected-error @below {{a '?' in a result of the external @unique takes its size from an argument with a '?' in the same dimension, but none has one in dimension 0; pass such a tensor, or make the size static}}
  %y = call @unique(%x) : (tensor<4xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

func.func private @pack(tensor<4xf32>) -> tensor<4xi4>
func.func @main(%x: tensor<4xf32>) {
  // expected-error @below {{@pack is only declared, and an external function takes and gives floats and integers of 1, 8, 16, 32 or 64 bits, not 'tensor<4xi4>'}}
  %y = call @pack(%x) : (tensor<4xf32>) -> tensor<4xi4>
  return
}

// -----

func.func private @each(f32) -> f32
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = linalg.map ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) (%a: f32, %unused: f32) {
    // expected-error @below {{@each is only declared, and an external function takes whole tensors; call it outside the linalg op, or define it in this file}}
    %b = func.call @each(%a) : (f32) -> f32
    %c = arith.negf %b : f32
    linalg.yield %c : f32
  }
  return %y : tensor<4xf32>
}
