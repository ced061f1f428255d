// RUN: %python -m compare %s

!x = tensor<?x6xf32>
!s = tensor<5x6xf32>
#id = affine_map<(i, j) -> (i, j)>

// CASE pad_concat_and_slices
func.func @main(%x: !x, %y: !x) -> (tensor<?x9xf32>, tensor<?x12xf32>, tensor<?xf32>, !x) {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1.0 : f32
  %n = tensor.dim %x, %c0 : !x
  %pad = tensor.pad %x nofold low[0, 1] high[0, 2] {
  ^bb0(%i: index, %j: index):
    tensor.yield %one : f32
  } : !x to tensor<?x9xf32>
  %concat = tensor.concat dim(1) %x, %y : (!x, !x) -> tensor<?x12xf32>
  %column = tensor.extract_slice %x[0, 4] [%n, 1] [1, 1] : !x to tensor<?xf32>
  %insert = tensor.insert_slice %column into %y[0, 2] [%n, 1] [1, 1] : tensor<?xf32> into !x
  return %pad, %concat, %column, %insert : tensor<?x9xf32>, tensor<?x12xf32>, tensor<?xf32>, !x
}

// CASE pad_by_position
func.func @main(%x: !s) -> tensor<5x8xf32> {
  %pad = tensor.pad %x low[0, 1] high[0, 1] {
  ^bb0(%i: index, %j: index):
    %k = arith.addi %i, %j : index
    %n = arith.index_cast %k : index to i32
    %f = arith.sitofp %n : i32 to f32
    tensor.yield %f : f32
  } : !s to tensor<5x8xf32>
  return %pad : tensor<5x8xf32>
}

// CASE generate
func.func @main(%x: !x) -> !x {
  %c0 = arith.constant 0 : index
  %c5 = arith.constant 5 : index
  %n = tensor.dim %x, %c0 : !x
  %flipped = tensor.generate %n {
  ^bb0(%i: index, %j: index):
    %k = arith.subi %c5, %j : index
    %v = tensor.extract %x[%i, %k] : !x
    tensor.yield %v : f32
  } : !x
  return %flipped : !x
}

// CASE reshape_by_constant_shape
func.func @main(%x: !s) -> tensor<?x?xf32> {
  %shape = arith.constant dense<[15, 2]> : tensor<2xi64>
  %y = tensor.reshape %x(%shape) : (!s, tensor<2xi64>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// CASE reshape_across_the_batch
func.func @main(%x: !s) -> tensor<6x5xf32> {
  %flat = tensor.collapse_shape %x [[0, 1]] : !s into tensor<30xf32>
  %y = tensor.expand_shape %flat [[0, 1]] output_shape [6, 5] : tensor<30xf32> into tensor<6x5xf32> // mixes rows
  return %y : tensor<6x5xf32>
}

// CASE single_elements
func.func @main(%x: !s, %at: tensor<i32>) -> (!s, tensor<2x2xf32>, tensor<f32>) {
  %c1 = arith.constant 1 : index
  %i32 = tensor.extract %at[] : tensor<i32>
  %i = arith.index_cast %i32 : i32 to index
  %a = tensor.extract %x[%i, %c1] : !s // mixes rows
  %b = math.exp %a : f32
  %y = tensor.insert %b into %x[%c1, %i] : !s
  %square = tensor.from_elements %a, %b, %b, %a : tensor<2x2xf32>
  %point = tensor.splat %b : tensor<f32>
  return %y, %square, %point : !s, tensor<2x2xf32>, tensor<f32>
}

// CASE sizes_that_depend_on_data
func.func @main(%x: !x, %count: tensor<i64>) -> (tensor<?x?xf32>, tensor<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %x, %c0 : !x
  %k64 = tensor.extract %count[] : tensor<i64>
  %k = arith.index_cast %k64 : i64 to index
  %part = tensor.extract_slice %x[0, %k] [%n, %k] [1, 1] : !x to tensor<?x?xf32>
  %a = math.exp %part : tensor<?x?xf32>
  %b = tensor.pad %a low[0, %k] high[0, 1] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } : tensor<?x?xf32> to tensor<?x?xf32>
  return %a, %b : tensor<?x?xf32>, tensor<?x?xf32>
}

// CASE empty_tensors
func.func @main(%x: !s, %none: tensor<5x0xf32>, %w: tensor<0x6xf32> {baton.param = "w"})
    -> (!s, tensor<5x0xf32>, !s) {
  %e = math.exp %none : tensor<5x0xf32>
  %cut = baton.cut %e : tensor<5x0xf32>
  %same = tensor.concat dim(1) %cut, %x : (tensor<5x0xf32>, !s) -> !s
  %sum = linalg.matmul ins(%cut, %w : tensor<5x0xf32>, tensor<0x6xf32>) outs(%x : !s) -> !s
  return %same, %cut, %sum : !s, tensor<5x0xf32>, !s
}

// CASE sizes_as_results
func.func @main(%x: tensor<?x?xf32>) -> (tensor<3xindex>, tensor<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = math.exp %x : tensor<?x?xf32>
  %rank = tensor.rank %y : tensor<?x?xf32>
  %n = tensor.dim %y, %c0 : tensor<?x?xf32>
  %m = tensor.dim %y, %c1 : tensor<?x?xf32>
  %shape = tensor.from_elements %rank, %n, %m : tensor<3xindex>
  return %shape, %y : tensor<3xindex>, tensor<?x?xf32>
}

// CASE select_by_a_scalar
func.func @main(%x: !x, %y: !x, %which: tensor<i1>) -> !x {
  %flag = tensor.extract %which[] : tensor<i1>
  %a = math.exp %x : !x
  %z = arith.select %flag, %a, %y : !x
  return %z : !x
}

// CASE constants_as_long_as_the_batch
func.func @main(%x: tensor<5xf32>, %w: tensor<5xf32> {baton.param = "w"}) -> tensor<5xf32> {
  %table = arith.constant dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf32>
  %a = arith.mulf %x, %table : tensor<5xf32>
  %y = arith.addf %a, %w : tensor<5xf32>
  return %y : tensor<5xf32>
}

// CASE some_of_the_rows
func.func @main(%x: !s) -> tensor<2x6xf32> {
  %y = tensor.extract_slice %x[1, 0] [2, 6] [2, 1] : !s to tensor<2x6xf32> // mixes rows
  return %y : tensor<2x6xf32>
}

// CASE concat_along_the_batch
func.func @main(%x: !x, %y: tensor<2x6xf32>) -> !x {
  %z = tensor.concat dim(0) %x, %y : (!x, tensor<2x6xf32>) -> !x // mixes rows
  return %z : !x
}

// CASE pad_along_the_batch
func.func @main(%x: !x) -> !x {
  %zero = arith.constant 0.0 : f32
  %y = tensor.pad %x low[1, 0] high[0, 0] { // mixes rows
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } : !x to !x
  return %y : !x
}

// CASE slice_of_a_merged_batch
func.func @main(%x: !s) -> tensor<15xf32> {
  %flat = tensor.collapse_shape %x [[0, 1]] : !s into tensor<30xf32>
  %y = tensor.extract_slice %flat[0] [15] [1] : tensor<30xf32> to tensor<15xf32> // mixes rows
  return %y : tensor<15xf32>
}

// CASE positions_sliced_to_the_batch
func.func @main(%x: !x, %table: tensor<16x6xf32> {baton.param = "table"}) -> !x {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : !x
  %rows = tensor.extract_slice %table[2, 0] [%n, 6] [1, 1] : tensor<16x6xf32> to !x
  %y = arith.addf %x, %rows : !x
  return %y : !x
}
