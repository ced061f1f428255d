// The passes that turn a model into scheduled stages, all on tensors.

#ifndef BATON_TRANSFORMS_PASSES_TD
#define BATON_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def WidthOption : Option<"width", "width", "unsigned", "0",
                         "The ranks of each stage; 0 for the program's own">;

def ImportPass : Pass<"baton-import", "ModuleOp"> {
  let summary = "Brings an exported program into the form that Baton works on";
  let description = [{
    Runs `baton-select-entry`, upstream's TOSA lowering, `baton-normalize`,
    `baton-extract-weights` and `baton-resolve-sizes`. A program that has been
    imported is left alone. `baton-partition`, `baton-split-batch`,
    `baton-schedule` and `baton-bufferize` each import and partition their
    input first if that has not been done, so any of them runs on a model.
  }];
  let options = [
    Option<"entry", "entry", "std::string", "", "The entry function">,
    WidthOption
  ];
}

def SelectEntryPass : Pass<"baton-select-entry", "ModuleOp"> {
  let summary = "Finds the entry or the stages, and inlines what they call";
  let description = [{
    Numbers the inputs and outputs, drops unreachable symbols and other tools'
    attributes, and refuses ops and types that Baton cannot compile. Calls to
    `baton.rowwise` functions stay until the batch has been split.
  }];
  let options = [
    Option<"entry", "entry", "std::string", "", "The entry function">,
    WidthOption
  ];
  let dependentDialects = ["BatonDialect", "arith::ArithDialect",
                           "cf::ControlFlowDialect", "linalg::LinalgDialect",
                           "tensor::TensorDialect"];
}

def NormalizePass : Pass<"baton-normalize", "ModuleOp"> {
  let summary = "Rewrites the many ways to spell a tensor op into a few";
  let description = [{
    Elementwise ops on tensors, softmax, packing, gathers, scatters,
    `tensor.generate`, `scf.forall` and affine loops become linalg, tensor and
    scf ops. A destination that an op only overwrites becomes a `tensor.empty`,
    so that it is no false dependency.
  }];
  let dependentDialects = ["affine::AffineDialect", "arith::ArithDialect",
                           "linalg::LinalgDialect", "math::MathDialect",
                           "scf::SCFDialect", "tensor::TensorDialect"];
}

def ExtractWeightsPass : Pass<"baton-extract-weights", "ModuleOp"> {
  let summary = "Moves large constants out of the functions";
  let description = [{
    Each becomes an immutable `ml_program.global`, whose value no later pass
    reads. Splats and constants of up to 64 elements stay.
  }];
  let dependentDialects = ["arith::ArithDialect",
                           "ml_program::MLProgramDialect"];
}

def ResolveSizesPass : Pass<"baton-resolve-sizes", "ModuleOp"> {
  let summary = "Computes each `?` from the shapes of the inputs";
  let description = [{
    Any stage can then compute a size without the tensor that has it. Receives
    get their sizes from their sends. Input sizes that must be equal are
    recorded for the runtime to check; other sizes that must agree are
    asserted.
  }];
  let dependentDialects = ["BatonDialect", "arith::ArithDialect",
                           "cf::ControlFlowDialect", "tensor::TensorDialect"];
}

def PartitionPass : Pass<"baton-partition", "ModuleOp"> {
  let summary = "Cuts the entry into one function per stage";
  let description = [{
    Cuts at `baton.cut` and, where more stages are asked for, where the costliest
    stage comes out cheapest. A value that skips stages is passed along by
    each. Inputs and whatever is computed from weights alone are not sent:
    each stage that needs them has its own. Hand-written stages are only
    checked.

    ```mlir
    %a = math.exp %x : tensor<4xf32>
    %b = baton.cut %a : tensor<4xf32>
    %y = math.tanh %b : tensor<4xf32>
    ```

    leaves the `exp` in stage 0, followed by

    ```mlir
    %sent = baton.send %a to next : tensor<4xf32>
    ```

    and the `tanh` in stage 1, after

    ```mlir
    %ticket = baton.recv from prev : tensor<4xf32>
    %b = baton.wait %ticket : !baton.ticket<tensor<4xf32>>
    ```
  }];
  let options = [
    Option<"stages", "stages", "unsigned", "0",
           "The number of stages; 0 for the program's own">,
    WidthOption,
    Option<"linkCost", "link-cost", "double", "8",
           "The flops that a rank does while its link carries one byte">,
    Option<"microbatches", "microbatches", "unsigned", "8",
           "How many micro-batches the cuts are chosen for">
  ];
}

def SplitBatchPass : Pass<"baton-split-batch", "ModuleOp"> {
  let summary = "Makes each stage work on one micro-batch";
  let description = [{
    The runtime then calls the stage once per micro-batch, on slices of the
    arguments and results marked `baton.batch`. The rows are static if the batch
    is static and divides evenly, else `?`. An op that mixes rows is an error.
  }];
  let options = [
    Option<"microbatches", "microbatches", "unsigned", "1",
           "The number of micro-batches">,
    Option<"batch", "batch", "std::string", "\"0:0\"",
           "Where the batch is, as INPUT:DIMENSION">
  ];
}

def SchedulePass : Pass<"baton-schedule", "ModuleOp"> {
  let summary = "Orders transfers globally, and hides them behind compute";
  let description = [{
    A stage whose transfers are not under control flow issues them in the
    schedule graph's global order. Transfers start early and are waited for
    late. If a stage's receives all come first and a global order still exists,
    they are marked `prefetch` and posted for later micro-batches. A send that
    is not waited on completes behind the next micro-batch.

    Only the active schedule's yields stay. A program without any gets one
    before each wait for a large collective or reply. Yields are then added
    until both ends of every edge issue a wave's messages in one order; where
    there is none, micro-batches run one at a time, with a warning.
  }];
  let options = [
    Option<"chain", "chain", "unsigned", "2",
           "How many micro-batches take turns at yields">,
    Option<"schedule", "schedule", "std::string", "\"default\"",
           "The active yield schedule">,
    Option<"prefetch", "prefetch", "int", "-1",
           "For how many micro-batches receives are posted ahead; -1 for a wave">,
    Option<"overlap", "overlap", "bool", "true",
           "If false, wait for each transfer as early as cannot deadlock">,
    Option<"memberStreams", "member-streams", "bool", "false",
           "On a GPU, give each member of a chain its own stream">
  ];
}

def SpecializePass : Pass<"baton-specialize", "ModuleOp"> {
  let summary = "Fixes a `?` batch at the runtime shape";
  let description = [{
    Sizes that follow from the batch become constants, and types static where
    the micro-batches are all alike. It does nothing without a shape, which
    `baton-opt --baton-shape=N` sets.
  }];
  let options = [
    Option<"batch", "batch", "std::string", "\"0:0\"",
           "Where the batch is, as INPUT:DIMENSION">
  ];
}

def VerifySchedulePass : Pass<"baton-verify-schedule", "ModuleOp"> {
  let summary = "Checks that messages pair up and cannot deadlock";
  let description = [{
    Sees through calls, chains, and loops and branches on constants. It warns
    where transfers depend on anything else. A collective under control that
    depends on a sharded value is an error, as are a reload with no offload
    before it and, once there are buffers, a write to one that a transfer still
    needs.
  }];
  let options = [
    Option<"warn", "warn", "bool", "true", "Warn if the check is undecided">
  ];
}

#endif // BATON_TRANSFORMS_PASSES_TD
