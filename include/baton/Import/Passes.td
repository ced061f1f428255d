// The passes that bring an exported program into one normal form.

#ifndef BATON_IMPORT_PASSES_TD
#define BATON_IMPORT_PASSES_TD

include "baton/Analysis/PassOptions.td"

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

#endif // BATON_IMPORT_PASSES_TD
