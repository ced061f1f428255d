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
  }];
  let options = [
    Option<"warn", "warn", "bool", "true", "Warn if the check is undecided">
  ];
  let dependentDialects = ["BatonDialect"];
}

#endif // BATON_SCHEDULE_PASSES_TD
