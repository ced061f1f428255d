// The cuts and the numbers of stages that cannot be had.
// RUN: split-file %s %t
// DEFINE: %{verify} = baton-opt --split-input-file --verify-diagnostics
// RUN: %{verify} %t/three.mlir --baton-partition=stages=3
// RUN: %{verify} %t/too-many.mlir --baton-partition=stages=4097

//--- three.mlir
// expected-warning @below {{the program has too few ops for 3 stages, so 2 will be idle; ask for fewer}}
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = math.exp %x : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// expected-error @below {{the program has 2 hand-written stages, so it cannot be cut into 3; remove --stages}}
func.func @first() attributes {baton.stage = 0} { return }
func.func @second() attributes {baton.stage = 1} { return }

// -----

func.func @main(%x: tensor<4xf32>, %wanted: i1) {
  scf.if %wanted {
    // expected-error @below {{a stage cannot end inside a loop or a branch; move the cut out of it, or unroll the loop}}
    %y = baton.cut %x : tensor<4xf32>
  }
  return
}

// -----

func.func @main(%x: tensor<8xf32>, %n: index) -> tensor<?xf32> {
  // expected-note @below {{it is made here}}
  %part = tensor.extract_slice %x[0] [%n] [1] : tensor<8xf32> to tensor<?xf32>
  // expected-error @below {{each '?' in a transfer must follow from the input shapes, but those of a 'tensor<?xf32>' that crosses this cut do not; move the cut}}
  %cut = baton.cut %part : tensor<?xf32>
  %y = math.exp %cut : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

// expected-error @below {{the program has no entry and no stages}}
module attributes {baton.inputs = []} {}

//--- too-many.mlir
// expected-error @below {{there may be at most 4096 stages, not 4097}}
module {
  func.func @main() { return }
}
