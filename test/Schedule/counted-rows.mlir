// The ranks of a stage must have the same counts for an all-to-all.
// RUN: baton-opt %s --baton-verify-schedule --verify-diagnostics

!counts = tensor<2x2xi64>
module attributes {baton.inputs = [tensor<4xf32>, tensor<4x2xi64>], baton.outputs = [],
                   baton.mesh = #baton.mesh<stages = 1, width = 2>} {
  // expected-note @+2 {{this differs between the ranks; all_gather it first}}
  func.func @stage(%x: tensor<4xf32> {baton.input = 0},
                   %own: !counts {baton.input = 1, baton.shard = 0}) attributes {baton.stage = 0} {
    %adding = baton.all_reduce sum %own : !counts
    %shared = baton.wait %adding : !baton.ticket<!counts>
    %sound = baton.internal.all_to_all %x counts %shared : tensor<4xf32>, !counts -> tensor<8xf32>
    // expected-error @below {{the ranks of a stage may disagree on these counts}}
    %unsound = baton.internal.all_to_all %x counts %own : tensor<4xf32>, !counts -> tensor<8xf32>
    return
  }
}
