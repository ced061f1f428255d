// The lowering of stages and kernels to the runtime's C ABI.

#ifndef BATON_CONVERSION_PASSES_TD
#define BATON_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertBatonToLLVMPass : Pass<"convert-baton-to-llvm", "ModuleOp"> {
  let summary = "Lowers the output of `baton-codegen` to the LLVM dialect";
  let description = [{
    Every function takes a `BatonCall` and returns a status, and reaches the
    runtime only through that call's table of services. A failed `cf.assert`
    returns the number of its source line's entry in `baton.manifest`, which
    this pass also writes. CUDA kernels stay in their nested module, in the LLVM
    and NVVM dialects.

    ```mlir
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = math.exp %x : tensor<4xf32>
      return %y : tensor<4xf32>
    }
    ```

    `baton-opt --baton-codegen --convert-baton-to-llvm` gives:

    ```mlir
    module attributes {..., baton.manifest = "...", ...} {
      ...
      llvm.func @baton_stage_0(%call: !llvm.ptr) -> i32 {
        ...
        %y = llvm.call %result_service(%call, ...
        %status = llvm.call %launch_service(%call, ...
      }
      llvm.func internal @map_4(%arguments: !llvm.ptr, %begin: i64, %end: i64) -> i32
    ```
  }];
  let dependentDialects = ["BatonDialect", "LLVM::LLVMDialect", "affine::AffineDialect",
                           "arith::ArithDialect", "cf::ControlFlowDialect",
                           "memref::MemRefDialect", "NVVM::NVVMDialect", "vector::VectorDialect"];
}

#endif // BATON_CONVERSION_PASSES_TD
