// The programs that the import refuses.
// RUN: baton-opt %s --split-input-file --verify-diagnostics --baton-import=foreign-ops=false \
// RUN:   --allow-unregistered-dialect

// expected-error @below {{the program defines no function to run}}
module {
  func.func private @main()
}

// -----

// expected-error @below {{cannot tell which function to run; pass --entry with one of: encode, decode}}
module {
  func.func @encode() { return }
  func.func @decode() { return }
}

// -----

module attributes {baton.mesh = {stages = 1, width = 3}} {
  func.func @main(%x: tensor<2xf32>) {
    // expected-error @below {{at a width of 3 this gives a 'tensor<6xf32>', not a 'tensor<4xf32>'; pass the --width that the program was written for}}
    %t = baton.all_gather %x dim 0 : tensor<2xf32> -> tensor<4xf32>
    return
  }
}

// -----

module attributes {baton.mesh = {stages = 1, width = 3}} {
  func.func @main(%x: tensor<2xf32>) {
    // expected-error @below {{dimension 0 of a 'tensor<2xf32>' does not split evenly among 3 ranks; choose another --width}}
    %t = baton.reduce_scatter sum %x dim 0 : tensor<2xf32> -> tensor<1xf32>
    return
  }
}

// -----

func.func @stage(%x: tensor<2xf32>) attributes {baton.stage = 0} {
  // expected-error @below {{a program has either cuts or hand-written stages, but this cut is in a stage; remove it}}
  %y = baton.cut %x : tensor<2xf32>
  return
}

// -----

func.func @main(%x: tensor<2xf32>) {
  // expected-error @below {{transfers belong in hand-written stages, but no function is marked baton.stage}}
  %sent = baton.send %x to next : tensor<2xf32>
  return
}

// -----

// expected-error @below {{inputs, weights and outputs must be tensors of floats, or of integers of 1, 8, 16, 32 or 64 bits, but one has type 'tensor<2xi4>'}}
func.func @main(%w: tensor<2xi4> {baton.param = "w"}) { return }

// -----

// expected-error @below {{inputs, weights and outputs must be tensors of floats, or of integers of 1, 8, 16, 32 or 64 bits, but one has type '!baton.ticket<>'}}
func.func @stage(%x: tensor<2xf32>) -> !baton.ticket<> attributes {baton.stage = 0} {
  %sent = baton.send %x to next : tensor<2xf32>
  return %sent : !baton.ticket<>
}

// -----

// expected-error @below {{values must be scalars or dense ranked tensors of f8E4M3FN, f8E5M2, f16, bf16, f32, f64, complex<f32>, complex<f64> or integers of up to 64 bits, but this has type 'tensor<*xf32>'}}
func.func @main(%x: tensor<*xf32>) { return }

// -----

func.func @main() {
  // expected-error @below {{values must be scalars or dense ranked tensors of f8E4M3FN, f8E5M2, f16, bf16, f32, f64, complex<f32>, complex<f64> or integers of up to 64 bits, but this has type 'tensor<2xcomplex<f16>>'}}
  %x = tensor.empty() : tensor<2xcomplex<f16>>
  return
}

// -----

// expected-error @below {{a tensor may have at most 2^40 elements, but this has type 'tensor<4294967296x4294967296xf32>'}}
func.func @main(%x: tensor<4294967296x4294967296xf32>) { return }

// -----

func.func @main(%x: tensor<2xf32>) {
  // expected-error @below {{'other.abs' is not supported}}
  // expected-note @below {{Baton compiles func, linalg, tensor, arith, math, complex, affine, scf, cf.assert, ml_program globals and tosa; export or lower the model to linalg on tensors}}
  %y = "other.abs"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @main(%x: tensor<2xf32>) {
  // expected-error @below {{'stablehlo.abs' is not supported}}
  // expected-note @below {{this is StableHLO; lower it with stablehlo-legalize-to-linalg}}
  %y = "stablehlo.abs"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

// expected-error @below {{control flow must be structured, but this op has several blocks in one region; use scf ops instead of branches}}
func.func @main() {
  cf.br ^exit
^exit:
  return
}

// -----

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = linalg.map ins(%x : tensor<2xf32>) outs(%x : tensor<2xf32>) (%in: f32, %out: f32) {
    %i = linalg.index 0 : index
    // expected-error @below {{the body of a linalg op must compute scalars; move this 'tensor.from_elements' out of it}}
    %pair = tensor.from_elements %in, %out : tensor<2xf32>
    %picked = tensor.extract %pair[%i] : tensor<2xf32>
    linalg.yield %picked : f32
  }
  return %y : tensor<2xf32>
}

// -----

func.func private @again() {
  // expected-error @below {{recursion is not supported, but this calls @main from within itself; write an scf loop}}
  call @main() : () -> ()
  return
}
func.func @main() {
  call @again() : () -> ()
  return
}

// -----

func.func @main() -> tensor<2xf32> {
  // expected-error @below {{the data of dense_resource<__elided__> is not in the file; export the model again without eliding its weights}}
  %w = arith.constant dense_resource<__elided__> : tensor<2xf32>
  return %w : tensor<2xf32>
}

// -----

func.func @main() -> tensor<2xf32> {
  // expected-error @below {{dense_resource<short> has 4 bytes, which is not a 'tensor<2xf32>'; export the model again}}
  %w = arith.constant dense_resource<short> : tensor<2xf32>
  return %w : tensor<2xf32>
}
{-# dialect_resources: {builtin: {short: "0x040000000000803F"}} #-}

// -----

// expected-error @below {{@w needs an initial value of its type; to read it from a file, make it an argument marked baton.param}}
ml_program.global private @w(#ml_program.extern<tensor<2xf32>>) : tensor<2xf32>
func.func @main() -> tensor<2xf32> {
  %w = ml_program.global_load_const @w : tensor<2xf32>
  return %w : tensor<2xf32>
}

// -----

ml_program.global private mutable @state(dense<0.0> : tensor<2xf32>) : tensor<2xf32>
func.func @main(%x: tensor<2xf32>, %wanted: i1) {
  scf.if %wanted {
    // expected-error @below {{a global that is written must be used in one stage and outside loops and branches, but @state is used here; pass it as a value}}
    ml_program.global_store @state = %x : tensor<2xf32>
  }
  return
}

// -----

func.func @first(%n: index) attributes {baton.stage = 0} {
  %x = tensor.empty(%n) : tensor<?xf32>
  %sent = baton.send %x to next : tensor<?xf32>
  return
}
func.func @second() attributes {baton.stage = 1} {
  // expected-error @below {{each '?' in a transfer must follow from the input shapes, but those of this 'tensor<?xf32>' do not; pad it to a size that does}}
  %ticket = baton.recv from prev : tensor<?xf32>
  return
}

// -----

func.func @main(%x: tensor<4xf8E5M2>) {
  // expected-error @below {{a collective cannot reduce 8-bit floats; extend them to bf16 first}}
  %ticket = baton.all_reduce sum %x : tensor<4xf8E5M2>
  return
}

// -----

func.func @main(%x: tensor<4xf32>, %fill: f32) -> tensor<2xf32> {
  // expected-error @below {{this negative padding cuts off more than the tensor has; pad first, then slice}}
  %y = tensor.pad %x low[-5] high[3] {
  ^bb0(%i: index):
    tensor.yield %fill : f32
  } : tensor<4xf32> to tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

func.func @main(%x: tensor<4xf32>, %fill: tensor<1xf32>) -> tensor<4xf32> {
  %amounts = tosa.const_shape {values = dense<[-1, 1]> : tensor<2xindex>} : () -> !tosa.shape<2>
  // expected-error @below {{TOSA's padding must not be negative; crop with tosa.slice}}
  %y = tosa.pad %x, %amounts, %fill : (tensor<4xf32>, !tosa.shape<2>, tensor<1xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xui64>) -> tensor<4xui64> {
  // expected-error @below {{TOSA does not define 'tosa.abs' for a 'tensor<4xui64>'; rescale or cast it to a signed type first}}
  %y = tosa.abs %x : (tensor<4xui64>) -> tensor<4xui64>
  return %y : tensor<4xui64>
}

// -----

func.func @main(%x: tensor<4xf32>, %t: tensor<f32>) -> tensor<4xf32> {
  // expected-error @below {{the body of a 'baton_ext.scan' must compute scalars}}
  %y = baton_ext.scan dimension(0) ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    %u = math.exp %t : tensor<f32>
    %v = tensor.extract %u[] : tensor<f32>
    baton_ext.yield %v : f32
  }
  return %y : tensor<4xf32>
}
