// The passes that turn scheduled stages into buffers, kernels and launches.

#ifndef BATON_CODEGEN_PASSES_TD
#define BATON_CODEGEN_PASSES_TD

include "mlir/Pass/PassBase.td"

def DeviceOption : Option<"device", "device", "::mlir::baton::Device",
                          "::mlir::baton::Device::Host", "`host` or `cuda`",
                          "::mlir::baton::getDeviceNames()">;
defvar TargetOptions = [
  DeviceOption,
  Option<"targetCpu", "target-cpu", "std::string", "",
         "The CPU to tile for; by default this one">
];

def SliceWeightsPass : Pass<"baton-slice-weights", "ModuleOp"> {
  let summary = "Sets a memory budget, and cuts large weights into pieces";
  let description = [{
    A product with a large weight becomes several, each with a run of the
    weight's rows. A loop over the layers of a stacked weight is unrolled. It
    runs before `baton-schedule`, and does nothing without a budget.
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
}

def FitMemoryPass : Pass<"baton-fit-memory", "ModuleOp"> {
  let summary = "Bufferizes a program so that it stays within its memory budget";
  let description = [{
    The weights that do not fit are streamed through a window. If that is not
    enough, activations that wait long for their next use are offloaded. If
    nothing is, the error states the least budget that would do. It does nothing
    without `baton.memory_budget`.
  }];
  let options = [DeviceOption];
}

def BufferizePass : Pass<"baton-bufferize", "ModuleOp"> {
  let summary = "Turns tensors into buffers, and plans where they live";
  let description = [{
    Runs `baton-assign-buffers` and `baton-plan-buffers`. Buffers that pass from
    one loop iteration to the next come from the runtime's pool instead.
  }];
}

def AssignBuffersPass : Pass<"baton-assign-buffers", "ModuleOp"> {
  let summary = "One-shot bufferization, with the runtime's buffers at the edges";
  let description = [{
    Arguments and received tensors are read-only. Results and messages are
    written to buffers that the runtime owns, so no op can overwrite a tensor
    that is being sent.
  }];
  let dependentDialects = ["BatonDialect", "affine::AffineDialect",
                           "arith::ArithDialect",
                           "bufferization::BufferizationDialect",
                           "linalg::LinalgDialect", "memref::MemRefDialect",
                           "scf::SCFDialect", "tensor::TensorDialect"];
}

def PlanBuffersPass : Pass<"baton-plan-buffers", "ModuleOp"> {
  let summary = "Places buffers in one arena, reusing the space of dead ones";
  let description = [{
    A buffer that is only copied to a result or a message is computed there in
    the first place.
  }];
  let dependentDialects = ["BatonDialect", "arith::ArithDialect",
                           "memref::MemRefDialect"];
}

def DescribeWorkloadPass : Pass<"baton-describe-workload", "ModuleOp"> {
  let summary = "Records the flops and bytes between each stage's transfers";
  let description = [{
    The planner and both tools predict a run from `baton.workload` and a
    machine's profile.
  }];
  let options = [DeviceOption];
}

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

#endif // BATON_CODEGEN_PASSES_TD
