// The passes that give tensors their buffers, within a budget.

#ifndef BATON_MEMORY_PASSES_TD
#define BATON_MEMORY_PASSES_TD

include "baton/Analysis/PassOptions.td"

def SliceWeightsPass : Pass<"baton-slice-weights", "ModuleOp"> {
  let summary = "Sets a memory budget, and cuts large weights into pieces";
  let description = [{
    A product with a large weight becomes several, each with a run of the
    weight's rows. A loop over the layers of a stacked weight is unrolled. It
    runs before `baton-schedule`, and does nothing without a budget.

    ```mlir
    !t = tensor<16x16xf32>
    func.func @main(%x: !t, %w: !t {baton.param = "w"}, %bias: !t) -> !t {
      %y = linalg.matmul ins(%x, %w : !t, !t) outs(%bias : !t) -> !t
      return %y : !t
    }
    ```

    `baton-opt --baton-partition --baton-slice-weights='budget=9999 piece-bytes=512'` gives:

    ```mlir
    %top = tensor.extract_slice %w[0, 0] [8, 16] [1, 1] : ...
    %half = linalg.generic ... ins(%left, %top : ...) outs(%bias : tensor<16x16xf32>) ...
    %bottom = tensor.extract_slice %w[8, 0] [8, 16] [1, 1] : ...
    %y = linalg.generic ... ins(%right, %bottom : ...) outs(%half : tensor<16x16xf32>)
    ```
  }];
  let options = [
    Option<"budget", "budget", "int64_t", "0",
           "The bytes of device memory that a rank may take; 0 for any">,
    Option<"pieceBytes", "piece-bytes", "int64_t", "16 << 20",
           "The most bytes in one piece of a weight">
  ];
  let dependentDialects = ["affine::AffineDialect", "arith::ArithDialect",
                           "linalg::LinalgDialect", "tensor::TensorDialect"];
}

def FitMemoryPass : Pass<"baton-fit-memory", "ModuleOp"> {
  let summary = "Bufferizes a program so that it stays within its memory budget";
  let description = [{
    The weights that do not fit are streamed through a window. If that is not
    enough, activations that wait long for their next use are offloaded. If
    nothing is, the error states the least budget that would do. It does nothing
    without `baton.memory_budget`.

    ```mlir
    !row = tensor<1x32xf32>
    !w = tensor<32x32xf32>
    func.func @main(%x: !row, %u: !w {baton.param = "u"},
                    %v: !w {baton.param = "v"}, %w: !w {baton.param = "w"}) -> !row {
      %a = linalg.matmul ins(%x, %u : !row, !w) outs(%x : !row) -> !row
      %b = linalg.matmul ins(%a, %v : !row, !w) outs(%x : !row) -> !row
      %y = linalg.matmul ins(%b, %w : !row, !w) outs(%x : !row) -> !row
      return %y : !row
    }
    ```

    `baton-opt --baton-partition --baton-slice-weights=budget=12000 --baton-fit-memory` gives:

    ```mlir
    func.func @main_stage0(...,
        %u: memref<32x32xf32> {baton.param = "u"},
        %v: memref<32x32xf32> {... #baton.streamed<group = 0, offset = 0>},
        %w: memref<32x32xf32> {... #baton.streamed<group = 1, offset = 0>}) ... {
      ...
      linalg.generic ... ins(%x, %u : ...
      baton.internal.use_weights 0
      linalg.generic ... ins(%a, %v : ...
      baton.internal.use_weights 1
      linalg.generic ... ins(%b, %w : ...
    }
    ```
  }];
  let options = [DeviceOption];
  let dependentDialects = ["BatonDialect"];
}

def BufferizePass : Pass<"baton-bufferize", "ModuleOp"> {
  let summary = "Turns tensors into buffers, and plans where they live";
  let description = [{
    Runs `baton-assign-buffers` and `baton-plan-buffers`. Buffers that pass from
    one loop iteration to the next come from the runtime's pool instead.

    ```mlir
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = math.exp %x : tensor<4xf32>
      return %y : tensor<4xf32>
    }
    ```

    `baton-opt --baton-bufferize` gives:

    ```mlir
    func.func @main_stage0(%x: memref<4xf32> ...) ... {
      ...
      %result = baton.internal.result_buffer 0() : memref<4xf32>
      ...
      %y = memref.reinterpret_cast %result ...
      linalg.generic ... ins(%x : memref<4xf32>) outs(%y : memref<4xf32>) ...
      return
    }
    ```
  }];
}

def AssignBuffersPass : Pass<"baton-assign-buffers", "ModuleOp"> {
  let summary = "One-shot bufferization, with the runtime's buffers at the edges";
  let description = [{
    Arguments and received tensors are read-only. Results and messages are
    written to buffers that the runtime owns, so no op can overwrite a tensor
    that is being sent.

    ```mlir
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = math.exp %x : tensor<4xf32>
      return %y : tensor<4xf32>
    }
    ```

    `baton-opt --baton-partition --baton-assign-buffers` gives:

    ```mlir
    %y = memref.alloc() ... : memref<4xf32>
    linalg.generic ... ins(%x : memref<4xf32>) outs(%y : memref<4xf32>) ...
    %result = baton.internal.result_buffer 0() : memref<4xf32>
    memref.copy %y, %result : memref<4xf32> to memref<4xf32>
    ```
  }];
  let dependentDialects = ["BatonDialect", "affine::AffineDialect",
                           "arith::ArithDialect",
                           "bufferization::BufferizationDialect",
                           "linalg::LinalgDialect", "memref::MemRefDialect",
                           "scf::SCFDialect", "tensor::TensorDialect"];
}

def SplitProductsPass : Pass<"baton-split-products", "ModuleOp"> {
  let summary = "Internal: cuts a GPU's product into the calls that suit its rows";
  let description = [{
    With more than a few rows, a weight with scales is decoded for the library.
    With many rows of results that are not aligned, each eighth row joins one
    matrix of a batch, which starts at the first aligned column. Small products
    fill in the edges.

    ```mlir
    !x = memref<1x2048x64xbf16>
    !w = memref<1x1001x64xbf16>
    !y = memref<1x2048x1001xbf16>
    func.func @main(%x: !x, %w: !w, %y: !y) {
      baton.internal.gemm %x, %w into %y
          {transposed, library = #baton.library_product<>} : !x, !w, !y
      return
    }
    ```

    `baton-opt --baton-split-products --canonicalize` gives:

    ```mlir
    baton.internal.gemm ... memref<8x256x952xbf16, strided<[1008, 8008, 1]...
    ```
  }];
  let dependentDialects = ["BatonDialect", "arith::ArithDialect", "linalg::LinalgDialect",
                           "memref::MemRefDialect", "scf::SCFDialect"];
}

def PlanBuffersPass : Pass<"baton-plan-buffers", "ModuleOp"> {
  let summary = "Places buffers in one arena, reusing the space of dead ones";
  let description = [{
    A buffer that is only copied to a result or a message is computed there in
    the first place.

    ```mlir
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %a = arith.negf %x : tensor<4xf32>
      %y = math.exp %a : tensor<4xf32>
      return %y : tensor<4xf32>
    }
    ```

    `baton-opt --baton-partition --baton-assign-buffers --baton-plan-buffers` gives:

    ```mlir
    %arena = baton.internal.arena(%bytes) : memref<?xi8>
    %a = memref.view %arena[%offset][] : memref<?xi8> to memref<4xf32>
    linalg.generic ... outs(%a : memref<4xf32>) ... arith.negf ...
    %result = baton.internal.result_buffer 0() : memref<4xf32>
    ...
    %y = memref.reinterpret_cast %result ...
    linalg.generic ... ins(%a : memref<4xf32>) outs(%y : memref<4xf32>) ... math.exp
    ```
  }];
  let dependentDialects = ["BatonDialect", "arith::ArithDialect",
                           "memref::MemRefDialect"];
}

def DescribeWorkloadPass : Pass<"baton-describe-workload", "ModuleOp"> {
  let summary = "Records the flops and bytes between each stage's transfers";
  let description = [{
    The planner and both tools predict a run from `baton.workload` and a
    machine's profile.

    ```mlir
    !t = tensor<16x16xf32>
    func.func @main(%x: !t, %w: !t {baton.param = "w"}, %bias: !t) -> !t {
      %y = linalg.matmul ins(%x, %w : !t, !t) outs(%bias : !t) -> !t
      return %y : !t
    }
    ```

    `baton-opt --baton-bufferize --baton-describe-workload` gives:

    ```mlir
    module attributes {..., baton.workload = #baton.workload<transfers = 0, ...
        weight_bytes = 1024, ... <compute, ..., launches = 2>>>}
    ```
  }];
  let options = [DeviceOption];
  let dependentDialects = ["BatonDialect"];
}

#endif // BATON_MEMORY_PASSES_TD
