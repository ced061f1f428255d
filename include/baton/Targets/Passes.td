// The passes that generate each kernel's code for a CPU or a GPU.

#ifndef BATON_TARGETS_PASSES_TD
#define BATON_TARGETS_PASSES_TD

include "baton/Analysis/PassOptions.td"

def InsertChecksPass : Pass<"baton-insert-checks", "ModuleOp"> {
  let summary = "Asserts that computed indices and divisors are valid";
  let dependentDialects = ["affine::AffineDialect", "arith::ArithDialect",
                           "cf::ControlFlowDialect", "memref::MemRefDialect"];
}

def SeparateMemoryPass : Pass<"baton-separate-memory", "ModuleOp"> {
  let summary = "Keeps the host's code away from a GPU's memory";
  let description = [{
    Outside linalg ops, a load becomes a wait for the GPU and a store becomes a
    fill. Constants that kernels read get a copy on the GPU.
  }];
  let dependentDialects = ["BatonDialect", "arith::ArithDialect",
                           "linalg::LinalgDialect", "memref::MemRefDialect"];
}

def OutlineKernelsPass : Pass<"baton-outline-kernels", "ModuleOp"> {
  let summary = "Moves compute into kernels that the stages launch";
  let description = [{
    A kernel runs a range of tasks, so that threads can share it. GEMMs become
    register tiles in the vector dialect, and other ops loops for LLVM to
    vectorise. Identical layers share their kernels.

    For `cuda`, GEMMs are left to cuBLASLt and the kernels go into a nested
    module. A thread computes one element, or a warp or a block one reduction.
  }];
  let options = TargetOptions;
  let dependentDialects = ["BatonDialect", "affine::AffineDialect",
                           "arith::ArithDialect", "linalg::LinalgDialect",
                           "gpu::GPUDialect", "memref::MemRefDialect",
                           "scf::SCFDialect", "vector::VectorDialect"];
}

def ExpandMathPass : Pass<"baton-expand-math", "ModuleOp"> {
  let summary = "Rewrites math and bf16 ops into arithmetic that vectorises";
  let description = [{
    In f32 and narrower, exp, tanh, erf and the logarithms become polynomials.
    Other functions, and all in f64, are left to the C library, or to libdevice.
  }];
  let dependentDialects = ["arith::ArithDialect", "math::MathDialect",
                           "vector::VectorDialect"];
}

#endif // BATON_TARGETS_PASSES_TD
