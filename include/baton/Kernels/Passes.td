// The passes that decide which ops run together, and which at load time.

#ifndef BATON_KERNELS_PASSES_TD
#define BATON_KERNELS_PASSES_TD

include "baton/Analysis/PassOptions.td"

def DecomposePass : Pass<"baton-decompose", "ModuleOp"> {
  let summary = "Rewrites the `baton_ext` ops as upstream ops";
  let description = [{
    Attention becomes two products around a softmax. A sort or a top-k becomes a
    merge sort of positions, and a scatter sorts its indices so that each place
    can search for its updates. A scan becomes a `linalg.generic` that needs its
    loops to run in order, as Baton's kernels and upstream's loops do.

    ```mlir
    func.func @main(%x: tensor<6x16xf32>, %w: tensor<4x8x16xf32>, %routes: tensor<6xi64>,
                    %empty: tensor<6x8xf32>) -> tensor<6x8xf32> {
      %y = baton_ext.routed_matmul
          ins(%x, %w, %routes : tensor<6x16xf32>, tensor<4x8x16xf32>, tensor<6xi64>)
          outs(%empty : tensor<6x8xf32>)
      return %y : tensor<6x8xf32>
    }
    ```

    `baton-opt --baton-decompose` gives:

    ```mlir
    %sums = linalg.generic ... ins(%x, %routes : ...) ... {
      ...
      %weight = tensor.extract %w[...] : tensor<4x8x16xf32>
    ```
  }];
  let options = [Option<"keepRouted", "keep-routed", "bool", "false",
                        "Leave routed products for `baton-select-gemms`">];
  let dependentDialects = ["arith::ArithDialect", "cf::ControlFlowDialect",
                           "linalg::LinalgDialect", "math::MathDialect",
                           "scf::SCFDialect", "tensor::TensorDialect"];
}

def ChannelsLastPass : Pass<"baton-channels-last", "ModuleOp"> {
  let summary = "Runs NCHW convolutions, and the ops between them, as NHWC";
  let description = [{
    The filters can then be packed once, and a window is gathered in runs. A
    tensor is transposed back only for a user that needs it so.

    ```mlir
    !image = tensor<1x8x6x6xf32>
    !filter = tensor<16x8x3x3xf32>
    !result = tensor<1x16x4x4xf32>
    func.func @main(%x: !image, %w: !filter {baton.param = "w"}, %zeros: !result) -> !result {
      %y = linalg.conv_2d_nchw_fchw ins(%x, %w : !image, !filter)
                                    outs(%zeros : !result) -> !result
      return %y : !result
    }
    ```

    `baton-opt --baton-channels-last` gives:

    ```mlir
    %nhwc = linalg.generic ... ins(%x, %w : ...) outs(... : tensor<1x4x4x16xf32>) ...
    %y = linalg.transpose ins(%nhwc : ...) outs(... : tensor<1x16x4x4xf32>)
    ```
  }];
  let dependentDialects = ["arith::ArithDialect", "linalg::LinalgDialect",
                           "tensor::TensorDialect"];
}

def SelectAttentionPass : Pass<"baton-select-attention", "ModuleOp"> {
  let summary = "Internal: makes attention run in tiles, without its square of scores";
  let description = [{
    It takes `baton_ext.attention`, and any two products with a softmax between
    them. Transposes and repeats of the inputs, a transpose of the result, and the
    elementwise ops that make the scores and the mask all move into the new op.
    Attention stays as it is in f64, with fewer than 8 queries or more than 1,024
    features, or if something else reads its scores.

    ```mlir
    !t = tensor<2x16x8xf32>
    func.func @main(%q: !t, %k: !t, %v: !t, %empty: !t) -> !t {
      %y = baton_ext.attention {causal} ins(%q, %k, %v : !t, !t, !t) outs(%empty : !t)
      return %y : !t
    }
    ```

    `baton-opt --baton-select-attention` gives:

    ```mlir
    %y = baton.internal.tiled_attention keys %c16 ins(%q, %k, %v : ...) ... {
      ...
      baton.internal.yield %score, %bound : f32, f32
    }
    ```
  }];
  let dependentDialects = ["BatonDialect", "affine::AffineDialect", "arith::ArithDialect",
                           "cf::ControlFlowDialect", "linalg::LinalgDialect",
                           "tensor::TensorDialect"];
}

def SelectConvolutionsPass : Pass<"baton-select-convolutions", "ModuleOp"> {
  let summary = "Internal: finds the convolutions that a GPU's library may take";
  let description = [{
    Those are of floats, with a window of one or two dimensions, and take in the
    zeros that pad them evenly. Any other is left to `baton-select-gemms`.

    ```mlir
    !image = tensor<1x8x6x6xf32>
    !filter = tensor<16x8x3x3xf32>
    !result = tensor<1x16x4x4xf32>
    func.func @main(%x: !image, %w: !filter, %start: !result) -> !result {
      %y = linalg.conv_2d_nchw_fchw ins(%x, %w : !image, !filter)
                                    outs(%start : !result) -> !result
      return %y : !result
    }
    ```

    `baton-opt --baton-select-convolutions` gives:

    ```mlir
    %sums = baton.internal.convolution %x, %w into %empty ...
    ...
    %y = linalg.generic ... ins(%sums, %start : ...)
    ```
  }];
  let dependentDialects = ["BatonDialect", "affine::AffineDialect", "arith::ArithDialect",
                           "cf::ControlFlowDialect", "linalg::LinalgDialect",
                           "tensor::TensorDialect"];
}

def FitLibrariesPass : Pass<"baton-fit-libraries", "ModuleOp"> {
  let summary = "Internal: gives a GPU's libraries all that they can do in one call";
  let description = [{
    A product takes the bias, the addend, the ReLU or GELU and the rounding that
    follow it. Neighbouring products of one input become one, whose weights are
    joined at load. Attention in 16 bits is restated as a scale, a causal flag
    and a bias, where those can express it. This follows `baton-fuse`.

    ```mlir
    !t = tensor<16x16xf32>
    func.func @main(%x: !t, %w: !t, %start: !t) -> !t {
      %y = linalg.matmul ins(%x, %w : !t, !t) outs(%start : !t) -> !t
      return %y : !t
    }
    ```

    `baton-opt --baton-select-gemms=device=cuda --baton-fit-libraries` gives:

    ```mlir
    ... baton.internal.gemm ... {library = #baton.library_product<addend = true>} ...
    ```
  }];
  let dependentDialects = ["BatonDialect", "arith::ArithDialect", "linalg::LinalgDialect",
                           "tensor::TensorDialect"];
}

def QuantizePass : Pass<"baton-quantize", "ModuleOp"> {
  let summary = "Rounds the weights of products to 8 or 4 bits";
  let description = [{
    Along the depth, each 16 neighbours get a scale, or with 4 bits each 32 get a
    scale and an offset. The result
    is a program that computes its levels from its weights and then
    dequantises them, which `baton-select-gemms` keeps narrow like any other such
    program. A table that is also the weight of a product gets 8 bits.

    ```mlir
    !x = tensor<2x64xf32>
    !w = tensor<64x64xf32>
    func.func @main(%x: !x, %w: !w {baton.param = "w"}, %bias: !x) -> !x {
      %y = linalg.matmul ins(%x, %w : !x, !w) outs(%bias : !x) -> !x
      return %y : !x
    }
    ```

    `baton-opt --baton-quantize=bits=8` gives:

    ```mlir
    %scales = linalg.generic ... -> tensor<4x64xbf16>
    ...
    %levels = linalg.generic ... ins(%w, %scales : ...) ... -> tensor<64x64xi8>
    ...
    %left = linalg.generic ... ins(%levels, %scales : ...) ... -> tensor<64x64xf32>
    %y = linalg.generic ... ins(%x, %left : ...)
    ```
  }];
  let options = [Option<"bits", "bits", "unsigned", "8", "8 or 4">];
  let dependentDialects = ["arith::ArithDialect", "linalg::LinalgDialect",
                           "math::MathDialect", "tensor::TensorDialect"];
}

def SelectGemmsPass : Pass<"baton-select-gemms", "ModuleOp"> {
  let summary = "Turns contractions, convolutions and routed products into GEMMs";
  let description = [{
    Transposes and broadcasts are first folded into the contraction, so that a
    linear layer is one GEMM however it was exported. Weights are packed into
    panels as wide as the CPU's register tile, and a convolution's windows are
    read where they lie. A weight stays in its narrowest type, and one that the
    program computes from levels and scales is packed as those. Lookups in a
    packed weight read the panels. For `cuda`, windows are gathered into a matrix,
    only routed weights and those with scales are packed, and products of integers
    stay loops.

    ```mlir
    !t = tensor<16x16xf32>
    func.func @main(%x: !t, %w: !t {baton.param = "w"}, %bias: !t) -> !t {
      %y = linalg.matmul ins(%x, %w : !t, !t) outs(%bias : !t) -> !t
      return %y : !t
    }
    ```

    `baton-opt --baton-partition --baton-select-gemms=target-cpu=x86-64` gives:

    ```mlir
    %panels = tensor.collapse_shape ... into tensor<1x2x16x8xf32>
    ...
    %product = baton.internal.gemm %rows, %panels into %empty : ...
    ...
    %y = linalg.generic ... arith.addf ...
    ```
  }];
  let options = TargetOptions;
  let dependentDialects = ["BatonDialect", "affine::AffineDialect",
                           "arith::ArithDialect", "linalg::LinalgDialect",
                           "tensor::TensorDialect"];
}

def WidenSumsPass : Pass<"baton-widen-sums", "ModuleOp"> {
  let summary = "Internal: accumulates sums and products of narrow floats in f32";
  let description = [{
    The result is rounded once. For `cuda`, so is a collective's sum over more
    than two ranks. A sum that subtracts, masks or chains its terms is respelt
    as one addition, so that it is added in blocks like any other.

    ```mlir
    func.func @main(%x: tensor<64xbf16>, %zero: tensor<bf16>) -> tensor<bf16> {
      %y = linalg.reduce { arith.addf } ins(%x : tensor<64xbf16>) outs(%zero : tensor<bf16>)
           dimensions = [0]
      return %y : tensor<bf16>
    }
    ```

    `baton-opt --baton-widen-sums --canonicalize` gives:

    ```mlir
    ^bb0(%in: bf16, %total: f32):
      %term = arith.extf %in : bf16 to f32
      %next = arith.addf ... : f32
      linalg.yield %next : f32
    } -> tensor<f32>
    ... arith.truncf ... : f32 to bf16
    ```
  }];
  let options = [DeviceOption];
  let dependentDialects = ["arith::ArithDialect", "linalg::LinalgDialect",
                           "tensor::TensorDialect"];
}

def FusePass : Pass<"baton-fuse", "ModuleOp"> {
  let summary = "Fuses elementwise ops into their consumers";
  let description = [{
    Also across reshapes and into reductions, but never so that costly work is
    repeated, or work on weights alone is done for each micro-batch. For `cuda`,
    where a launch costs more, concatenations are fused too, and cheap ops repeated.

    ```mlir
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %a = arith.negf %x : tensor<4xf32>
      %y = math.exp %a : tensor<4xf32>
      return %y : tensor<4xf32>
    }
    ```

    `baton-opt --baton-import --baton-fuse` gives:

    ```mlir
    %y = linalg.generic ... {
    ^bb0(%in: f32, %out: f32):
      %a = arith.negf %in : f32
      %e = math.exp %a : f32
      linalg.yield %e : f32
    } -> tensor<4xf32>
    ```
  }];
  let options = [DeviceOption];
  let dependentDialects = ["affine::AffineDialect", "arith::ArithDialect",
                           "linalg::LinalgDialect", "tensor::TensorDialect"];
}

def GroupKernelsPass : Pass<"baton-group-kernels", "ModuleOp"> {
  let summary = "Internal: gives products their prologues and epilogues, and rows their reductions";
  let description = [{
    The elementwise op that alone reads a GEMM becomes its epilogue, and one that
    only a GEMM reads its prologue, unless the GEMM is a library's. An elementwise
    op takes in the reductions along its rows that only it needs, so that a
    softmax or a norm is one kernel. This follows `baton-fuse`.

    ```mlir
    !t = tensor<4x64xf32>
    func.func @main(%x: !t, %empty: !t) -> !t {
      %y = linalg.softmax dimension(1) ins(%x : !t) outs(%empty : !t) -> !t
      return %y : !t
    }
    ```

    `baton-opt --baton-import --baton-fuse --baton-group-kernels` gives:

    ```mlir
    %y = linalg.generic ... ins(%x : tensor<4x64xf32>) ... {
      ...
      %total = baton.internal.across add %power loops 1 : f32
      ...
    } -> tensor<4x64xf32>
    ```
  }];
  let dependentDialects = ["BatonDialect", "arith::ArithDialect",
                           "linalg::LinalgDialect", "tensor::TensorDialect"];
}

def HoistWeightsPass : Pass<"baton-hoist-weights", "ModuleOp"> {
  let summary = "Moves work on weights alone to load time";
  let description = [{
    Each such value gets a `baton.prepare` function, and the stage takes the
    result as an argument. Broadcasts stay, since they would only take memory.

    ```mlir
    !t = tensor<4xf32>
    func.func @main(%x: !t, %w: !t {baton.param = "w"}) -> !t {
      %scale = math.exp %w : !t
      %y = arith.mulf %x, %scale : !t
      return %y : !t
    }
    ```

    `baton-opt --baton-partition --baton-hoist-weights` gives:

    ```mlir
    func.func @prepare(%w: tensor<4xf32> {baton.param = "w"}) ... attributes {baton.prepare} {
      ... math.exp ...
    }
    func.func @main_stage0(..., %scale: tensor<4xf32> {baton.prepared = @prepare}) ... {
      ... arith.mulf ...
    }
    ```
  }];
  let dependentDialects = ["BatonDialect"];
}

#endif // BATON_KERNELS_PASSES_TD
