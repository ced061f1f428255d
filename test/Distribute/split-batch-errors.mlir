// A program that mixes rows of the batch is refused at the op that does it.
// RUN: baton-opt %s --split-input-file --verify-diagnostics --baton-split-batch=microbatches=2

func.func @sum(%x: tensor<4x3xf32>, %start: tensor<3xf32>) -> tensor<3xf32> {
  // expected-error @below {{micro-batches need independent rows, but this op mixes rows of the batch: it reduces over the batch}}
  // expected-note @below {{use one micro-batch, name another batch dimension with --batch, or mark the function baton.rowwise if its rows are independent}}
  %y = linalg.reduce { arith.addf } ins(%x : tensor<4x3xf32>) outs(%start : tensor<3xf32>) dimensions = [0]
  return %y : tensor<3xf32>
}

// -----

!t = tensor<4x4xf32>
func.func @symmetrise(%x: !t) -> !t {
  %transposed = linalg.transpose ins(%x : !t) outs(%x : !t) permutation = [1, 0]
  // expected-error @below {{micro-batches need independent rows, but this op mixes rows of the batch: it combines each row with the others}}
  // expected-note @below {{use one micro-batch, name another batch dimension with --batch, or mark the function baton.rowwise if its rows are independent}}
  %y = arith.addf %x, %transposed : !t
  return %y : !t
}

// -----

!t = tensor<4x4xf32>
func.func @square(%x: !t, %start: !t) -> !t {
  // expected-error @below {{micro-batches need independent rows, but this op mixes rows of the batch: it combines each row with the others}}
  // expected-note @below {{use one micro-batch, name another batch dimension with --batch, or mark the function baton.rowwise if its rows are independent}}
  %y = linalg.matmul ins(%x, %x : !t, !t) outs(%start : !t) -> !t
  return %y : !t
}

// -----

func.func @convolve(%x: tensor<4xf32>, %w: tensor<2xf32>, %start: tensor<3xf32>) -> tensor<3xf32> {
  // expected-error @below {{micro-batches need independent rows, but this op mixes rows of the batch: it reads rows other than the one that it writes}}
  // expected-note @below {{use one micro-batch, name another batch dimension with --batch, or mark the function baton.rowwise if its rows are independent}}
  %y = linalg.conv_1d ins(%x, %w : tensor<4xf32>, tensor<2xf32>) outs(%start : tensor<3xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}

// -----

func.func @convolve_into(%start: tensor<4xf32>, %x: tensor<5xf32>, %w: tensor<2xf32>) -> tensor<4xf32> {
  // expected-error @below {{micro-batches need independent rows, but this op mixes rows of the batch: it indexes an operand by more than the row itself}}
  // expected-note @below {{use one micro-batch, name another batch dimension with --batch, or mark the function baton.rowwise if its rows are independent}}
  %y = linalg.conv_1d ins(%x, %w : tensor<5xf32>, tensor<2xf32>) outs(%start : tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @permute(%x: tensor<4xf32>, %order: tensor<4xindex>) -> tensor<4xf32> {
  // expected-error @below {{micro-batches need independent rows, but this op mixes rows of the batch: it reads rows other than the one that it writes}}
  // expected-note @below {{use one micro-batch, name another batch dimension with --batch, or mark the function baton.rowwise if its rows are independent}}
  %y = linalg.map ins(%order : tensor<4xindex>) outs(%x : tensor<4xf32>) (%row: index, %out: f32) {
    %picked = tensor.extract %x[%row] : tensor<4xf32>
    linalg.yield %picked : f32
  }
  return %y : tensor<4xf32>
}

// -----

func.func @slice(%x: tensor<4xf32>) -> tensor<3xf32> {
  // expected-error @below {{micro-batches need independent rows, but this op mixes rows of the batch: it picks out some of the rows}}
  // expected-note @below {{use one micro-batch, name another batch dimension with --batch, or mark the function baton.rowwise if its rows are independent}}
  %y = tensor.extract_slice %x[0] [3] [1] : tensor<4xf32> to tensor<3xf32>
  return %y : tensor<3xf32>
}

// -----

func.func @element(%x: tensor<4xf32>, %row: index) -> f32 {
  // expected-error @below {{micro-batches need independent rows, but this op mixes rows of the batch: it picks out some of the rows}}
  // expected-note @below {{use one micro-batch, name another batch dimension with --batch, or mark the function baton.rowwise if its rows are independent}}
  %y = tensor.extract %x[%row] : tensor<4xf32>
  return %y : f32
}

// -----

func.func @fold(%x: tensor<4xf32>) -> tensor<2x2xf32> {
  // expected-error @below {{micro-batches need independent rows, but this op mixes rows of the batch: it spreads the batch over several dimensions}}
  // expected-note @below {{use one micro-batch, name another batch dimension with --batch, or mark the function baton.rowwise if its rows are independent}}
  %y = tensor.expand_shape %x [[0, 1]] output_shape [2, 2] : tensor<4xf32> into tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}

// -----

func.func @pad(%x: tensor<4xf32>, %value: f32) -> tensor<5xf32> {
  // expected-error @below {{micro-batches need independent rows, but this op mixes rows of the batch: it pads the batch}}
  // expected-note @below {{use one micro-batch, name another batch dimension with --batch, or mark the function baton.rowwise if its rows are independent}}
  %y = tensor.pad %x low[0] high[1] {
  ^bb0(%i: index):
    tensor.yield %value : f32
  } : tensor<4xf32> to tensor<5xf32>
  return %y : tensor<5xf32>
}

// -----

func.func @repeat(%x: tensor<4xf32>) -> tensor<8xf32> {
  // expected-error @below {{micro-batches need independent rows, but this op mixes rows of the batch: it concatenates along the batch}}
  // expected-note @below {{use one micro-batch, name another batch dimension with --batch, or mark the function baton.rowwise if its rows are independent}}
  %y = tensor.concat dim(0) %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @reshape_by_data(%x: tensor<4xf32>, %shape: tensor<2xindex>) -> tensor<?x?xf32> {
  // expected-error @below {{micro-batches need independent rows, but this op mixes rows of the batch: Baton cannot follow the batch through it}}
  // expected-note @below {{use one micro-batch, name another batch dimension with --batch, or mark the function baton.rowwise if its rows are independent}}
  %y = tensor.reshape %x(%shape) : (tensor<4xf32>, tensor<2xindex>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// -----

!t = tensor<?x4xf32>
func.func private @rows(%x: !t) -> !t attributes {baton.rowwise} {
  return %x : !t
}
func.func @columns(%x: tensor<4x?xf32>, %out: !t) -> !t {
  %transposed = linalg.transpose ins(%x : tensor<4x?xf32>) outs(%out : !t) permutation = [1, 0]
  // expected-error @below {{micro-batches need independent rows, but this op mixes rows of the batch: a rowwise function takes the batch as a leading '?', and this call passes it elsewhere}}
  // expected-note @below {{use one micro-batch, name another batch dimension with --batch, or mark the function baton.rowwise if its rows are independent}}
  %y = call @rows(%transposed) : (!t) -> !t
  return %y : !t
}

// -----

func.func @flatten(%x: tensor<4x?xf32>, %out: tensor<?x4xf32>) -> tensor<?xf32> {
  %transposed = linalg.transpose ins(%x : tensor<4x?xf32>) outs(%out : tensor<?x4xf32>) permutation = [1, 0]
  %y = tensor.collapse_shape %transposed [[0, 1]] : tensor<?x4xf32> into tensor<?xf32>
  // expected-error @below {{micro-batches need independent rows, but this op mixes rows of the batch: it returns the batch merged into a '?' before it}}
  // expected-note @below {{use one micro-batch, name another batch dimension with --batch, or mark the function baton.rowwise if its rows are independent}}
  return %y : tensor<?xf32>
}

// -----

!t = tensor<4x4xf32>
func.func @transpose_in_a_loop(%x: !t, %begin: index, %end: index, %step: index) -> !t {
  %y = scf.for %i = %begin to %end step %step iter_args(%value = %x) -> !t {
    %next = linalg.transpose ins(%value : !t) outs(%x : !t) permutation = [1, 0]
    // expected-error @below {{micro-batches need independent rows, but this op mixes rows of the batch: it combines each row with the others}}
    // expected-note @below {{use one micro-batch, name another batch dimension with --batch, or mark the function baton.rowwise if its rows are independent}}
    scf.yield %next : !t
  }
  return %y : !t
}

// -----

// One receive takes both of these messages.
!t = tensor<4x4xf32>
func.func @first(%x: !t) attributes {baton.stage = 0} {
  %transposed = linalg.transpose ins(%x : !t) outs(%x : !t) permutation = [1, 0]
  %a = baton.send %x to next : !t
  %b = baton.send %transposed to next : !t
  return
}
func.func @second() attributes {baton.stage = 1} {
  affine.for %i = 0 to 2 {
    // expected-error @below {{micro-batches need independent rows, but this op mixes rows of the batch: it moves the batch to another dimension}}
    // expected-note @below {{use one micro-batch, name another batch dimension with --batch, or mark the function baton.rowwise if its rows are independent}}
    %ticket = baton.recv from prev : !t
  }
  return
}
