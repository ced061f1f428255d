// Moves compute into kernels that run a range of tasks.
// RUN: baton-opt %s --split-input-file --baton-outline-kernels --canonicalize \
// RUN:   | FileCheck %s --implicit-check-not=linalg. --implicit-check-not="func.func private"

// Identical ops share a kernel, whose tasks are the rows.
// CHECK-LABEL: @shared
// CHECK: baton.internal.launch @[[EXP:.*]] tasks %c40 work %{{.*}}(%arg0, %arg1 :
// CHECK: baton.internal.launch @[[EXP]] tasks %c40 work %{{.*}}(%arg1, %arg0 :
// CHECK: baton.internal.launch @[[TANH:.*]] tasks
// CHECK: func.func private @[[EXP]](%[[BEGIN:.*]]: index, %[[END:.*]]: index,
// CHECK-SAME: attributes {baton.kernel}
// CHECK: scf.for %[[ROW:.*]] = %[[BEGIN]] to %[[END]]
// CHECK-NEXT: scf.for %[[COLUMN:.*]] = %c0 to %c64
// CHECK-NEXT: memref.load %arg2[%[[ROW]], %[[COLUMN]]]
// CHECK-NEXT: math.exp
// CHECK: func.func private @[[TANH]](
// CHECK: math.tanh
!m = memref<40x64xf32>
func.func @shared(%a: !m, %b: !m) attributes {baton.results = []} {
  linalg.exp ins(%a : !m) outs(%b : !m)
  linalg.exp ins(%b : !m) outs(%a : !m)
  linalg.tanh ins(%a : !m) outs(%b : !m)
  return
}

// -----

// A row's sum stays in a register, and may be reordered so that it vectorises.
// CHECK-LABEL: @row_sums
// CHECK: func.func private @reduce_40x64
// CHECK: scf.for %{{.*}} = %arg0 to %arg1
// CHECK: %[[SUM:.*]] = scf.for {{.*}} iter_args
// CHECK: arith.addf {{.*}} fastmath<reassoc>
// CHECK: memref.store %[[SUM]]
func.func @row_sums(%x: memref<40x64xf32>, %out: memref<40xf32>) attributes {baton.results = []} {
  linalg.reduce { arith.addf } ins(%x : memref<40x64xf32>) outs(%out : memref<40xf32>) dimensions = [1]
  return
}

// -----

// The contiguous loop is innermost, and the reduction is never split into tasks.
// CHECK-LABEL: @column_sums
// CHECK: baton.internal.launch @reduce_40x64 tasks %c64
// CHECK: func.func private @reduce_40x64
// CHECK: scf.for %{{.*}} = %c0 to %c40
// CHECK-NEXT: scf.for %{{.*}} = %arg0 to %arg1
// CHECK: arith.addf %{{[^ ]*}}, %{{[^ ]*}} : f32
func.func @column_sums(%x: memref<40x64xf32>, %out: memref<64xf32>) attributes {baton.results = []} {
  linalg.reduce { arith.addf } ins(%x : memref<40x64xf32>) outs(%out : memref<64xf32>) dimensions = [0]
  return
}

// -----

// Constants move into the kernel, and other scalars are arguments.
// CHECK-LABEL: @scalars
// CHECK: baton.internal.launch @fill_N{{.*}}(%arg0 : memref<?xf32>)
// CHECK: baton.internal.launch @fill_N{{.*}}(%arg2, %arg0 : f32, memref<?xf32>)
// CHECK: baton.internal.launch @copy_N{{.*}}(%arg0, %arg1 :
// CHECK-COUNT-3: func.func private
func.func @scalars(%a: memref<?xf32>, %b: memref<?xf32>, %value: f32) attributes {baton.results = []} {
  %one = arith.constant 1.0 : f32
  linalg.fill ins(%one : f32) outs(%a : memref<?xf32>)
  linalg.fill ins(%value : f32) outs(%a : memref<?xf32>)
  memref.copy %a, %b : memref<?xf32> to memref<?xf32>
  return
}

// -----

// Kernels that can fail stay apart, so that each names its own line.
// CHECK-LABEL: @checked
// CHECK-COUNT-2: func.func private @map_8
func.func @checked(%flags: memref<8xi1>) attributes {baton.results = []} {
  linalg.map outs(%flags : memref<8xi1>) (%flag: i1) {
    cf.assert %flag, "unset"
    linalg.yield %flag : i1
  }
  linalg.map outs(%flags : memref<8xi1>) (%flag: i1) {
    cf.assert %flag, "unset"
    linalg.yield %flag : i1
  }
  return
}

// -----

// An rhs that is not packed is copied a panel at a time, and the sums go through the stack.
// CHECK-LABEL: @gemm
// CHECK: baton.internal.launch @gemm_2x4x3x5 tasks %{{.*}} work %c480
// CHECK: func.func private @gemm_2x4x3x5
// CHECK: memref.alloca
// CHECK: memref.load %arg3
// CHECK: vector.fma
// CHECK: memref.store %{{.*}}, %arg4
func.func @gemm(%a: memref<2x4x3xf32>, %b: memref<2x3x5xf32>, %c: memref<2x4x5xf32>) attributes {baton.results = []} {
  baton.internal.gemm %a, %b into %c : memref<2x4x3xf32>, memref<2x3x5xf32>, memref<2x4x5xf32>
  return
}
