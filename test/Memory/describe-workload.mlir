// RUN: baton-opt %s --baton-partition --baton-schedule --baton-select-gemms --baton-hoist-weights \
// RUN:   --baton-bufferize --baton-describe-workload | FileCheck %s
// RUN: baton-opt %s --baton-describe-workload --verify-diagnostics

// The product has 2 * 4 * 64 * 64 flops and 16384 bytes of weights, and 1024 bytes are sent.
// CHECK: baton.workload =
// CHECK-SAME: <compute, {{[^>]*}}weight_flops = 32768, {{[^>]*}}weight_bytes = 16384,
// CHECK-SAME: <send, bytes = 1024>
// CHECK-SAME: <wait>, <compute, bytes = 2048, other_flops
!t = tensor<4x64xf32>
// expected-error @below {{baton-describe-workload takes the output of baton-bufferize; run that first}}
module {
  func.func @main(%x: !t, %w: tensor<64x64xf32> {baton.param = "w"}) -> !t {
    %a = linalg.matmul ins(%x, %w : !t, tensor<64x64xf32>) outs(%x : !t) -> !t
    %b = baton.cut %a : !t
    %y = math.tanh %b : !t
    return %y : !t
  }
}
