// Each attribute parses, prints and survives bytecode.
// RUN: baton-opt %s | FileCheck %s
// RUN: baton-opt %s --emit-bytecode -o %t
// RUN: baton-opt %t | FileCheck %s

// CHECK: baton.equal_sizes = [#baton.equal_size<input = 0, dim = 1, other_input = 0, other_dim = 0>]
// CHECK-SAME: baton.mesh = #baton.mesh<stages = 2, width = 4>
// CHECK-SAME: baton.microbatches = #baton.microbatches<count = 3, input = 0, dim = 1>
// CHECK-SAME: baton.pacing = #baton.pacing<chain = 2, prefetch = 0, overlaps = true, member_streams = false>
// CHECK-SAME: #baton.workload<transfers = 1, width = 4, assumed_size = 32, on_gpu = false :
// CHECK-SAME: fixed_bytes = 4 : <compute, launches = 2>, <send, bytes = 8>, <yield>>, <yields = false,
// CHECK: baton.batch = #baton.batch<dim = 1, outer = 2>
// CHECK-SAME: baton.rows = #baton.rows<first = 2, total = 8>
// CHECK-SAME: baton.streamed = #baton.streamed<group = 1, offset = 64>
// CHECK-SAME: #baton.result<tensor = tensor<4xf32>, output = 0, batch = <dim = 0, outer = 1>>
module attributes {
  baton.equal_sizes = [#baton.equal_size<input = 0, dim = 1, other_input = 0, other_dim = 0>],
  baton.inputs = [tensor<?x?xf32>],
  baton.mesh = #baton.mesh<width = 4, stages = 2>,
  baton.microbatches = #baton.microbatches<count = 3, input = 0, dim = 1>,
  baton.pacing = #baton.pacing<chain = 2, prefetch = 0, overlaps = true, member_streams = false>,
  baton.workload = #baton.workload<transfers = 1, width = 4, assumed_size = 32, on_gpu = false :
    <yields = true, fetch_bytes = 1, weight_bytes = 2, working_bytes = 3, fixed_bytes = 4 :
      <compute, launches = 2>, <send, bytes = 8>, <yield>>,
    <yields = false, fetch_bytes = 0, weight_bytes = 0, working_bytes = 0, fixed_bytes = 0>>
} {
  func.func private @f(tensor<?x?xf32> {baton.batch = #baton.batch<dim = 1, outer = 2>},
                       tensor<2xf32> {baton.rows = #baton.rows<first = 2, total = 8>,
                                      baton.streamed = #baton.streamed<group = 1, offset = 64>})
    attributes {baton.results = [
      #baton.result<tensor = tensor<4xf32>, output = 0, batch = <dim = 0, outer = 1>>]}
}
