// Chooses cuts so that the costliest stage comes out cheapest.
// RUN: split-file %s %t
// DEFINE: %{check} = FileCheck %s --implicit-check-not=linalg.matmul --implicit-check-not=func.func
// RUN: baton-opt %t/plain.mlir --baton-partition=stages=2 | %{check} --check-prefix=TWO
// RUN: baton-opt %t/marked.mlir --baton-partition=stages=2 | %{check} --check-prefix=TWO
// RUN: baton-opt %t/plain.mlir --baton-partition=stages=3 | %{check} --check-prefix=THREE
// RUN: baton-opt %t/marked.mlir --baton-partition=stages=4 \
// RUN:   | %{check} --check-prefixes=THREE,FOUR
// RUN: baton-opt %t/wide.mlir --baton-partition=stages=2 | FileCheck %s --check-prefix=WIDE

// Both programs have five layers, of which the first costs as much as the rest.
// TWO: func.func @main_stage0
// TWO: linalg.matmul
// TWO: func.func @main_stage1
// TWO-COUNT-4: linalg.matmul

// THREE: func.func @main_stage0
// THREE: linalg.matmul
// THREE: func.func @main_stage1
// THREE-COUNT-2: linalg.matmul
// THREE: func.func @main_stage2
// THREE-COUNT-2: linalg.matmul

// Adding a cut keeps the marked ones, even the poor one after the last layer.
// FOUR: func.func @main_stage3

//--- plain.mlir
!t = tensor<64x64xf32>
func.func @main(%x: tensor<64x256xf32>, %v: tensor<256x64xf32>, %w: !t) -> !t {
  %a = linalg.matmul ins(%x, %v : tensor<64x256xf32>, tensor<256x64xf32>) outs(%w : !t) -> !t
  %b = linalg.matmul ins(%a, %w : !t, !t) outs(%w : !t) -> !t
  %c = linalg.matmul ins(%b, %w : !t, !t) outs(%w : !t) -> !t
  %d = linalg.matmul ins(%c, %w : !t, !t) outs(%w : !t) -> !t
  %e = linalg.matmul ins(%d, %w : !t, !t) outs(%w : !t) -> !t
  return %e : !t
}

//--- marked.mlir
!t = tensor<64x64xf32>
func.func @main(%x: tensor<64x256xf32>, %v: tensor<256x64xf32>, %w: !t) -> !t {
  %a = linalg.matmul ins(%x, %v : tensor<64x256xf32>, tensor<256x64xf32>) outs(%w : !t) -> !t
  %good = baton.cut %a : !t
  %b = linalg.matmul ins(%good, %w : !t, !t) outs(%w : !t) -> !t
  %c = linalg.matmul ins(%b, %w : !t, !t) outs(%w : !t) -> !t
  %d = linalg.matmul ins(%c, %w : !t, !t) outs(%w : !t) -> !t
  %e = linalg.matmul ins(%d, %w : !t, !t) outs(%w : !t) -> !t
  %poor = baton.cut %e : !t
  return %poor : !t
}

//--- wide.mlir
// The even cut would send the broadcast, which costs more than it saves.
// WIDE: baton.send %{{.*}} : tensor<64xf32>
// WIDE-NOT: baton.send
func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %a = math.exp %x : tensor<64xf32>
  %empty = tensor.empty() : tensor<64x64xf32>
  %wide = linalg.broadcast ins(%a : tensor<64xf32>) outs(%empty : tensor<64x64xf32>) dimensions = [0]
  %y = linalg.reduce { arith.addf } ins(%wide : tensor<64x64xf32>) outs(%x : tensor<64xf32>) dimensions = [1]
  return %y : tensor<64xf32>
}
