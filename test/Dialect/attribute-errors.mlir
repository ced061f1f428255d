// What the dialect refuses in its attributes on other dialects' ops.
// RUN: baton-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{baton.mesh must be {stages = S, width = W} with both from 1 to 4096, but is 2 : i64}}
module attributes {baton.mesh = 2} {}

// -----

// expected-error @below {{baton.mesh must be {stages = S, width = W} with both from 1 to 4096, but is {stages = 2 : i64}}}
module attributes {baton.mesh = {stages = 2}} {}

// -----

// expected-error @below {{baton.mesh must be {stages = S, width = W} with both from 1 to 4096, but is {stages = 0 : i64, width = 1 : i64}}}
module attributes {baton.mesh = {stages = 0, width = 1}} {}

// -----

// expected-error @below {{baton.mesh must be {stages = S, width = W} with both from 1 to 4096, but is {stages = 1 : i64, width = 4097 : i64}}}
module attributes {baton.mesh = {stages = 1, width = 4097}} {}

// -----

// expected-error @below {{baton.inputs must be an array of tensor types, but is [f32]}}
module attributes {baton.inputs = [f32]} {}

// -----

// expected-error @below {{baton.outputs must be an array of tensor types, but is tensor<2xf32>}}
module attributes {baton.outputs = tensor<2xf32>} {}

// -----

// expected-error @below {{baton.equal_sizes must be rows of four indices, but is [array<i64: 1, 0>]}}
module attributes {baton.equal_sizes = [array<i64: 1, 0>]} {}

// -----

// expected-error @below {{baton.microbatches must be a count, an input and a dimension, but is array<i64: 2, -1, 0>}}
module attributes {baton.microbatches = array<i64: 2, -1, 0>} {}

// -----

// expected-error @below {{baton.manifest must be a string, but is unit}}
module attributes {baton.manifest} {}

// -----

// expected-error @below {{baton.stage is not an attribute of modules}}
module attributes {baton.stage = 0} {}

// -----

// expected-error @below {{baton.stage must be an integer from 0 to 4095, but is -1 : i64}}
func.func private @f() attributes {baton.stage = -1}

// -----

// expected-error @below {{baton.stage must be an integer from 0 to 4095, but is 18446744073709551616 : i128}}
func.func private @f() attributes {baton.stage = 18446744073709551616 : i128}

// -----

// expected-error @below {{baton.stage must be an integer from 0 to 4095, but is "0"}}
func.func private @f() attributes {baton.stage = "0"}

// -----

// expected-error @below {{baton.rowwise must be written without a value, but is false}}
func.func private @f() attributes {baton.rowwise = false}

// -----

// expected-error @below {{baton.results must be an array of #baton.result, but is [f32]}}
func.func private @f() attributes {baton.results = [f32]}

// -----

// expected-error @below {{baton.stag is not an attribute of 'func.func'}}
func.func private @f() attributes {baton.stag = 0}

// -----

func.func @f() {
  // expected-error @below {{baton.stage is not an attribute of 'arith.constant'}}
  %zero = arith.constant {baton.stage = 0} 0 : index
  return
}

// -----

// expected-error @below {{baton.param must be the weight's name as a string, but is unit}}
func.func private @f(tensor<2xf32> {baton.param})

// -----

// expected-error @below {{baton.input must be an index, but is -1 : i64}}
func.func private @f(tensor<2xf32> {baton.input = -1})

// -----

// expected-error @below {{baton.batch must be a dimension and a factor, but is 0 : i64}}
func.func private @f(tensor<2xf32> {baton.batch = 0})

// -----

// expected-error @below {{baton.prepared must be a function, but is "f"}}
func.func private @f(tensor<2xf32> {baton.prepared = "f"})

// -----

// expected-error @below {{baton.weight is not an attribute of arguments}}
func.func private @f(tensor<2xf32> {baton.weight = "w"})

// -----

// expected-error @below {{baton.output must be an index, but is unit}}
func.func private @f() -> (tensor<2xf32> {baton.output})

// -----

// expected-error @below {{baton.batch must be a dimension and a factor, but is array<i64: 0>}}
func.func private @f() -> (tensor<2xf32> {baton.batch = array<i64: 0>})

// -----

// expected-error @below {{baton.param is not an attribute of results}}
func.func private @f() -> (tensor<2xf32> {baton.param = "w"})

// -----

// expected-error @below {{failed to verify 'stages': from 1 to 4096}}
module attributes {baton.mesh = #baton.mesh<stages = 0, width = 1>} {}

// -----

// expected-error @below {{failed to verify 'chain': from 1 to 1024}}
module attributes {baton.pacing = #baton.pacing<chain = 0, prefetch = 0, overlaps = true, member_streams = false>} {}

// -----

// expected-error @below {{baton.pacing must be a chain length, a depth and two flags, but is array<i64: 0, 1, 1, 0>}}
module attributes {baton.pacing = array<i64: 0, 1, 1, 0>} {}

// -----

// expected-error @below {{baton.microbatches must be a count, an input and a dimension, but is #baton.microbatches<count = 2, input = 0, dim = 1>}}
module attributes {baton.inputs = [tensor<2xf32>], baton.microbatches = #baton.microbatches<count = 2, input = 0, dim = 1>} {}

// -----

// expected-error @below {{baton.batch must be a dimension and a factor, but is #baton.batch<dim = 1, outer = 1>}}
func.func private @f(tensor<2xf32> {baton.batch = #baton.batch<dim = 1, outer = 1>})

// -----

// expected-error @below {{baton.rows must be a #baton.rows, but is #baton.streamed<group = 0, offset = 0>}}
func.func private @f(tensor<2xf32> {baton.rows = #baton.streamed<group = 0, offset = 0>})

// -----

// expected-error @below {{baton.streamed must be a #baton.streamed, but is array<i64: -1, 0>}}
func.func private @f(tensor<2xf32> {baton.streamed = array<i64: -1, 0>})

// -----

// expected-error @below {{a 'tensor<2xf32>' has no dimension 1}}
func.func private @f() attributes {baton.results = [#baton.result<tensor = tensor<2xf32>, shard = 1>]}

// -----

// expected-error @below {{outputs are numbered from 0, but this is -1}}
func.func private @f() attributes {baton.results = [#baton.result<tensor = tensor<2xf32>, output = -1>]}

// -----

// expected-error @below {{baton.workload must be a #baton.workload, but is unit}}
module attributes {baton.workload} {}

// -----

// expected-error @below {{the workload has 0 transfers, but names transfer 0}}
module attributes {baton.workload = #baton.workload<transfers = 0, width = 1, assumed_size = 1, on_gpu = false :
  <yields = false, fetch_bytes = 0, weight_bytes = 0, working_bytes = 0, fixed_bytes = 0 : <wait>>>} {}
