// Where transfers depend on data, the check says that it cannot decide.
// RUN: baton-opt %s --split-input-file --verify-diagnostics --baton-verify-schedule
// RUN: baton-opt %s --split-input-file --baton-verify-schedule=warn=false 2>&1 \
// RUN:   | FileCheck %s --implicit-check-not=warning:

// CHECK: func.func @no_transfers

func.func @branch(%x: tensor<4xf32>, %wanted: i1) attributes {baton.stage = 0} {
  // expected-warning @below {{cannot tell at compile time which transfers this makes, so a deadlock would show only as a timeout}}
  scf.if %wanted {
    %sent = baton.send %x to next : tensor<4xf32>
    %ticket = baton.recv from prev : tensor<4xf32>
  }
  return
}

// -----

func.func @choice(%x: tensor<4xf32>, %wanted: i1) attributes {baton.stage = 0} {
  %a = baton.send %x to next : tensor<4xf32>
  %b = baton.send %x to next : tensor<4xf32>
  %sent = arith.select %wanted, %a, %b : !baton.ticket<>
  // expected-warning @below {{cannot tell at compile time which transfers this makes, so a deadlock would show only as a timeout}}
  baton.wait %sent : !baton.ticket<>
  return
}

// -----

// Control flow without transfers need not be understood.
func.func @no_transfers(%wanted: i1, %n: index) -> index attributes {baton.stage = 0} {
  %zero = arith.constant 0 : index
  %size = scf.if %wanted -> index {
    scf.yield %n : index
  } else {
    scf.yield %zero : index
  }
  return %size : index
}
