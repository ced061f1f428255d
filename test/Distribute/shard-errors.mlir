// What a user asks of the split is done, or refused.
// RUN: baton-opt %s --baton-shard="width=2 shard=w*=0" --split-input-file --verify-diagnostics
// RUN: not baton-opt %s --baton-shard="width=2 shard=w" --split-input-file 2>&1 | FileCheck %s

// CHECK: --shard takes PATTERN=DIMENSION or PATTERN=whole, such as '*.up.weight=0', not 'w'
!x = tensor<8x32xf32>
// expected-error @below {{cannot split "w", a 'tensor<8x32xf32>', along dimension 0}}
func.func @no_product(%x: !x, %w: !x {baton.param = "w"}) -> !x {
  %y = arith.addf %x, %w : !x
  return %y : !x
}

// -----

!x = tensor<8x32xf32>
// expected-error @below {{no weight's name matches the 'w*' of --shard}}
func.func @no_such_weight(%x: !x) -> !x {
  return %x : !x
}

// -----

!x = tensor<8x32xf32>
// expected-error @below {{--shard is for a plain program}}
module {
  func.func @split_by_hand(%x: !x {baton.shard = 0}) -> !x {
    return %x : !x
  }
}
