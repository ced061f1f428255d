// RUN: split-file %s %t
// RUN: baton-opt %t/layers.mlir --baton-slice-weights=budget=12000 --baton-codegen | FileCheck %s --check-prefix=HOST
// RUN: baton-opt %t/layers.mlir --baton-slice-weights=budget=12000 --baton-codegen=device=cuda | FileCheck %s --check-prefix=CUDA
// RUN: baton-opt %t/layers.mlir --baton-slice-weights=budget=100000 --baton-codegen | FileCheck %s --check-prefix=ROOMY
// RUN: baton-opt %t/layers.mlir --baton-slice-weights='budget=100000 piece-bytes=2048' | FileCheck %s --check-prefix=SLICED
// RUN: baton-opt %t/small.mlir --baton-slice-weights=budget=100 --baton-codegen -verify-diagnostics

// HOST: func.func @main_stage0
// HOST-SAME: baton.streamed = #baton.streamed<group = 0, offset = 0>
// HOST-SAME: baton.streamed = #baton.streamed<group = 1, offset = 0>
// HOST: baton.internal.use_weights 0
// HOST-NEXT: baton.internal.launch @gemm
// HOST: baton.internal.use_weights 1
// HOST-NEXT: baton.internal.launch @gemm

// One half of the window fills while the other is read.
// CUDA: baton.streamed = #baton.streamed<group = 0, offset = 0>
// CUDA-SAME: baton.streamed = #baton.streamed<group = 1, offset = 4096>
// CUDA-SAME: baton.streamed = #baton.streamed<group = 2, offset = 0>

// ROOMY: module attributes {{.*}}baton.memory_budget = 100000
// ROOMY-NOT: baton.streamed
// ROOMY-NOT: use_weights

// SLICED: %[[TOP:.*]] = tensor.extract_slice %arg1[0, 0] [16, 32]
// SLICED: %[[PART:.*]] = linalg.generic {{.*}}, %[[TOP]] :
// SLICED: %[[REST:.*]] = tensor.extract_slice %arg1[16, 0] [16, 32]
// SLICED: linalg.generic {{.*}}, %[[REST]] : {{.*}} outs(%[[PART]] :

//--- layers.mlir
!x = tensor<2x32xf32>
!w = tensor<32x32xf32>
func.func @main(%x: !x, %a: !w {baton.param = "a"}, %b: !w {baton.param = "b"},
                %c: !w {baton.param = "c"}, %d: !w {baton.param = "d"}) -> !x {
  %zero = arith.constant dense<0.0> : !x
  %0 = linalg.matmul ins(%x, %a : !x, !w) outs(%zero : !x) -> !x
  %1 = linalg.matmul ins(%0, %b : !x, !w) outs(%zero : !x) -> !x
  %2 = linalg.matmul ins(%1, %c : !x, !w) outs(%zero : !x) -> !x
  %3 = linalg.matmul ins(%2, %d : !x, !w) outs(%zero : !x) -> !x
  return %3 : !x
}

//--- small.mlir
// expected-error @+2 {{the memory budget cannot be met; the least that would do is 2048 (2048 bytes)}}
// expected-note @+1 {{stage 0 needs that much; more micro-batches, more stages or --chain 1 may lower it}}
func.func @main(%x: tensor<256xf32>) -> tensor<256xf32> {
  %y = math.exp %x : tensor<256xf32>
  return %y : tensor<256xf32>
}
