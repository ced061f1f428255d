// Messages must pair up, and no stages may wait for each other.
// RUN: baton-opt %s --split-input-file --verify-diagnostics --baton-verify-schedule

func.func @left(%x: tensor<4xf32>) attributes {baton.stage = 0} {
  %sent = baton.send %x to next : tensor<4xf32>
  // expected-error @below {{stages 0 and 1 wait for each other}}
  // expected-note @below {{stage 0 waits here for its send to stage 1}}
  baton.wait %sent : !baton.ticket<>
  %ticket = baton.recv from next : tensor<4xf32>
  return
}
func.func @right(%x: tensor<4xf32>) attributes {baton.stage = 1} {
  %sent = baton.send %x to prev : tensor<4xf32>
  // expected-note @below {{stage 1 waits here for its send to stage 0}}
  baton.wait %sent : !baton.ticket<>
  // expected-note @below {{post this receive before the wait to break the cycle}}
  %ticket = baton.recv from prev : tensor<4xf32>
  return
}

// -----

// The same exchange is fine once that note has been followed.
func.func @left(%x: tensor<4xf32>) attributes {baton.stage = 0} {
  %sent = baton.send %x to next : tensor<4xf32>
  baton.wait %sent : !baton.ticket<>
  %ticket = baton.recv from next : tensor<4xf32>
  return
}
func.func @right(%x: tensor<4xf32>) attributes {baton.stage = 1} {
  %sent = baton.send %x to prev : tensor<4xf32>
  %ticket = baton.recv from prev : tensor<4xf32>
  baton.wait %sent : !baton.ticket<>
  return
}

// -----

// A ring, seen through calls, in which nobody sends first.
func.func private @relay() {
  %ticket = baton.recv from prev : tensor<4xf32>
  // expected-error @below {{stages 0, 2 and 1 wait for each other}}
  // expected-note @below {{stage 0 waits here for its receive from stage 2}}
  // expected-note @below {{stage 2 waits here for its receive from stage 1}}
  // expected-note @below {{stage 1 waits here for its receive from stage 0}}
  %x = baton.wait %ticket : !baton.ticket<tensor<4xf32>>
  // expected-note @below {{post this send before the wait to break the cycle}}
  %sent = baton.send %x to next : tensor<4xf32>
  return
}
func.func @first() attributes {baton.stage = 0} {
  call @relay() : () -> ()
  return
}
func.func @second() attributes {baton.stage = 1} {
  call @relay() : () -> ()
  return
}
func.func @third() attributes {baton.stage = 2} {
  call @relay() : () -> ()
  return
}

// -----

func.func @alone(%x: tensor<4xf32>) attributes {baton.stage = 0} {
  %sent = baton.send %x to next : tensor<4xf32>
  // expected-error @below {{stage 0 waits for itself}}
  // expected-note @below {{stage 0 waits here for its send to stage 0}}
  baton.wait %sent : !baton.ticket<>
  // expected-note @below {{post this receive before the wait to break the cycle}}
  %ticket = baton.recv from prev : tensor<4xf32>
  return
}

// -----

func.func @first(%x: tensor<4xf32>) attributes {baton.stage = 0} {
  // expected-error @below {{the peer must be a stage from 0 to 1, but is stage 2}}
  %sent = baton.send %x to stage 2 : tensor<4xf32>
  return
}
func.func @second() attributes {baton.stage = 1} { return }

// -----

func.func @first() attributes {baton.stage = 0} { return }
func.func @second() attributes {baton.stage = 1} {
  // expected-error @below {{every send needs a receive and every receive a send, but stage 0 sends 0 to stage 1, which receives 1}}
  %ticket = baton.recv from prev : tensor<4xf32>
  return
}

// -----

func.func @first(%x: tensor<4xf32>, %ids: tensor<4xi32>) attributes {baton.stage = 0} {
  // expected-note @below {{messages from stage 0 to stage 1 match in order, and this is its send}}
  %a = baton.send %x to next : tensor<4xf32>
  %b = baton.send %ids to next : tensor<4xi32>
  return
}
func.func @second() attributes {baton.stage = 1} {
  // expected-error @below {{a receive must have the type of its send, but expects 'tensor<4xi32>' and is sent 'tensor<4xf32>'}}
  %ids = baton.recv from prev : tensor<4xi32>
  %x = baton.recv from prev : tensor<4xf32>
  return
}

// -----

// Loops and branches on constants are counted: 0, 3 and 6 against 1 and 2.
func.func @first(%x: tensor<4xf32>) attributes {baton.stage = 0} {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %three = arith.constant 3 : index
  %seven = arith.constant 7 : index
  scf.for %i = %zero to %seven step %one {
    %rest = arith.remui %i, %three : index
    %wanted = arith.cmpi eq, %rest, %zero : index
    scf.if %wanted {
      // expected-error @below {{every send needs a receive and every receive a send, but stage 0 sends 3 to stage 1, which receives 2}}
      %sent = baton.send %x to next : tensor<4xf32>
    }
  }
  return
}
func.func @second() attributes {baton.stage = 1} {
  %one = arith.constant 1 : index
  %three = arith.constant 3 : index
  %last = scf.while (%i = %one) : (index) -> index {
    %more = arith.cmpi ult, %i, %three : index
    scf.condition(%more) %i : index
  } do {
  ^bb0(%i: index):
    %ticket = baton.recv from prev : tensor<4xf32>
    %next = arith.addi %i, %one : index
    scf.yield %next : index
  }
  return
}

// -----

// A ticket is followed from one iteration to the next: the second send is the
// one that cannot complete.
func.func @first(%x: tensor<4xf32>) attributes {baton.stage = 0} {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %two = arith.constant 2 : index
  %start = baton.send %x to next : tensor<4xf32>
  %last = scf.for %i = %zero to %two step %one iter_args(%earlier = %start) -> !baton.ticket<> {
    // expected-error @below {{stages 0 and 1 wait for each other}}
    // expected-note @below {{stage 0 waits here for its send to stage 1}}
    baton.wait %earlier : !baton.ticket<>
    %sent = baton.send %x to next : tensor<4xf32>
    scf.yield %sent : !baton.ticket<>
  }
  %reply = baton.recv from next : tensor<4xf32>
  return
}
func.func @second(%x: tensor<4xf32>) attributes {baton.stage = 1} {
  %a = baton.recv from prev : tensor<4xf32>
  %reply = baton.send %x to prev : tensor<4xf32>
  // expected-note @below {{stage 1 waits here for its send to stage 0}}
  baton.wait %reply : !baton.ticket<>
  // expected-note @below {{post this receive before the wait to break the cycle}}
  %b = baton.recv from prev : tensor<4xf32>
  %c = baton.recv from prev : tensor<4xf32>
  return
}
