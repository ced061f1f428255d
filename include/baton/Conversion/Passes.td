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
  }];
  let dependentDialects = ["BatonDialect", "LLVM::LLVMDialect", "affine::AffineDialect",
                           "arith::ArithDialect", "cf::ControlFlowDialect",
                           "memref::MemRefDialect", "NVVM::NVVMDialect", "vector::VectorDialect"];
}

#endif // BATON_CONVERSION_PASSES_TD
