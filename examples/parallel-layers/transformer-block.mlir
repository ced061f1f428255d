// A transformer block whose heads and hidden units are shared out among the ranks of a stage.
// The `?` sizes are one rank's, so at a width of 1 this is the plain block. It has no yields: the
// compiler adds one before each wait.

!x = tensor<8x16x64xf32>
!heads = tensor<8x?x16x16xf32>
!hidden = tensor<8x16x?xf32>
!projection = tensor<?x64x16xf32>

func.func private @zeros_per_head(%count: index) -> !heads {
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero[%count] : !heads
  return %zeros : !heads
}

func.func private @project(%x: !x, %w: !projection, %zeros: !heads) -> !heads {
  %y = linalg.contract indexing_maps = [affine_map<(b, h, t, d, e) -> (b, t, e)>,
      affine_map<(b, h, t, d, e) -> (h, e, d)>, affine_map<(b, h, t, d, e) -> (b, h, t, d)>]
      ins(%x, %w : !x, !projection) outs(%zeros : !heads) -> !heads
  return %y : !heads
}

func.func private @add_all(%residual: !x, %part: !x) -> !x {
  %ticket = baton.all_reduce sum %part : !x
  %sum = baton.wait %ticket : !baton.ticket<!x>
  %y = arith.addf %residual, %sum : !x
  return %y : !x
}

func.func @main(%x: !x,
                %wq: !projection {baton.param = "q", baton.shard = 0},
                %wk: !projection {baton.param = "k", baton.shard = 0},
                %wv: !projection {baton.param = "v", baton.shard = 0},
                %wo: tensor<?x16x64xf32> {baton.param = "o", baton.shard = 0},
                %up: tensor<64x?xf32> {baton.param = "up", baton.shard = 1},
                %down: tensor<?x64xf32> {baton.param = "down", baton.shard = 0}) -> !x {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %nothing = arith.constant dense<0.0> : !x
  %count = tensor.dim %wq, %c0 : !projection
  %zeros = call @zeros_per_head(%count) : (index) -> !heads
  %q = call @project(%x, %wq, %zeros) : (!x, !projection, !heads) -> !heads
  %k = call @project(%x, %wk, %zeros) : (!x, !projection, !heads) -> !heads
  %v = call @project(%x, %wv, %zeros) : (!x, !projection, !heads) -> !heads
  %scores = linalg.contract indexing_maps = [affine_map<(b, h, t, s, d) -> (b, h, t, d)>,
      affine_map<(b, h, t, s, d) -> (b, h, s, d)>, affine_map<(b, h, t, s, d) -> (b, h, t, s)>]
      ins(%q, %k : !heads, !heads) outs(%zeros : !heads) -> !heads
  %shares = linalg.softmax dimension(3) ins(%scores : !heads) outs(%zeros : !heads) -> !heads
  %mixed = linalg.contract indexing_maps = [affine_map<(b, h, t, d, s) -> (b, h, t, s)>,
      affine_map<(b, h, t, d, s) -> (b, h, s, d)>, affine_map<(b, h, t, d, s) -> (b, h, t, d)>]
      ins(%shares, %v : !heads, !heads) outs(%zeros : !heads) -> !heads
  %attended = linalg.contract indexing_maps = [affine_map<(b, t, e, h, d) -> (b, h, t, d)>,
      affine_map<(b, t, e, h, d) -> (h, d, e)>, affine_map<(b, t, e, h, d) -> (b, t, e)>]
      ins(%mixed, %wo : !heads, tensor<?x16x64xf32>) outs(%nothing : !x) -> !x
  %h = call @add_all(%x, %attended) : (!x, !x) -> !x

  %units = tensor.dim %down, %c0 : tensor<?x64xf32>
  %start = tensor.splat %zero[%units] : !hidden
  %wide = linalg.contract indexing_maps = [affine_map<(b, t, u, e) -> (b, t, e)>,
      affine_map<(b, t, u, e) -> (e, u)>, affine_map<(b, t, u, e) -> (b, t, u)>]
      ins(%h, %up : !x, tensor<64x?xf32>) outs(%start : !hidden) -> !hidden
  %active = math.tanh %wide : !hidden
  %narrow = linalg.contract indexing_maps = [affine_map<(b, t, e, u) -> (b, t, u)>,
      affine_map<(b, t, e, u) -> (u, e)>, affine_map<(b, t, e, u) -> (b, t, e)>]
      ins(%active, %down : !hidden, tensor<?x64xf32>) outs(%nothing : !x) -> !x
  %y = call @add_all(%h, %narrow) : (!x, !x) -> !x
  return %y : !x
}
