// The conversion says which step is missing.
// RUN: baton-opt %s --split-input-file --verify-diagnostics --convert-baton-to-llvm

// expected-error @below {{convert-baton-to-llvm takes the output of baton-codegen; run that first}}
module {
  func.func @main() { return }
}

// -----

// expected-error @below {{convert-baton-to-llvm takes the output of baton-codegen; run that first}}
module attributes {baton.inputs = [], baton.outputs = []} {
  func.func @still_on_tensors() attributes {baton.stage = 0} { return }
}
