// Where the batch is, and into how many parts it goes.
// DEFINE: %{split} = baton-opt %s --baton-split-batch
// RUN: %{split}="microbatches=2 batch=1:1" | FileCheck %s
// RUN: %{split}=microbatches=1 | FileCheck %s --check-prefix=WHOLE
// RUN: not %{split}=microbatches=0 2>&1 | FileCheck %s --check-prefix=NONE
// RUN: not %{split}=batch=1 2>&1 | FileCheck %s --check-prefix=SYNTAX -DGIVEN=1
// RUN: not %{split}=batch=0:-1 2>&1 | FileCheck %s --check-prefix=SYNTAX -DGIVEN=0:-1
// RUN: not %{split}=batch=2:0 2>&1 | FileCheck %s --check-prefix=NO-SUCH-ARG
// RUN: not %{split}=batch=1:2 2>&1 | FileCheck %s --check-prefix=DIMENSION
// RUN: not %{split}=microbatches=2 --baton-split-batch=microbatches=2 2>&1 \
// RUN:   | FileCheck %s --check-prefix=TWICE

// CHECK: baton.microbatches = #baton.microbatches<count = 2, input = 1, dim = 1>
// CHECK: (%arg0: tensor<4xf32> {baton.input = 0 : i64}, %arg1: tensor<4x3xf32> {baton.batch = #baton.batch<dim = 1, outer = 1>,

// WHOLE-NOT: batch
// WHOLE: %arg1: tensor<4x6xf32> {baton.input = 1 : i64})

// NONE: error: there must be at least one micro-batch{{$}}
// SYNTAX: error: the batch is given as INPUT:DIMENSION, such as 0:1, not '[[GIVEN]]'{{$}}
// NO-SUCH-ARG: error: the batch is in input 2, but the program has 2 inputs; choose another with --batch{{$}}
// DIMENSION: error: the batch is dimension 2 of input 1, but that input is a 'tensor<4x6xf32>'; choose another with --batch{{$}}
// TWICE: error: the batch has already been split{{$}}
func.func @main(%x: tensor<4xf32>, %y: tensor<4x6xf32>) -> (tensor<4xf32>, tensor<4x6xf32>) {
  return %x, %y : tensor<4xf32>, tensor<4x6xf32>
}
