// The passes that order and overlap transfers, and prove that they are safe.

#ifndef BATON_SCHEDULE_PASSES_TD
#define BATON_SCHEDULE_PASSES_TD

include "baton/Analysis/PassOptions.td"

def SchedulePass : Pass<"baton-schedule", "ModuleOp"> {
  let summary = "Orders transfers globally, and hides them behind compute";
  let description = [{
    A stage whose transfers are not under control flow issues them in the
    schedule graph's global order. Transfers start early and are waited for
    late. If a stage's receives all come first and a global order still exists,
    they are marked `prefetch` and posted for later micro-batches. A send that
    is not waited on completes behind the next micro-batch.

    Only the active schedule's yields stay. A program without any gets one
    before each wait for a large collective or reply. Yields are then added
    until both ends of every edge issue a wave's messages in one order; where
    there is none, micro-batches run one at a time, with a warning.

    ```mlir
    !t = tensor<4xf32>
    func.func @first(%x: !t) -> !t attributes {baton.stage = 0} {
      %y = math.exp %x : !t
      %sent = baton.send %x to next : !t
      return %y : !t
    }
    func.func @second() -> !t attributes {baton.stage = 1} {
      %ticket = baton.recv from prev : !t
      %x = baton.wait %ticket : !baton.ticket<!t>
      return %x : !t
    }
    ```

    `baton-opt --baton-schedule` gives:

    ```mlir
    func.func @first(%x: tensor<4xf32> ...) ... {
      %sent = baton.send %x to next : tensor<4xf32>
      ...
      %y = linalg.generic ... math.exp ...
      return %y : tensor<4xf32>
    }
    ```
  }];
  let options = [
    Option<"chain", "chain", "unsigned", "2",
           "How many micro-batches take turns at yields">,
    Option<"schedule", "schedule", "std::string", "\"default\"",
           "The active yield schedule">,
    Option<"prefetch", "prefetch", "int", "-1",
           "For how many micro-batches receives are posted ahead; -1 for a wave">,
    Option<"overlap", "overlap", "bool", "true",
           "If false, wait for each transfer as early as cannot deadlock">,
    Option<"memberStreams", "member-streams", "bool", "false",
           "On a GPU, give each member of a chain its own stream">
  ];
}

def VerifySchedulePass : Pass<"baton-verify-schedule", "ModuleOp"> {
  let summary = "Checks that messages pair up and cannot deadlock";
  let description = [{
    Sees through calls, chains, and loops and branches on constants. It warns
    where transfers depend on anything else. A collective under control that
    depends on a sharded value is an error, as are a reload with no offload
    before it and, once there are buffers, a write to one that a transfer still
    needs.

    ```mlir
    func.func @first(%x: tensor<4xf32>) attributes {baton.stage = 0} {
      %sent = baton.send %x to next : tensor<4xf32>
      return
    }
    func.func @second() attributes {baton.stage = 1} {
      return
    }
    ```

    `baton-opt --baton-verify-schedule` gives:

    ```
    error: every send needs a receive and every receive a send, but stage 0 sends 1
    to stage 1, which receives 0
    ```
  }];
  let options = [
    Option<"warn", "warn", "bool", "true", "Warn if the check is undecided">
  ];
  let dependentDialects = ["BatonDialect"];
}

def OutlineSegmentsPass : Pass<"baton-outline-segments", "ModuleOp"> {
  let summary = "Hands each stretch of compute back as a plain function";
  let description = [{
    A *segment* is the compute between two of Baton's ops. Each becomes a
    private function that is marked `baton.segment`, for another compiler to
    compile. The stage keeps the transfers, the weights, the state, the control
    flow around those, and the arithmetic on sizes. A program that has not been
    scheduled is scheduled first, and the schedule is verified.

    ```mlir
    !t = tensor<4xf32>
    func.func @main(%x: !t) -> !t {
      %y = "acme.blur"(%x) : (!t) -> !t
      %cut = baton.cut %y : !t
      %z = "acme.sharpen"(%cut) : (!t) -> !t
      return %z : !t
    }
    ```

    `baton-opt --allow-unregistered-dialect --baton-outline-segments` gives:

    ```mlir
    %y = call @stage0_segment0(%x) : (tensor<4xf32>) -> tensor<4xf32>
    %sent = baton.send %y to next : tensor<4xf32>
    ...
    func.func private @stage0_segment0(%in: tensor<4xf32>) -> tensor<4xf32> attributes {..., baton.segment} {
      %out = "acme.blur"(%in) : (tensor<4xf32>) -> tensor<4xf32>
      return %out : tensor<4xf32>
    }
    ```
  }];
  let options = [
    Option<"onlyForeign", "only-foreign", "bool", "false",
           "Leave to Baton the ops that it can compile">,
    Option<"returnTemporaries", "return-temporaries", "bool", "false",
           "Return every tensor that a segment's ops make, so that Baton plans its memory">
  ];
}

#endif // BATON_SCHEDULE_PASSES_TD
