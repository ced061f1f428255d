// The stock mlir-opt gives what baton-opt does.
// DEFINE: %{plugin} = %{build}/lib/libbaton-plugin.so
// DEFINE: %{passes} = --pass-pipeline='builtin.module(baton-pipeline{microbatches=2})'
// RUN: baton-opt %s %{passes} -o %t
// RUN: mlir-opt %s --load-dialect-plugin=%{plugin} %{passes} | diff %t -
// RUN: mlir-opt %s --load-dialect-plugin=%{plugin} --load-pass-plugin=%{plugin} %{passes} | diff %t -
// RUN: FileCheck %s < %t

// CHECK: llvm.func @baton_stage_0
// CHECK: llvm.func @baton_stage_1
!t = tensor<4x4xf32>
func.func @main(%x: !t, %w: !t {baton.param = "w"}) -> !t {
  %a = linalg.matmul ins(%x, %w : !t, !t) outs(%x : !t) -> !t
  %b = baton.cut %a : !t
  %y = math.tanh %b : !t
  return %y : !t
}
