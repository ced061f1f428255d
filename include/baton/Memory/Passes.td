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
  }];
  let options = [DeviceOption];
  let dependentDialects = ["BatonDialect"];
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
  let dependentDialects = ["BatonDialect"];
}

#endif // BATON_MEMORY_PASSES_TD
