// The ops and attributes that stand for kernels refuse what no kernel could run.
// RUN: baton-opt %s --split-input-file --verify-diagnostics

// expected-error@+1 {{an encoding has pairs of bf16, i8 or i16, or else groups of a multiple of 8 levels, each a byte or an eighth of a word}}
#odd = #baton.encoding<level = i4, per_word = 8, group = 12>

// -----

// expected-error@+1 {{each loop of the windows needs a positive size and a stride}}
#none = #baton.windows<rows = [0], row_strides = [1], runs = [], run_strides = [], run = 4>

// -----

!t = memref<1x8x8xf32>
func.func @no_scales(%x: !t, %w: memref<1x1x8x8xi8>) {
  // expected-error@+1 {{needs the scales that its encoding names, and a route for each row if it is routed}}
  baton.internal.gemm %x, %w into %x {encoding = #baton.encoding<level = i8, per_word = 1, group = 8>} : !t, memref<1x1x8x8xi8>, !t
  return
}

// -----

!t = memref<1x8x8xf32>
func.func @other_words(%x: !t, %w: memref<1x1x4x8xi8>) {
  // expected-error@+1 {{needs panels of its encoding's words, a depth of whole words and groups, and scales of rank 4}}
  baton.internal.gemm %x, %w into %x {encoding = #baton.encoding<level = bf16, per_word = 2>} : !t, memref<1x1x4x8xi8>, !t
  return
}

// -----

!t = memref<1x8x8xf32>
func.func @not_packed(%x: !t) {
  // expected-error@+1 {{takes an encoding or windows only with a packed rhs, which has a static width and is not transposed}}
  baton.internal.gemm %x, %x into %x {encoding = #baton.encoding<level = bf16, per_word = 2>} : !t, !t, !t
  return
}

// -----

!t = memref<1x8x8xf32>
func.func @no_epilogue(%x: !t) {
  // expected-error@+1 {{needs an epilogue from a sum, and an element of each input of rank 3, to an element of out}}
  baton.internal.gemm %x, %x with(%x : !t) into %x : !t, !t, !t
  return
}

// -----

!t = memref<8x8xf32>
func.func @same_loop(%x: !t, %n: index) {
  // expected-error@+1 {{needs one dimension of out for the queries, and a static one for the features}}
  baton.internal.tiled_attention keys %n ins(%x : !t) into %x {maps = [], query_loop = 0, feature_loop = 0, depth = 8} : !t {
    baton.internal.yield %n : index
  }
  return
}

// -----

!t = memref<8x8xf32>
func.func @no_keys(%x: !t, %n: index) {
  // expected-error@+1 {{needs queries, keys and values, and a map from its loops to each input}}
  baton.internal.tiled_attention keys %n ins(%x : !t) into %x {maps = [], query_loop = 0, feature_loop = 1, depth = 8} : !t {
    baton.internal.yield %n : index
  }
  return
}

// -----

!t = memref<8x8xf32>
#m = affine_map<(i, f, j, d) -> (i, d)>
func.func @no_score(%x: !t, %n: index) {
  // expected-error@+1 {{needs a region from a product, an element of each further input and the counters, to one or two f32}}
  baton.internal.tiled_attention keys %n ins(%x, %x, %x : !t, !t, !t) into %x {maps = [#m, #m, #m], query_loop = 0, feature_loop = 1, depth = 8} : !t {
    baton.internal.yield %n : index
  }
  return
}

// -----

func.func @no_row(%x: f32) -> f32 {
  // expected-error@+1 {{must stand in a linalg.generic of parallel loops, whose other such ops have the same row}}
  %y = baton.internal.across add %x loops 1 : f32
  return %y : f32
}
