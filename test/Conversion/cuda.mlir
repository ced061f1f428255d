// For a GPU, GEMMs go to the runtime and the other kernels become NVVM entries.
// RUN: baton-opt %s --baton-pipeline=device=cuda | FileCheck %s

// CHECK: baton.manifest = "{{.*}}\22gemms\22:{{\[\[}}0,1,8,16,32,0]],\22kernels\22:[\22[[NAME:[a-z_0-9]*]]\22]
// CHECK: llvm.func @baton_stage_0
// CHECK: module @kernels
// CHECK: llvm.func @[[NAME]]({{.*}}nvvm.kernel
// CHECK: nvvm.read.ptx.sreg.tid.x
func.func @main(%x: tensor<8x32xf32>, %w: tensor<32x16xf32>) -> tensor<8x16xf32> {
  %zero = arith.constant dense<0.0> : tensor<8x16xf32>
  %y = linalg.matmul ins(%x, %w : tensor<8x32xf32>, tensor<32x16xf32>)
                     outs(%zero : tensor<8x16xf32>) -> tensor<8x16xf32>
  %z = math.tanh %y : tensor<8x16xf32>
  return %z : tensor<8x16xf32>
}
