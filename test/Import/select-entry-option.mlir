// The option names the entry, whatever else there is.
// RUN: split-file %s %t
// RUN: baton-opt %t/found.mlir --baton-select-entry=entry=encode | FileCheck %s
// RUN: baton-opt %t/found.mlir --baton-import=entry=encode | FileCheck %s
// RUN: baton-opt %t/refused.mlir --split-input-file --verify-diagnostics \
// RUN:   --baton-select-entry=entry=encode

// CHECK-NOT: @main
// CHECK: func.func @encode() attributes {baton.entry}

//--- found.mlir
func.func @main() { return }
func.func private @encode() { return }

//--- refused.mlir
// expected-error @below {{there is no function @encode; pass --entry with one of: main, decode}}
module {
  func.func @main() { return }
  func.func @decode() { return }
  func.func private @encode()
}

// -----

// expected-error @below {{a program with hand-written stages runs all of them; remove --entry}}
func.func @encode() attributes {baton.stage = 0} { return }
