// The passes that cut a program into stages and micro-batches.

#ifndef BATON_DISTRIBUTE_PASSES_TD
#define BATON_DISTRIBUTE_PASSES_TD

include "baton/Analysis/PassOptions.td"

def ShardPass : Pass<"baton-shard", "ModuleOp"> {
  let summary = "Splits the weights, and the work on them, over the ranks of a stage";
  let description = [{
    Takes the products with weights from the last to the first. It splits the loop
    of each that costs least, and with it all the ops before that serve only that
    product. A table is split by rows, and routed rows by their matrices. A weight
    that `shard` names, or that has a `baton.shard` and its whole type, is split along
    that dimension, and the rest follows. A program that has a collective, stages,
    or a `baton.shard` on an input or a result is left alone.

    ```mlir
    !x = tensor<64x32xf32>
    !h = tensor<64x128xf32>
    func.func @main(%x: !x, %up: tensor<32x128xf32> {baton.param = "up"},
                    %down: tensor<128x32xf32> {baton.param = "down"}) -> !x {
      %h0 = arith.constant dense<0.0> : !h
      %y0 = arith.constant dense<0.0> : !x
      %h = linalg.matmul ins(%x, %up : !x, tensor<32x128xf32>) outs(%h0 : !h) -> !h
      %y = linalg.matmul ins(%h, %down : !h, tensor<128x32xf32>) outs(%y0 : !x) -> !x
      return %y : !x
    }
    ```

    `baton-opt --baton-shard=width=2` gives:

    ```mlir
    %h = linalg.matmul ins(... : tensor<64x32xf32>, tensor<32x64xf32>) ...
    ...
    %part = linalg.matmul ins(%h, ... : tensor<64x64xf32>, tensor<64x32xf32>) ...
    %ticket = baton.all_reduce sum %part : tensor<64x32xf32>
    %y = baton.wait %ticket : !baton.ticket<tensor<64x32xf32>>
    return %y : tensor<64x32xf32>
    ```
  }];
  let options = [
    WidthOption,
    Option<"linkCost", "link-cost", "double", "8",
           "The flops that a rank does while its link carries one byte">,
    ListOption<"shard", "shard", "std::string",
               "PATTERN=DIMENSION or PATTERN=whole, for the weights whose names match">,
    Option<"localShards", "local-shards", "bool", "false",
           "A weight with a baton.shard has one rank's type, so leave its program alone">
  ];
}

def SplitRowsPass : Pass<"baton-split-rows", "ModuleOp"> {
  let summary = "Lets each rank do the work after a sum for only some rows";
  let description = [{
    In stages that `baton-shard` has split, an all-reduce becomes a reduce-scatter,
    and an all-gather follows the work that all ranks did alike. Routed rows go to
    their matrices, and back, by all-to-alls with counts that depend on the data.
    Nothing changes unless the cost model finds that it pays.

    ```mlir
    !x = tensor<64x32xf32>
    func.func @main(%x: !x, %w: tensor<32x32xf32> {baton.param = "w", baton.shard = 0}) -> !x {
      %zero = arith.constant dense<0.0> : !x
      %sum = linalg.matmul ins(%x, %w : !x, tensor<32x32xf32>) outs(%zero : !x) -> !x
      %y = math.tanh %sum : !x
      return %y : !x
    }
    ```

    `baton-opt --baton-shard=width=2 --baton-partition --baton-split-rows=always` gives:

    ```mlir
    %ticket = baton.reduce_scatter sum ... dim 0 : tensor<64x32xf32> -> tensor<32x32xf32>
    ...
    %own = linalg.generic ... math.tanh ...
    %gathering = baton.all_gather %own dim 0 : tensor<32x32xf32> -> tensor<64x32xf32>
    ```
  }];
  let options = [
    Option<"linkCost", "link-cost", "double", "8",
           "The flops that a rank does while its link carries one byte">,
    Option<"chained", "chained", "bool", "false",
           "Whether micro-batches will take turns, which hides an all-reduce">,
    Option<"always", "always", "bool", "false", "Whatever it costs">
  ];
}

def PartitionPass : Pass<"baton-partition", "ModuleOp"> {
  let summary = "Cuts the entry into one function per stage";
  let description = [{
    Cuts at `baton.cut` and, where more stages are asked for, where the costliest
    stage comes out cheapest. A value that skips stages is passed along by
    each. Inputs and whatever is computed from weights alone are not sent:
    each stage that needs them has its own. Hand-written stages are only
    checked.

    ```mlir
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %a = math.exp %x : tensor<4xf32>
      %b = baton.cut %a : tensor<4xf32>
      %y = math.tanh %b : tensor<4xf32>
      return %y : tensor<4xf32>
    }
    ```

    `baton-opt --baton-partition` gives:

    ```mlir
    func.func @main_stage0(...) attributes {baton.stage = 0 : i64} {
      ...
      %a = linalg.generic ... math.exp ...
      %sent = baton.send %a to next : tensor<4xf32>
      return
    }
    func.func @main_stage1() ... attributes {baton.stage = 1 : i64} {
      %ticket = baton.recv from prev : tensor<4xf32>
      ...
      %b = baton.wait %ticket : !baton.ticket<tensor<4xf32>>
      %y = linalg.generic ... ins(%b : tensor<4xf32>) ... math.tanh ...
      return %y : tensor<4xf32>
    }
    ```
  }];
  let options = [
    Option<"stages", "stages", "unsigned", "0",
           "The number of stages; 0 for the program's own">,
    WidthOption,
    Option<"linkCost", "link-cost", "double", "8",
           "The flops that a rank does while its link carries one byte">,
    Option<"microbatches", "microbatches", "unsigned", "8",
           "How many micro-batches the cuts are chosen for">
  ];
}

def SplitBatchPass : Pass<"baton-split-batch", "ModuleOp"> {
  let summary = "Makes each stage work on one micro-batch";
  let description = [{
    The runtime then calls the stage once per micro-batch, on slices of the
    arguments and results marked `baton.batch`. The rows are static if the batch
    is static and divides evenly, else `?`. An op that mixes rows is an error.

    ```mlir
    func.func @main(%x: tensor<8x3xf32>) -> tensor<8x3xf32> {
      %y = math.exp %x : tensor<8x3xf32>
      return %y : tensor<8x3xf32>
    }
    ```

    `baton-opt --baton-split-batch=microbatches=4` gives:

    ```mlir
    func.func @main_stage0(
        %x: tensor<2x3xf32> {baton.batch = #baton.batch<dim = 0, outer = 1>, ...}) ... {
      ...
      return %y : tensor<2x3xf32>
    }
    ```
  }];
  let options = [
    Option<"microbatches", "microbatches", "unsigned", "1",
           "The number of micro-batches">,
    Option<"batch", "batch", "std::string", "\"0:0\"",
           "Where the batch is, as INPUT:DIMENSION">
  ];
}

def SpecializePass : Pass<"baton-specialize", "ModuleOp"> {
  let summary = "Fixes a `?` batch at the runtime shape";
  let description = [{
    Sizes that follow from the batch become constants, and types static where
    the micro-batches are all alike. It does nothing without a shape, which
    `baton-opt --baton-shape=N` sets.

    ```mlir
    func.func @main(%x: tensor<?x3xf32>) -> tensor<?x3xf32> {
      %y = math.exp %x : tensor<?x3xf32>
      return %y : tensor<?x3xf32>
    }
    ```

    `baton-opt --baton-partition --baton-specialize --baton-shape=8` gives:

    ```mlir
    func.func @main_stage0(%x: tensor<8x3xf32> ...) ... {
      ...
      return %y : tensor<8x3xf32>
    }
    ```
  }];
  let options = [
    Option<"batch", "batch", "std::string", "\"0:0\"",
           "Where the batch is, as INPUT:DIMENSION">
  ];
  let dependentDialects = ["BatonDialect"];
}

#endif // BATON_DISTRIBUTE_PASSES_TD
