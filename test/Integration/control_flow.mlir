// RUN: %python -m compare %s

!x = tensor<?x6xf32>
!s = tensor<5x6xf32>

// CASE layers_in_a_loop
func.func @main(%x: !x, %ws: tensor<3x6x6xf32> {baton.param = "ws"}) -> !x {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%h = %x) -> !x {
    %w = tensor.extract_slice %ws[%i, 0, 0] [1, 6, 6] [1, 1, 1] : tensor<3x6x6xf32> to tensor<6x6xf32>
    %sum = linalg.matmul ins(%h, %w : !x, tensor<6x6xf32>) outs(%h : !x) -> !x
    %next = math.tanh %sum : !x
    scf.yield %next : !x
  }
  return %y : !x
}

// CASE recurrence_over_time
func.func @main(%x: tensor<5x4x6xf32>, %w: tensor<6x6xf32> {baton.param = "w"}) -> (tensor<5x4x6xf32>, !s) {
  %start = arith.constant dense<0.0> : !s
  %empty = tensor.empty() : tensor<5x4x6xf32>
  %y:2 = affine.for %t = 0 to 4 iter_args(%all = %empty, %h = %start) -> (tensor<5x4x6xf32>, !s) {
    %now = tensor.extract_slice %x[0, %t, 0] [5, 1, 6] [1, 1, 1] : tensor<5x4x6xf32> to !s
    %sum = linalg.matmul ins(%h, %w : !s, tensor<6x6xf32>) outs(%now : !s) -> !s
    %next = math.tanh %sum : !s
    %more = tensor.insert_slice %next into %all[0, %t, 0] [5, 1, 6] [1, 1, 1] : !s into tensor<5x4x6xf32>
    affine.yield %more, %next : tensor<5x4x6xf32>, !s
  }
  return %y#0, %y#1 : tensor<5x4x6xf32>, !s
}

// CASE swapped_values
func.func @main(%x: !x, %y: !x) -> (!x, !x) {
  %r:2 = affine.for %i = 0 to 3 iter_args(%a = %x, %b = %y) -> (!x, !x) {
    %sum = arith.addf %a, %b : !x
    affine.yield %sum, %a : !x, !x
  }
  return %r#0, %r#1 : !x, !x
}

// CASE while_with_a_counter
func.func @main(%x: !x, %limit: tensor<i32>) -> (!x, tensor<i32>) {
  %from = arith.constant -2 : i32
  %one = arith.constant 1 : i32
  %end = tensor.extract %limit[] : tensor<i32>
  %r:2 = scf.while (%h = %x, %i = %from) : (!x, i32) -> (i32, !x) {
    %more = arith.cmpi slt, %i, %end : i32
    %g = math.cos %h : !x
    scf.condition(%more) %i, %g : i32, !x
  } do {
  ^bb0(%i: i32, %h: !x):
    %next = arith.addf %h, %x : !x
    %j = arith.addi %i, %one : i32
    scf.yield %next, %j : !x, i32
  }
  %count = tensor.from_elements %r#0 : tensor<i32>
  return %r#1, %count : !x, tensor<i32>
}

// CASE while_on_the_data
func.func @main(%x: !s) -> !s {
  %c0 = arith.constant 0 : index
  %limit = arith.constant 100.0 : f32
  %y = scf.while (%h = %x) : (!s) -> !s {
    %first = tensor.extract %h[%c0, %c0] : !s // mixes rows
    %size = math.absf %first : f32
    %more = arith.cmpf olt, %size, %limit : f32
    scf.condition(%more) %h : !s
  } do {
  ^bb0(%h: !s):
    %twice = arith.addf %h, %h : !s
    scf.yield %twice : !s
  }
  return %y : !s
}

// CASE branches
func.func @main(%x: !x, %y: !x, %choice: tensor<i64>) -> (!x, !x, !x) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %one = arith.constant 1.0 : f32
  %wide = tensor.extract %choice[] : tensor<i64>
  %k = arith.index_cast %wide : i64 to index
  %small = arith.cmpi ult, %k, %c2 : index
  %a, %b = scf.if %small -> (!x, !x) {
    %e = math.exp %x : !x
    scf.yield %e, %y : !x, !x
  } else {
    %n = tensor.dim %x, %c0 : !x
    %ones = tensor.splat %one[%n] : !x
    scf.yield %x, %ones : !x, !x
  }
  %c = scf.index_switch %k -> !x
  case 0 {
    scf.yield %a : !x
  }
  case 3 {
    %t = math.tanh %b : !x
    scf.yield %t : !x
  }
  default {
    %t = arith.addf %a, %b : !x
    scf.yield %t : !x
  }
  return %a, %b, %c : !x, !x, !x
}

// CASE execute_region
func.func @main(%x: !x) -> !x {
  %y = scf.execute_region -> !x no_inline {
    %e = math.exp %x : !x
    scf.yield %e : !x
  }
  %z = math.sqrt %y : !x
  return %z : !x
}

// CASE forall_over_columns
func.func @main(%x: !s) -> !s {
  %y = scf.forall (%j) = (0) to (6) step (2) shared_outs(%out = %x) -> !s {
    %tile = tensor.extract_slice %out[0, %j] [5, 2] [1, 1] : !s to tensor<5x2xf32>
    %e = math.exp %tile : tensor<5x2xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %e into %out[0, %j] [5, 2] [1, 1] : tensor<5x2xf32> into !s
    }
  }
  return %y : !s
}

// CASE loop_over_rows
func.func @main(%x: !s) -> !s {
  %zeros = arith.constant dense<0.0> : tensor<6xf32>
  %y:2 = affine.for %i = 0 to 5 iter_args(%out = %x, %sum = %zeros) -> (!s, tensor<6xf32>) {
    %row = tensor.extract_slice %x[%i, 0] [1, 6] [1, 1] : !s to tensor<6xf32> // mixes rows
    %more = arith.addf %sum, %row : tensor<6xf32>
    %next = tensor.insert_slice %more into %out[%i, 0] [1, 6] [1, 1] : tensor<6xf32> into !s
    affine.yield %next, %more : !s, tensor<6xf32>
  }
  return %y#0 : !s
}

// CASE scalar_loops
func.func @main(%x: !x, %w: tensor<6xf32>) -> (!x, tensor<2xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %zero = arith.constant 0.0 : f32
  %a = scf.parallel (%i) = (%c0) to (%c6) step (%c1) init(%zero) -> f32 {
    %v = tensor.extract %w[%i] : tensor<6xf32>
    scf.reduce(%v : f32) {
    ^bb0(%l: f32, %r: f32):
      %s = arith.addf %l, %r : f32
      scf.reduce.return %s : f32
    }
  }
  %b = affine.parallel (%i, %j) = (0, 0) to (3, 2) reduce ("addf") -> f32 {
    %k = affine.apply affine_map<(i, j) -> ((i * 5 + j) mod 6)>(%i, %j)
    %v = tensor.extract %w[%k] : tensor<6xf32>
    %kept = affine.if affine_set<(i) : (i - 1 >= 0)>(%i) -> f32 {
      affine.yield %v : f32
    } else {
      affine.yield %a : f32
    }
    affine.yield %kept : f32
  }
  %both = tensor.from_elements %a, %b : tensor<2xf32>
  return %x, %both : !x, tensor<2xf32>
}

// CASE control_flow_in_a_body
func.func private @square(%v: f32) -> f32 {
  %s = arith.mulf %v, %v : f32
  return %s : f32
}
func.func @main(%x: !x) -> !x {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]} outs(%x : !x) {
  ^bb0(%own: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %sum = scf.for %k = %c0 to %j step %c1 iter_args(%before = %own) -> f32 {
      %v = tensor.extract %x[%i, %k] : !x
      %positive = arith.cmpf ogt, %v, %zero : f32
      %term = scf.if %positive -> f32 {
        %s = func.call @square(%v) : (f32) -> f32
        scf.yield %s : f32
      } else {
        scf.yield %v : f32
      }
      %after = arith.addf %before, %term : f32
      scf.yield %after : f32
    }
    linalg.yield %sum : f32
  } -> !x
  return %y : !x
}

// CASE index_arithmetic
func.func @main(%x: !x) -> !x {
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]} outs(%x : !x) {
  ^bb0(%own: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %a, %b = affine.delinearize_index %j into (2, 3) : index, index
    %k = affine.linearize_index disjoint [%b, %a] by (3, 2) : index
    %m = affine.min affine_map<(k) -> (k, 4)>(%k)
    %v = tensor.extract %x[%i, %m] : !x
    linalg.yield %v : f32
  } -> !x
  return %y : !x
}

// CASE assertion_that_holds
func.func @main(%x: !x) -> !x {
  %c0 = arith.constant 0 : index
  %c5 = arith.constant 5 : index
  %n = tensor.dim %x, %c0 : !x
  %whole = arith.cmpi eq, %n, %c5 : index
  cf.assert %whole, "a size is the whole batch's"
  %y = math.exp %x : !x
  return %y : !x
}
