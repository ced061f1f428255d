// Generated code takes a call, returns a status, and reaches the runtime only
// through the call's table of services.
// RUN: baton-opt %s --split-input-file --convert-baton-to-llvm -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=@malloc --implicit-check-not=@abort \
// RUN:   --implicit-check-not=llvm.mlir.global --implicit-check-not=unrealized < %t.mlir
// RUN: mlir-translate %t.mlir --split-input-file --mlir-to-llvmir -o %t.ll

// A service that fails ends the function. `prev` wraps around.
// CHECK: llvm.func @baton_stage_0(%[[CALL:.*]]: !llvm.ptr) -> i32
// CHECK: %[[BUFFER:.*]] = llvm.call %{{[0-9]+}}(%[[CALL]], %{{.*}}) : !llvm.ptr, (!llvm.ptr, i64) -> !llvm.ptr
// CHECK: %[[OK:.*]] = llvm.icmp "ne" %[[BUFFER]]
// CHECK-NEXT: llvm.cond_br %[[OK]], ^{{.*}}, ^[[FAILED:.*]]
// CHECK-NEXT: ^[[FAILED]]:
// CHECK-NEXT: %[[STATUS:.*]] = llvm.mlir.constant(-1 : i32)
// CHECK-NEXT: llvm.return %[[STATUS]]
// CHECK: %[[PEER:.*]] = llvm.mlir.constant(2 : i64)
// CHECK: %[[TICKET:.*]] = llvm.call %{{[0-9]+}}(%[[CALL]], %[[PEER]], {{.*}} -> i64
// CHECK: llvm.icmp "sge" %[[TICKET]]
// CHECK: llvm.call %{{[0-9]+}}(%[[CALL]], %[[TICKET]], {{.*}} -> !llvm.ptr
// CHECK: %[[DONE:.*]] = llvm.mlir.constant(0 : i32)
// CHECK-NEXT: llvm.return %[[DONE]]

// A prefetched receive has a function of its own, and is ticket 0 in the stage.
// CHECK: llvm.func @baton_stage_2_prefetch(%{{.*}}: !llvm.ptr) -> i32
// CHECK: llvm.call {{.*}} (!llvm.ptr, i64, i64, i64, !llvm.ptr, i64) -> i64
// CHECK: llvm.func @baton_stage_2(
// CHECK-NOT: llvm.call
// CHECK: %[[FIRST:.*]] = llvm.mlir.constant(0 : i64)
// CHECK-NOT: llvm.call
// CHECK: llvm.call %{{[0-9]+}}(%arg0, %[[FIRST]], {{.*}} -> !llvm.ptr
module attributes {baton.inputs = [], baton.outputs = []} {
  func.func @malloc() attributes {baton.stage = 0, baton.results = []} {
    %message = baton.internal.message_buffer() : memref<8xf32>
    %sent = baton.internal.send_buffer %message to prev : memref<8xf32>
    baton.wait %sent : !baton.ticket<>
    return
  }
  func.func @idle() attributes {baton.stage = 1, baton.results = []} { return }
  func.func @sink() attributes {baton.stage = 2, baton.results = []} {
    %ticket = baton.recv from next prefetch : tensor<8xf32>
    %x = baton.internal.wait_buffer %ticket : !baton.ticket<tensor<8xf32>> -> memref<8xf32>
    return
  }
}

// -----

// A failed check returns its site plus one. Booleans are bytes in memory.
// CHECK: llvm.func @baton_stage_0
// CHECK: %[[BYTE:.*]] = llvm.load %{{.*}} -> i8
// CHECK: %[[FLAG:.*]] = llvm.icmp "ne" %[[BYTE]]
// CHECK: llvm.cond_br %[[FLAG]]
// CHECK: %[[SITE:.*]] = llvm.mlir.constant(1 : i32)
// CHECK-NEXT: llvm.return %[[SITE]]
// CHECK: %[[WIDE:.*]] = llvm.zext %[[FLAG]] : i1 to i8
// CHECK-NEXT: llvm.store %[[WIDE]]
module attributes {baton.inputs = [], baton.outputs = []} {
  func.func @check(%from: memref<i1>, %to: memref<i1>) attributes {baton.stage = 0, baton.results = []} {
    %flag = memref.load %from[] : memref<i1>
    cf.assert %flag, "unset"
    memref.store %flag, %to[] : memref<i1>
    return
  }
}

// -----

// A kernel unpacks its words, and its body knows that buffers do not overlap.
// CHECK: llvm.func @log1p(f64) -> f64
// CHECK: llvm.func @baton_stage_0
// CHECK: %[[KERNEL:.*]] = llvm.mlir.addressof @kernel
// CHECK: llvm.call %{{[0-9]+}}(%arg0, %[[KERNEL]],
// CHECK: llvm.func internal @kernel(%arg0: !llvm.ptr, %arg1: i64, %arg2: i64) -> i32
// CHECK: llvm.call @kernel.body(%arg1, %arg2,
// CHECK: llvm.func internal @kernel.body({{.*}}!llvm.ptr {llvm.noalias}{{.*}}always_inline
// CHECK: llvm.call @log1p
module attributes {baton.inputs = [], baton.outputs = []} {
  func.func @launch() attributes {baton.stage = 0, baton.results = []} {
    %offset, %rows = baton.internal.microbatch
    %buffer = memref.alloc(%rows) : memref<?xf64>
    baton.internal.launch @kernel tasks %rows work %rows(%buffer : memref<?xf64>)
    memref.dealloc %buffer : memref<?xf64>
    return
  }
  func.func private @kernel(%begin: index, %end: index, %buffer: memref<?xf64>) attributes {baton.kernel} {
    %x = memref.load %buffer[%begin] : memref<?xf64>
    %y = math.log1p %x : f64
    memref.store %y, %buffer[%begin] : memref<?xf64>
    return
  }
}
