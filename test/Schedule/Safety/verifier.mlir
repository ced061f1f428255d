// RUN: baton-opt %s --split-input-file --verify-diagnostics --baton-verify-schedule

// Constant control flow is followed, through calls too.
!t = tensor<4xf32>
func.func private @load() {
  %t = baton.reload "k" : !t
  return
}
func.func @from_the_second_iteration(%x: !t) {
  %c0 = arith.constant 0 : index
  affine.for %i = 0 to 3 {
    %later = arith.cmpi ne, %i, %c0 : index
    scf.if %later {
      func.call @load() : () -> ()
    }
    %t = baton.offload ["k"] %x : !t
  }
  return
}

// -----

!t = tensor<4xf32>
func.func @from_the_first_iteration(%x: !t) {
  affine.for %i = 0 to 3 {
    // expected-error @below {{a reload needs an offload of its key before it, in the same stage, but "k" has none}}
    %r = baton.reload "k" : !t
    // expected-note @below {{this offload does not come before it}}
    %t = baton.offload ["k"] %x : !t
  }
  return
}

// -----

func.func @two_types(%x: tensor<4xf32>, %maybe: i1) {
  scf.if %maybe {
    // expected-note @below {{it is offloaded here as a 'tensor<4xf32>'}}
    %t = baton.offload ["k"] %x : tensor<4xf32>
  }
  // expected-error @below {{a key has one type, but "k" is a 'tensor<2xf32>' here}}
  %r = baton.reload "k" : tensor<2xf32>
  return
}

// -----

func.func @keys(%x: tensor<4xf32>) {
  // expected-error @below {{needs one key for each tensor, but has 2 for 1}}
  %t = baton.offload ["k", "v"] %x : tensor<4xf32>
  return
}

// -----

// A decision that has been all-reduced is the same on every rank, as is a size.
func.func @agreed(%x: tensor<?xf32> {baton.shard = 0}, %mine: tensor<1xi1> {baton.shard = 0}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = baton.all_reduce max %mine : tensor<1xi1>
  %all = baton.wait %t : !baton.ticket<tensor<1xi1>>
  %any = tensor.extract %all[%c0] : tensor<1xi1>
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  scf.if %any {
    scf.for %i = %c0 to %n step %c1 {
      %sum = baton.all_reduce sum %x : tensor<?xf32>
    }
  }
  return
}

// -----

// A sharded value is followed through a message, a loop and a call.
!t = tensor<1xindex>
func.func private @sum(%x: !t) {
  // expected-error @below {{every rank of a stage must reach a collective, but this one is under control that depends on a sharded value}}
  %t = baton.all_reduce sum %x : !t
  return
}
// expected-note @below {{this differs between the ranks; all_reduce the decision first}}
func.func @first(%x: !t {baton.shard = 0}) attributes {baton.stage = 0} {
  %t = baton.send %x to next : !t
  return
}
func.func @second() attributes {baton.stage = 1} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = baton.recv from prev : !t
  %x = baton.wait %t : !baton.ticket<!t>
  %n = tensor.extract %x[%c0] : !t
  // expected-note @below {{the ranks may decide differently here}}
  scf.for %i = %c0 to %n step %c1 {
    func.call @sum(%x) : (!t) -> ()
  }
  return
}

// -----

!t = tensor<4xf32>
module attributes {baton.pacing = array<i64: 2, 1, 1, 0>} {
  func.func @yields(%x: !t) attributes {baton.stage = 0} {
    // expected-error @below {{in a chain, this send of micro-batch 1 would meet a receive of micro-batch 0, since only one end yields between its transfers}}
    %a = baton.send %x to next : !t
    baton.yield()
    %b = baton.send %x to next : !t
    return
  }
  func.func @does_not() attributes {baton.stage = 1} {
    %a = baton.recv from prev : !t
    // expected-note @below {{that receive is here}}
    %b = baton.recv from prev : !t
    return
  }
}

// -----

!t = tensor<4xf32>
module attributes {baton.pacing = array<i64: 2, 1, 1, 0>} {
  func.func @drifts(%x: !t, %maybe: i1) attributes {baton.stage = 0} {
    // expected-note @below {{how often each yields here depends on its data}}
    scf.if %maybe {
      baton.yield()
    }
    // expected-error @below {{the micro-batches of a chain may reach this transfer in any order}}
    %a = baton.send %x to next : !t
    %b = baton.recv from prev : !t
    return
  }
}

// -----

!m = memref<4xf32>
func.func private @clear(%begin: index, %end: index, %buffer: !m) {
  %zero = arith.constant 0.0 : f32
  memref.store %zero, %buffer[%begin] : !m
  return
}
func.func @overwrites(%n: index) attributes {baton.stage = 0} {
  %r = baton.recv from prev : tensor<4xf32>
  %buffer = baton.internal.message_buffer() : !m
  baton.internal.launch @clear tasks %n work %n (%buffer : !m)
  // expected-note @below {{the transfer starts here; wait for it first}}
  %t = baton.internal.send_buffer %buffer to next : !m
  // expected-error @below {{this overwrites a buffer that a transfer may still be reading}}
  baton.internal.launch @clear tasks %n work %n (%buffer : !m)
  baton.wait %t : !baton.ticket<>
  return
}

// -----

!m = memref<4xf32>
func.func private @read(%begin: index, %end: index, %buffer: !m) {
  memref.prefetch %buffer[%end], read, locality<2>, data : !m
  %element = memref.load %buffer[%begin] : !m
  return
}
func.func @reads_meanwhile(%n: index) {
  %buffer = baton.internal.message_buffer() : !m
  %t = baton.internal.offload_buffer ["k"] awaited [] %buffer : !m
  baton.internal.launch @read tasks %n work %n (%buffer : !m)
  return
}

// -----

!m = memref<4xf32>
func.func @uses_after_release(%n: index) attributes {baton.stage = 0} {
  %r = baton.recv from prev : tensor<4xf32>
  %buffer = baton.internal.message_buffer() : !m
  %t = baton.internal.send_buffer %buffer to next : !m
  // expected-note @below {{it is released here}}
  baton.internal.release %t : !baton.ticket<>
  // expected-error @below {{this uses a transfer's buffer, which may have been given to another}}
  %v = memref.load %buffer[%n] : !m
  return
}

// -----

func.func @sends_its_own_memory(%buffer: memref<4xf32>) attributes {baton.stage = 0} {
  %r = baton.recv from prev : tensor<4xf32>
  // expected-error @below {{a transfer outlives its stage's own memory, so it needs a message buffer}}
  %t = baton.internal.send_buffer %buffer to next : memref<4xf32>
  return
}
