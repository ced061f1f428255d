// The passes that generate each kernel's code for a CPU or a GPU.

#ifndef BATON_TARGETS_PASSES_TD
#define BATON_TARGETS_PASSES_TD

include "baton/Analysis/PassOptions.td"

def InsertChecksPass : Pass<"baton-insert-checks", "ModuleOp"> {
  let summary = "Asserts that computed indices and divisors are valid";
  let description = [{
    A failed check ends the run, and names the op's source line.

    ```mlir
    func.func @main(%a: i32, %b: i32) -> i32 {
      %y = arith.divui %a, %b : i32
      return %y : i32
    }
    ```

    `baton-opt --baton-insert-checks` gives:

    ```mlir
    %zero = arith.constant 0 : i32
    %valid = arith.cmpi ne, %b, %zero : i32
    cf.assert %valid, "integer division by zero"
    %y = arith.divui %a, %b : i32
    ```
  }];
  let dependentDialects = ["affine::AffineDialect", "arith::ArithDialect",
                           "cf::ControlFlowDialect", "memref::MemRefDialect",
                           "scf::SCFDialect"];
}

def SeparateMemoryPass : Pass<"baton-separate-memory", "ModuleOp"> {
  let summary = "Keeps the host's code away from a GPU's memory";
  let description = [{
    Outside linalg ops, a load becomes a wait for the GPU and a store becomes a
    fill. Constants that kernels read get a copy on the GPU.

    ```mlir
    func.func @main(%flag: tensor<i1>) {
      %holds = tensor.extract %flag[] : tensor<i1>
      cf.assert %holds, "the flag is not set"
      return
    }
    ```

    `baton-opt --baton-bufferize --baton-separate-memory` gives:

    ```mlir
    %holds = baton.internal.read %flag : memref<i1>
    cf.assert %holds, "the flag is not set"
    ```
  }];
  let dependentDialects = ["BatonDialect", "arith::ArithDialect",
                           "linalg::LinalgDialect", "memref::MemRefDialect"];
}

def OutlineKernelsPass : Pass<"baton-outline-kernels", "ModuleOp"> {
  let summary = "Moves compute into kernels that the stages launch";
  let description = [{
    A kernel runs a range of tasks, so that threads can share it. GEMMs and
    attention become register tiles in the vector dialect, and other ops loops for
    LLVM to vectorise. Identical layers share their kernels.

    For `cuda`, plain GEMMs are left to cuBLASLt, attention and convolutions are
    offered to cuDNN first, and the kernels go into a nested module. A thread
    computes 16 bytes of elements, or a warp or a block one reduction.

    ```mlir
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = math.exp %x : tensor<4xf32>
      return %y : tensor<4xf32>
    }
    ```

    `baton-opt --baton-bufferize --baton-outline-kernels` gives:

    ```mlir
      baton.internal.launch @map_4 tasks %four work %cost(%x, %y : memref<4xf32>, memref<4xf32>)
      return
    }
    func.func private @map_4(%begin: index, %end: index, ...) attributes {baton.kernel} {
      ...
      scf.for %i = %begin to %end step %one {
        ... math.exp ...
      }
      return
    }
    ```
  }];
  let options = TargetOptions;
  let dependentDialects = ["BatonDialect", "affine::AffineDialect",
                           "arith::ArithDialect", "linalg::LinalgDialect",
                           "gpu::GPUDialect", "LLVM::LLVMDialect", "math::MathDialect",
                           "memref::MemRefDialect", "scf::SCFDialect", "vector::VectorDialect"];
}

def ExpandMathPass : Pass<"baton-expand-math", "ModuleOp"> {
  let summary = "Rewrites math and narrow floats into arithmetic that vectorises";
  let description = [{
    In f32 and narrower, exp, tanh, erf and the logarithms become polynomials.
    Other functions, and all in f64, are left to the C library, or to libdevice.

    ```mlir
    func.func @main(%x: bf16) -> f32 {
      %y = arith.extf %x : bf16 to f32
      return %y : f32
    }
    ```

    `baton-opt --baton-expand-math` gives:

    ```mlir
    %bits = arith.bitcast %x : bf16 to i16
    %wide = arith.extui %bits : i16 to i32
    %high = arith.shli %wide, %sixteen : i32
    %y = arith.bitcast %high : i32 to f32
    ```
  }];
  let dependentDialects = ["arith::ArithDialect", "math::MathDialect",
                           "vector::VectorDialect"];
}

#endif // BATON_TARGETS_PASSES_TD
