// Lowers TOSA to linalg, and leaves an imported program alone.
// RUN: baton-opt %s --baton-import -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=tosa --implicit-check-not=scf.if < %t.mlir
// RUN: baton-opt %t.mlir --baton-import | diff - %t.mlir

// Two '?' rows are taken to be one batch, not a broadcast. The signature keeps
// the signedness that the functions lose.
// CHECK: baton.equal_sizes = [#baton.equal_size<input = 1, dim = 0, other_input = 0, other_dim = 0>]
// CHECK-SAME: baton.inputs = [tensor<?x4xf32>, tensor<?x4xf32>, tensor<3xui8>]
// CHECK: @main({{.*}} %arg2: tensor<3xi8>
// CHECK: %[[SUM:.*]] = linalg.generic {{.*}} ins(%arg0, %arg1 :
// CHECK: arith.addf
// CHECK: %[[CUT:.*]] = baton.cut %[[SUM]]
// CHECK: linalg.generic {{.*}} ins(%[[CUT]] :
// CHECK: math.tanh
func.func @main(%x: tensor<?x4xf32>, %y: tensor<?x4xf32>, %bytes: tensor<3xui8>)
    -> (tensor<?x4xf32>, tensor<3xui8>) {
  %sum = tosa.add %x, %y : (tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
  %cut = baton.cut %sum : tensor<?x4xf32>
  %z = tosa.tanh %cut : (tensor<?x4xf32>) -> tensor<?x4xf32>
  return %z, %bytes : tensor<?x4xf32>, tensor<3xui8>
}
