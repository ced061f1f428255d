// The passes that bring an exported program into one normal form.

#ifndef BATON_IMPORT_PASSES_TD
#define BATON_IMPORT_PASSES_TD

include "baton/Analysis/PassOptions.td"

defvar ForeignOpsOption = Option<"foreignOps", "foreign-ops", "bool", "true",
    "Admit the ops of other dialects, which Baton can schedule but not compile">;

def ImportPass : Pass<"baton-import", "ModuleOp"> {
  let summary = "Brings an exported program into the form that Baton works on";
  let description = [{
    Runs `baton-select-entry`, upstream's TOSA lowering, `baton-normalize`,
    `baton-extract-weights` and `baton-resolve-sizes`. A program that has been
    imported is left alone. `baton-partition`, `baton-split-batch`,
    `baton-schedule` and `baton-bufferize` each import and partition their
    input first if that has not been done, so any of them runs on a model.

    ```mlir
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = tosa.exp %x : (tensor<4xf32>) -> tensor<4xf32>
      return %y : tensor<4xf32>
    }
    ```

    `baton-opt --baton-import` gives:

    ```mlir
    func.func @main(%x: tensor<4xf32> {baton.input = 0 : i64}) ... attributes {baton.entry} {
      ...
      %y = linalg.generic ... ins(%x : tensor<4xf32>) ... {
        ...
        %e = math.exp %in : f32
        linalg.yield %e : f32
      } -> tensor<4xf32>
      return %y : tensor<4xf32>
    }
    ```
  }];
  let options = [
    Option<"entry", "entry", "std::string", "", "The entry function">,
    WidthOption,
    ForeignOpsOption
  ];
}

def SelectEntryPass : Pass<"baton-select-entry", "ModuleOp"> {
  let summary = "Finds the entry or the stages, and inlines what they call";
  let description = [{
    Numbers the inputs and outputs, drops unreachable symbols and other tools'
    attributes, and refuses ops and types that Baton cannot compile. Calls to
    `baton.rowwise` functions stay until the batch has been split. Complex
    values become pairs of real ones, negative padding becomes a slice, and
    the TOSA ops that upstream would get wrong become linalg.

    ```mlir
    !t = tensor<4xf32>
    func.func private @twice(%x: !t) -> !t {
      %y = arith.addf %x, %x : !t
      return %y : !t
    }
    func.func @main(%x: !t) -> !t {
      %y = call @twice(%x) : (!t) -> !t
      return %y : !t
    }
    ```

    `baton-opt --baton-select-entry` gives:

    ```mlir
    func.func @main(%x: tensor<4xf32> {baton.input = 0 : i64})
        -> (tensor<4xf32> {baton.output = 0 : i64}) attributes {baton.entry} {
      %y = arith.addf %x, %x : tensor<4xf32>
      return %y : tensor<4xf32>
    }
    ```
  }];
  let options = [
    Option<"entry", "entry", "std::string", "", "The entry function">,
    WidthOption,
    ForeignOpsOption
  ];
  let dependentDialects = ["BatonDialect", "arith::ArithDialect",
                           "cf::ControlFlowDialect", "complex::ComplexDialect",
                           "ext::ExtDialect", "linalg::LinalgDialect", "math::MathDialect",
                           "scf::SCFDialect", "tensor::TensorDialect"];
}

def NormalizePass : Pass<"baton-normalize", "ModuleOp"> {
  let summary = "Rewrites the many ways to spell a tensor op into a few";
  let description = [{
    Elementwise ops on tensors, softmax, packing, gathers, scatters,
    `tensor.generate`, `scf.forall` and affine loops become linalg, tensor and
    scf ops. A destination that an op only overwrites becomes a `tensor.empty`,
    so that it is no false dependency.

    ```mlir
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = math.exp %x : tensor<4xf32>
      return %y : tensor<4xf32>
    }
    ```

    `baton-opt --baton-normalize` gives:

    ```mlir
    %empty = tensor.empty() : tensor<4xf32>
    %y = linalg.generic ... ins(%x : tensor<4xf32>) outs(%empty : tensor<4xf32>) {
    ^bb0(%in: f32, %out: f32):
      %e = math.exp %in : f32
      linalg.yield %e : f32
    } -> tensor<4xf32>
    ```
  }];
  let dependentDialects = ["affine::AffineDialect", "arith::ArithDialect",
                           "linalg::LinalgDialect", "math::MathDialect",
                           "scf::SCFDialect", "tensor::TensorDialect"];
}

def ExtractWeightsPass : Pass<"baton-extract-weights", "ModuleOp"> {
  let summary = "Moves large constants out of the functions";
  let description = [{
    Each becomes an immutable `ml_program.global`, whose value no later pass
    reads. Splats and constants of up to 64 elements stay, and a table that
    only counts along one dimension is computed instead.

    ```mlir
    func.func @main() -> tensor<65xi8> {
      %w = arith.constant dense<"0x0102030405060708010203040506070801020304050607080102030405060708010203040506070801020304050607080102030405060708010203040506070809"> : tensor<65xi8>
      return %w : tensor<65xi8>
    }
    ```

    `baton-opt --baton-extract-weights` gives:

    ```mlir
    ml_program.global private @weight0(dense<...> : tensor<65xi8>) ...
    func.func @main() -> tensor<65xi8> {
      %w = ml_program.global_load_const @weight0 : tensor<65xi8>
      return %w : tensor<65xi8>
    }
    ```
  }];
  let dependentDialects = ["arith::ArithDialect", "linalg::LinalgDialect",
                           "ml_program::MLProgramDialect", "tensor::TensorDialect"];
}

def ResolveSizesPass : Pass<"baton-resolve-sizes", "ModuleOp"> {
  let summary = "Computes each `?` from the shapes of the inputs";
  let description = [{
    Any stage can then compute a size without the tensor that has it. Receives
    get their sizes from their sends. Input sizes that must be equal are
    recorded for the runtime to check; other sizes that must agree are
    asserted.

    ```mlir
    func.func @main(%x: tensor<?xf32>) -> index {
      %c0 = arith.constant 0 : index
      %y = tensor.concat dim(0) %x, %x : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
      %size = tensor.dim %y, %c0 : tensor<?xf32>
      return %size : index
    }
    ```

    `baton-opt --baton-select-entry --baton-resolve-sizes` gives:

    ```mlir
    %two = arith.constant 2 : index
    %length = baton.internal.input_size 0 dim 0
    %size = arith.muli %length, %two : index
    ```
  }];
  let dependentDialects = ["BatonDialect", "arith::ArithDialect",
                           "cf::ControlFlowDialect", "tensor::TensorDialect"];
}

def CallSegmentsPass : Pass<"baton-call-segments", "ModuleOp"> {
  let summary = "Calls the segments that another compiler has compiled";
  let description = [{
    A helper of `baton-codegen`. Each call of a function that is marked
    `baton.segment` becomes a call of the user's own kernel of that name, and
    the function is dropped. A foreign op outside the segments is refused.

    ```mlir
    !t = tensor<4xf32>
    func.func @main(%x: !t) -> !t {
      %y = "acme.blur"(%x) : (!t) -> !t
      return %y : !t
    }
    ```

    `baton-opt --allow-unregistered-dialect --baton-outline-segments --baton-call-segments` gives:

    ```mlir
    %empty = tensor.empty() : tensor<4xf32>
    %y = baton.internal.external "stage0_segment0"(%x) into %empty ...
    ```
  }];
  let dependentDialects = ["BatonDialect", "arith::ArithDialect",
                           "tensor::TensorDialect"];
}

#endif // BATON_IMPORT_PASSES_TD
