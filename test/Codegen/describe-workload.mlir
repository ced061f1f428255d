// RUN: baton-opt %s --baton-partition --baton-schedule --baton-select-gemms --baton-hoist-weights \
// RUN:   --baton-bufferize --baton-describe-workload | sed 's/\\22//g' | FileCheck %s
// RUN: baton-opt %s --baton-describe-workload --verify-diagnostics

// The product has 2 * 4 * 64 * 64 flops and 16384 bytes of weights, and 1024 bytes are sent.
// CHECK: baton.workload =
// CHECK-SAME: steps:{{\[\[}}compute,{{[0-9.]+}},32768.0,{{[0-9.]+}},16384.0,
// CHECK-SAME: [send,1024.0,0]
// CHECK-SAME: [wait,0.0,0],[compute,2048.0,0.0,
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
