module attributes {baton.inputs = [tensor<8x16xf32>], baton.mesh = {stages = 2 : i64, width = 1 : i64}, baton.microbatches = array<i64: 4, 0, 0>, baton.outputs = [tensor<8x16xf32>], baton.pacing = array<i64: 2, 2, 1, 0>} {
  func.func @home(%arg0: tensor<2x16xf32> {baton.batch = array<i64: 0, 1>, baton.input = 0 : i64}) -> (tensor<2x16xf32> {baton.batch = array<i64: 0, 1>, baton.output = 0 : i64}) attributes {baton.stage = 0 : i64} {
    %0 = tensor.empty() : tensor<2x16xf32>
    %1 = linalg.tanh ins(%arg0 : tensor<2x16xf32>) outs(%0 : tensor<2x16xf32>) -> tensor<2x16xf32>
    %2 = baton.send %1 to next : tensor<2x16xf32>
    %3 = baton.recv from next : tensor<2x16xf32>
    baton.yield()
    %4 = baton.wait %3 : !baton.ticket<tensor<2x16xf32>>
    %5 = linalg.mul ins(%4, %arg0 : tensor<2x16xf32>, tensor<2x16xf32>) outs(%0 : tensor<2x16xf32>) -> tensor<2x16xf32>
    return %5 : tensor<2x16xf32>
  }
  func.func @away() attributes {baton.stage = 1 : i64} {
    %0 = baton.recv from prev : tensor<2x16xf32>
    %1 = tensor.empty() : tensor<2x16xf32>
    %2 = baton.wait %0 : !baton.ticket<tensor<2x16xf32>>
    %3 = linalg.exp ins(%2 : tensor<2x16xf32>) outs(%1 : tensor<2x16xf32>) -> tensor<2x16xf32>
    %4 = baton.send %3 to prev : tensor<2x16xf32>
    return
  }
}

