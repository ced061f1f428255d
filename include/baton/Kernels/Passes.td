// The passes that decide which ops run together, and which at load time.

#ifndef BATON_KERNELS_PASSES_TD
#define BATON_KERNELS_PASSES_TD

include "baton/Analysis/PassOptions.td"

def ChannelsLastPass : Pass<"baton-channels-last", "ModuleOp"> {
  let summary = "Runs NCHW convolutions, and the ops between them, as NHWC";
  let description = [{
    The filters can then be packed once, and a window is gathered in runs. A
    tensor is transposed back only for a user that needs it so.
  }];
  let dependentDialects = ["arith::ArithDialect", "linalg::LinalgDialect",
                           "tensor::TensorDialect"];
}

def SelectGemmsPass : Pass<"baton-select-gemms", "ModuleOp"> {
  let summary = "Turns contractions and convolutions into GEMMs";
  let description = [{
    Transposes and broadcasts are first folded into the contraction, so that a
    linear layer is one GEMM however it was exported. A convolution's windows
    are gathered into a matrix. Weights are packed into panels as wide as the
    CPU's register tile. For `cuda` nothing is packed, 16-bit factors stay
    narrow, and products of integers are left as loops.
  }];
  let options = TargetOptions;
  let dependentDialects = ["BatonDialect", "affine::AffineDialect",
                           "arith::ArithDialect", "linalg::LinalgDialect",
                           "tensor::TensorDialect"];
}

def FusePass : Pass<"baton-fuse", "ModuleOp"> {
  let summary = "Fuses elementwise ops into their consumers";
  let description = [{
    Also across reshapes and into reductions, but never so that costly work is
    repeated, or work on weights alone is done for each micro-batch.
  }];
  let dependentDialects = ["affine::AffineDialect", "arith::ArithDialect",
                           "linalg::LinalgDialect", "tensor::TensorDialect"];
}

def HoistWeightsPass : Pass<"baton-hoist-weights", "ModuleOp"> {
  let summary = "Moves work on weights alone to load time";
  let description = [{
    Each such value gets a `baton.prepare` function, and the stage takes the
    result as an argument. Broadcasts stay, since they would only take memory.
  }];
  let dependentDialects = ["BatonDialect"];
}

#endif // BATON_KERNELS_PASSES_TD
