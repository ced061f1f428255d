// RUN: %python -m compare %s

!x = tensor<?x6xf32>
!v = tensor<?xf32>
!s = tensor<5x6xf32>
#id = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>

// CASE elementwise
func.func @main(%x: !x, %y: !x, %flags: tensor<?x6xi1>, %w: tensor<6xf32>) -> (!x, !x, !x) {
  %a = linalg.abs ins(%x : !x) outs(%x : !x) -> !x
  %b = linalg.powf ins(%a, %y : !x, !x) outs(%x : !x) -> !x
  %c = linalg.round ins(%y : !x) outs(%x : !x) -> !x
  %d = linalg.select ins(%flags, %b, %c : tensor<?x6xi1>, !x, !x) outs(%x : !x) -> !x
  %e = linalg.map { arith.mulf } ins(%x, %y : !x, !x) outs(%x : !x)
  %f = linalg.elementwise kind=#linalg.elementwise_kind<sub>
      indexing_maps = [#id, affine_map<(i, j) -> (j)>, #id]
      ins(%e, %w : !x, tensor<6xf32>) outs(%x : !x) -> !x
  return %d, %e, %f : !x, !x, !x
}

// CASE reductions
func.func @main(%x: !x, %start: !v, %at: tensor<?xi32>) -> (!v, !v, tensor<?xi32>) {
  %product = linalg.reduce { arith.mulf } ins(%x : !x) outs(%start : !v) dimensions = [1]
  %most, %where = linalg.generic {indexing_maps = [#id, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : !x) outs(%start, %at : !v, tensor<?xi32>) {
  ^bb0(%v: f32, %best: f32, %index: i32):
    %j = linalg.index 1 : index
    %here = arith.index_cast %j : index to i32
    %better = arith.cmpf ogt, %v, %best : f32
    %m = arith.select %better, %v, %best : f32
    %w = arith.select %better, %here, %index : i32
    linalg.yield %m, %w : f32, i32
  } -> (!v, tensor<?xi32>)
  return %product, %most, %where : !v, !v, tensor<?xi32>
}

// CASE running_sum
func.func @main(%x: !x, %start: !v) -> (!x, !v) {
  %sums, %total = linalg.generic {indexing_maps = [#id, #id, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : !x) outs(%x, %start : !x, !v) {
  ^bb0(%v: f32, %unused: f32, %before: f32):
    %after = arith.addf %before, %v : f32
    linalg.yield %after, %after : f32, f32
  } -> (!x, !v)
  return %sums, %total : !x, !v
}

// CASE sum_over_the_batch
func.func @main(%x: !x, %start: tensor<6xf32>, %all: tensor<f32>) -> (tensor<6xf32>, tensor<f32>) {
  %e = math.exp %x : !x
  %y = linalg.reduce { arith.addf } ins(%e : !x) outs(%start : tensor<6xf32>) dimensions = [0] // mixes rows
  %z = linalg.dot ins(%y, %start : tensor<6xf32>, tensor<6xf32>) outs(%all : tensor<f32>) -> tensor<f32>
  return %y, %z : tensor<6xf32>, tensor<f32>
}

// CASE rows_against_rows
func.func @main(%x: !s, %c: tensor<5x5xf32>) -> tensor<5x5xf32> {
  %empty = tensor.empty() : tensor<6x5xf32>
  %t = linalg.transpose ins(%x : !s) outs(%empty : tensor<6x5xf32>) permutation = [1, 0]
  %y = linalg.matmul ins(%x, %t : !s, tensor<6x5xf32>) outs(%c : tensor<5x5xf32>) -> tensor<5x5xf32> // mixes rows
  return %y : tensor<5x5xf32>
}

// CASE window_along_the_batch
func.func @main(%x: tensor<5xf32>, %k: tensor<2xf32>, %c: tensor<4xf32>) -> tensor<4xf32> {
  %y = linalg.conv_1d ins(%x, %k : tensor<5xf32>, tensor<2xf32>) outs(%c : tensor<4xf32>) -> tensor<4xf32> // mixes rows
  return %y : tensor<4xf32>
}

// CASE unusual_maps
func.func @main(%x: tensor<5x6x6xf32>, %y: !s) -> (!s, tensor<5x6x6xf32>, !s) {
  %diagonal = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j, j)>, #id],
                              iterator_types = ["parallel", "parallel"]}
      ins(%x : tensor<5x6x6xf32>) outs(%y : !s) {
  ^bb0(%v: f32, %out: f32):
    linalg.yield %v : f32
  } -> !s
  %written = linalg.generic {indexing_maps = [#id, affine_map<(i, j) -> (i, j, j)>],
                             iterator_types = ["parallel", "parallel"]}
      ins(%y : !s) outs(%x : tensor<5x6x6xf32>) {
  ^bb0(%v: f32, %out: f32):
    linalg.yield %v : f32
  } -> tensor<5x6x6xf32>
  %mixed = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j floordiv 2, (j * 4) mod 6)>, #id],
                           iterator_types = ["parallel", "parallel"]}
      ins(%written : tensor<5x6x6xf32>) outs(%y : !s) {
  ^bb0(%v: f32, %out: f32):
    linalg.yield %v : f32
  } -> !s
  return %diagonal, %written, %mixed : !s, tensor<5x6x6xf32>, !s
}

// CASE matrix_products
!b = tensor<?x3x6xf32>
!w = tensor<6x6xf32>
func.func @main(%x: !x, %b: !b, %v: !v, %w: !w {baton.param = "w"}, %u: tensor<6xf32> {baton.param = "u"},
                %c: tensor<?x3xf32>, %g: tensor<?x3x3xf32>)
    -> (!v, tensor<?x3xf32>, !x, tensor<?x3x3xf32>, !b, tensor<6xf32>) {
  %r0 = linalg.matvec ins(%x, %u : !x, tensor<6xf32>) outs(%v : !v) -> !v
  %r1 = linalg.batch_matvec ins(%b, %x : !b, !x) outs(%c : tensor<?x3xf32>) -> tensor<?x3xf32>
  %r2 = linalg.batch_vecmat ins(%c, %b : tensor<?x3xf32>, !b) outs(%x : !x) -> !x
  %r3 = linalg.batch_matmul indexing_maps = [affine_map<(b, m, n, k) -> (b, m, k)>,
      affine_map<(b, m, n, k) -> (b, n, k)>, affine_map<(b, m, n, k) -> (b, m, n)>]
      ins(%b, %b : !b, !b) outs(%g : tensor<?x3x3xf32>) -> tensor<?x3x3xf32>
  %r4 = linalg.contract indexing_maps = [affine_map<(m, n, k, s) -> (m, s, k)>,
      affine_map<(m, n, k, s) -> (n, k)>, affine_map<(m, n, k, s) -> (m, s, n)>]
      ins(%b, %w : !b, !w) outs(%b : !b) -> !b
  %r5 = linalg.vecmat ins(%u, %w : tensor<6xf32>, !w) outs(%u : tensor<6xf32>) -> tensor<6xf32>
  return %r0, %r1, %r2, %r3, %r4, %r5 : !v, tensor<?x3xf32>, !x, tensor<?x3x3xf32>, !b, tensor<6xf32>
}

// CASE tiled_matrix_product
!a = tensor<5x2x4x3xf32>
!w = tensor<3x2x8x3xf32>
!c = tensor<5x3x4x8xf32>
func.func @main(%a: !a, %w: !w {baton.param = "w"}, %c: !c) -> !c {
  %y = linalg.mmt4d ins(%a, %w : !a, !w) outs(%c : !c) -> !c
  return %y : !c
}

// CASE integer_products
!a = tensor<?x6xi8>
!w = tensor<6x9xi8>
func.func @main(%a: !a, %w: !w {baton.param = "w"}, %c: tensor<?x9xi32>, %d: tensor<?x9xi64>, %e: tensor<?x9xf32>)
    -> (tensor<?x9xi32>, tensor<?x9xi64>, tensor<?x9xf32>) {
  %za = arith.constant 2 : i32
  %zw = arith.constant -7 : i32
  %q = linalg.quantized_matmul ins(%a, %w, %za, %zw : !a, !w, i32, i32) outs(%c : tensor<?x9xi32>) -> tensor<?x9xi32>
  %u = linalg.matmul {cast = #linalg.type_fn<cast_unsigned>} ins(%a, %w : !a, !w) outs(%d : tensor<?x9xi64>) -> tensor<?x9xi64>
  %f = linalg.matmul ins(%a, %w : !a, !w) outs(%e : tensor<?x9xf32>) -> tensor<?x9xf32>
  return %q, %u, %f : tensor<?x9xi32>, tensor<?x9xi64>, tensor<?x9xf32>
}

// CASE integer_arithmetic
!i = tensor<?x6xi32>
func.func @main(%a: !i, %b: !i, %x: !x) -> (!i, !i, !i, !i, !i, !i, !x) {
  %c0 = arith.constant 0 : index
  %c5 = arith.constant 5 : i32
  %n = tensor.dim %a, %c0 : !i
  %five = tensor.splat %c5[%n] : !i
  %negative = arith.subi %a, %five : !i
  %positive = arith.addi %b, %five : !i
  %floor = arith.floordivsi %positive, %negative : !i
  %ceil = arith.ceildivsi %positive, %negative : !i
  %power = math.ipowi %negative, %b : !i
  %zeros = math.ctlz %a : !i
  %low, %high = arith.mului_extended %negative, %positive : !i
  %scaled = math.fpowi %x, %b : !x, !i
  return %floor, %ceil, %power, %zeros, %low, %high, %scaled : !i, !i, !i, !i, !i, !i, !x
}

// CASE other_math
func.func @main(%x: !x, %y: !x) -> (!x, !x, !x, !x, !x) {
  %a0 = math.atan2 %x, %y : !x
  %a1 = math.asinh %a0 : !x
  %a2 = math.cbrt %a1 : !x
  %a3 = math.erfc %a2 : !x
  %a = math.exp2 %a3 : !x
  %b0 = math.cosh %x : !x
  %b1 = math.log10 %b0 : !x
  %b = math.copysign %b1, %y : !x
  %c0 = math.roundeven %x : !x
  %c1 = math.trunc %y : !x
  %c = math.fma %c0, %c1, %x : !x
  %d = arith.remf %x, %a : !x
  %finite = math.isfinite %x : !x
  %e = arith.uitofp %finite : tensor<?x6xi1> to !x
  return %a, %b, %c, %d, %e : !x, !x, !x, !x, !x
}

// CASE batch_and_sequence_of_any_size
!t = tensor<?x?x6xf32>
func.func @main(%x: !t, %w: tensor<6x6xf32> {baton.param = "w"}) -> !t {
  %y = linalg.contract indexing_maps = [affine_map<(b, s, n, k) -> (b, s, k)>,
      affine_map<(b, s, n, k) -> (k, n)>, affine_map<(b, s, n, k) -> (b, s, n)>]
      ins(%x, %w : !t, tensor<6x6xf32>) outs(%x : !t) -> !t
  return %y : !t
}

// CASE rows_picked_by_a_constant_count
func.func @main(%x: !s, %columns: tensor<5xi32>, %out: tensor<5xf32>) -> tensor<5xf32> {
  %rows = arith.constant dense<[0, 1, 2, 3, 4]> : tensor<5xi64>
  %y = linalg.map ins(%rows, %columns : tensor<5xi64>, tensor<5xi32>) outs(%out : tensor<5xf32>)
      (%row: i64, %column: i32, %unused: f32) {
    %i = arith.index_cast %row : i64 to index
    %j = arith.index_cast %column : i32 to index
    %v = tensor.extract %x[%i, %j] : !s
    linalg.yield %v : f32
  }
  return %y : tensor<5xf32>
}
