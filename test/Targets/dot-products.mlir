// Narrow products use the best instructions that the CPU has.
// REQUIRES: x86_64
// DEFINE: %{cpu} =
// DEFINE: %{disassemble} = baton-compile %s -o %t.baton --target-cpu %{cpu} && llvm-objdump -d %t.baton/code.so
// REDEFINE: %{cpu} = haswell
// RUN: %{disassemble} | FileCheck %s --check-prefix=AVX2
// REDEFINE: %{cpu} = znver4
// RUN: %{disassemble} | FileCheck %s --check-prefix=PAIRS
// REDEFINE: %{cpu} = sapphirerapids
// RUN: %{disassemble} | FileCheck %s --check-prefix=AMX
// RUN: not baton-opt %s --baton-partition --baton-select-gemms=target-cpu=znver4 --baton-bufferize \
// RUN:   --baton-outline-kernels=target-cpu=haswell 2>&1 | FileCheck %s --check-prefix=OTHER
// RUN: not baton-opt %s --baton-partition --baton-select-gemms --baton-bufferize \
// RUN:   --baton-outline-kernels=device=cuda 2>&1 | FileCheck %s --check-prefix=HOST

// AVX2-DAG: vfmadd
// AVX2-DAG: vpmaddwd
// PAIRS-DAG: vdpbf16ps
// PAIRS-DAG: vpdpwssd
// AMX-DAG: tdpbf16ps
// AMX-DAG: vpdpwssd
// OTHER: error: this product was laid out for another processor; give baton-select-gemms the same device and target-cpu
// HOST: error: this op was made for another device; give every pass the same one
func.func @main(%x: tensor<40x64xbf16>, %w: tensor<64x64xbf16> {baton.param = "w"}, %sums: tensor<40x64xf32>,
                %i: tensor<40x64xi8>, %v: tensor<64x64xi8> {baton.param = "v"}, %counts: tensor<40x64xi32>)
    -> (tensor<40x64xf32>, tensor<40x64xi32>) {
  %y = linalg.matmul ins(%x, %w : tensor<40x64xbf16>, tensor<64x64xbf16>) outs(%sums : tensor<40x64xf32>) -> tensor<40x64xf32>
  %z = linalg.matmul ins(%i, %v : tensor<40x64xi8>, tensor<64x64xi8>) outs(%counts : tensor<40x64xi32>) -> tensor<40x64xi32>
  return %y, %z : tensor<40x64xf32>, tensor<40x64xi32>
}
