module attributes {baton.inputs = [tensor<6x64xf32>], baton.mesh = {stages = 1 : i64, width = 1 : i64}, baton.microbatches = array<i64: 2, 0, 0>, baton.outputs = [tensor<6x64xf32>], baton.pacing = array<i64: 1, 1, 1, 0>} {
  func.func @main_stage0(%arg0: tensor<3x64xf32> {baton.batch = array<i64: 0, 1>, baton.input = 0 : i64}) -> (tensor<3x64xf32> {baton.batch = array<i64: 0, 1>, baton.output = 0 : i64}) attributes {baton.stage = 0 : i64} {
    %0 = tensor.empty() : tensor<3x64xf32>
    %1 = linalg.tanh ins(%arg0 : tensor<3x64xf32>) outs(%0 : tensor<3x64xf32>) -> tensor<3x64xf32>
    %2 = baton.offload ["input", "hidden"] %arg0, %1 {baton.batch = [array<i64: 0, 1>, array<i64: 0, 1>]} : tensor<3x64xf32>, tensor<3x64xf32>
    %3 = linalg.exp ins(%1 : tensor<3x64xf32>) outs(%0 : tensor<3x64xf32>) -> tensor<3x64xf32>
    %4 = baton.offload ["hidden"] %3 {baton.batch = [array<i64: 0, 1>]} : tensor<3x64xf32>
    %5 = linalg.square ins(%3 : tensor<3x64xf32>) outs(%0 : tensor<3x64xf32>) -> tensor<3x64xf32>
    %6 = baton.reload "hidden" : tensor<3x64xf32>
    %7 = baton.wait %6 : !baton.ticket<tensor<3x64xf32>>
    %8 = linalg.sub ins(%5, %7 : tensor<3x64xf32>, tensor<3x64xf32>) outs(%0 : tensor<3x64xf32>) -> tensor<3x64xf32>
    return %8 : tensor<3x64xf32>
  }
}

