func.func @main(%x: tensor<4x32xf32>, %w0: tensor<32x32xf32> {baton.param = "w0"}, %w1: tensor<32x32xf32> {baton.param = "w1"}, %w2: tensor<32x32xf32> {baton.param = "w2"}, %w3: tensor<32x32xf32> {baton.param = "w3"}) -> tensor<4x32xf32> {
  %h0_c0 = arith.constant 0 : index
  %h0_zero = arith.constant 0.0 : f32
  %h0_rows = tensor.dim %x, %h0_c0 : tensor<4x32xf32>
  %h0_empty = tensor.empty() : tensor<4x32xf32>
  %h0_init = linalg.fill ins(%h0_zero : f32) outs(%h0_empty : tensor<4x32xf32>) -> tensor<4x32xf32>
  %h0_sum = linalg.matmul ins(%x, %w0 : tensor<4x32xf32>, tensor<32x32xf32>)
                              outs(%h0_init : tensor<4x32xf32>) -> tensor<4x32xf32>
  %h0 = math.tanh %h0_sum : tensor<4x32xf32>
  %h1_c0 = arith.constant 0 : index
  %h1_zero = arith.constant 0.0 : f32
  %h1_rows = tensor.dim %h0, %h1_c0 : tensor<4x32xf32>
  %h1_empty = tensor.empty() : tensor<4x32xf32>
  %h1_init = linalg.fill ins(%h1_zero : f32) outs(%h1_empty : tensor<4x32xf32>) -> tensor<4x32xf32>
  %h1_sum = linalg.matmul ins(%h0, %w1 : tensor<4x32xf32>, tensor<32x32xf32>)
                              outs(%h1_init : tensor<4x32xf32>) -> tensor<4x32xf32>
  %h1 = math.tanh %h1_sum : tensor<4x32xf32>
  %h2_c0 = arith.constant 0 : index
  %h2_zero = arith.constant 0.0 : f32
  %h2_rows = tensor.dim %h1, %h2_c0 : tensor<4x32xf32>
  %h2_empty = tensor.empty() : tensor<4x32xf32>
  %h2_init = linalg.fill ins(%h2_zero : f32) outs(%h2_empty : tensor<4x32xf32>) -> tensor<4x32xf32>
  %h2_sum = linalg.matmul ins(%h1, %w2 : tensor<4x32xf32>, tensor<32x32xf32>)
                              outs(%h2_init : tensor<4x32xf32>) -> tensor<4x32xf32>
  %h2 = math.tanh %h2_sum : tensor<4x32xf32>
  %h3_c0 = arith.constant 0 : index
  %h3_zero = arith.constant 0.0 : f32
  %h3_rows = tensor.dim %h2, %h3_c0 : tensor<4x32xf32>
  %h3_empty = tensor.empty() : tensor<4x32xf32>
  %h3_init = linalg.fill ins(%h3_zero : f32) outs(%h3_empty : tensor<4x32xf32>) -> tensor<4x32xf32>
  %h3_sum = linalg.matmul ins(%h2, %w3 : tensor<4x32xf32>, tensor<32x32xf32>)
                              outs(%h3_init : tensor<4x32xf32>) -> tensor<4x32xf32>
  %h3 = math.tanh %h3_sum : tensor<4x32xf32>
  return %h3 : tensor<4x32xf32>
}
