// The functions marked baton.stage must form a pipeline.
// RUN: baton-opt %s --split-input-file --verify-diagnostics --baton-verify-schedule
// RUN: baton-opt %s --split-input-file --verify-diagnostics --baton-import

// expected-error @below {{stage 0 needs a body}}
func.func private @declared() attributes {baton.stage = 0}

// -----

// expected-note @below {{the other is here}}
func.func @first() attributes {baton.stage = 0} { return }
// expected-error @below {{each stage is one function, but stage 0 has two}}
func.func @second() attributes {baton.stage = 0} { return }

// -----

func.func @first() attributes {baton.stage = 0} { return }
// expected-error @below {{stages are numbered from 0 without gaps, but no function has baton.stage = 1}}
func.func @third() attributes {baton.stage = 2} { return }

// -----

// expected-error @below {{baton.mesh has 3 stages, but 2 functions are marked baton.stage}}
module attributes {baton.mesh = {stages = 3, width = 1}} {
  func.func @first() attributes {baton.stage = 0} { return }
  func.func @second() attributes {baton.stage = 1} { return }
}
