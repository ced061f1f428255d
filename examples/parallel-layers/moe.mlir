// A mixture of 4 experts, in which each token goes to the one with the best score. The ranks of a
// stage share out both the tokens of each sequence and the experts. The `?` sizes are one rank's, so
// at a width of 1 this is the plain layer. Compile it with `--schedule moe`.

!tokens = tensor<6x?x32xf32>
!scores = tensor<6x?x4xf32>
!best = tensor<6x?xf32>
// Every expert has a slot for each token, which is zero unless the token chose it.
!slots = tensor<6x?x?x32xf32>

#token = affine_map<(b, e, t, d) -> (b, t, d)>
#score = affine_map<(b, e, t, d) -> (b, t, e)>
#best = affine_map<(b, e, t, d) -> (b, t)>
#slot = affine_map<(b, e, t, d) -> (b, e, t, d)>

func.func @main(%x: !tokens {baton.shard = 1},
                %router: tensor<32x4xf32> {baton.param = "router"},
                %experts: tensor<?x32x32xf32> {baton.param = "experts", baton.shard = 0})
    -> (!tokens {baton.shard = 1}) {
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %zero = arith.constant 0.0 : f32
  %lowest = arith.constant 0xFF800000 : f32
  %length = tensor.dim %x, %c1 : !tokens
  %no_scores = tensor.splat %zero[%length] : !scores
  %scores = linalg.contract indexing_maps = [#token, affine_map<(b, e, t, d) -> (d, e)>, #score]
      ins(%x, %router : !tokens, tensor<32x4xf32>) outs(%no_scores : !scores) -> !scores
  %no_best = tensor.splat %lowest[%length] : !best
  %best = linalg.reduce { arith.maximumf } ins(%scores : !scores) outs(%no_best : !best) dimensions = [2]
  %room = tensor.empty(%c4, %length) : !slots
  %slots = linalg.generic {indexing_maps = [#token, #score, #best, #slot],
                           iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      ins(%x, %scores, %best : !tokens, !scores, !best) outs(%room : !slots) {
  ^bb0(%value: f32, %score: f32, %top: f32, %out: f32):
    %chosen = arith.cmpf oeq, %score, %top : f32
    %sent = arith.select %chosen, %value, %zero : f32
    linalg.yield %sent : f32
  } -> !slots

  %dispatch = baton.all_to_all %slots split 1 concat 2 : !slots -> !slots
  baton.yield() {schedule = "moe"}
  %arrived = baton.wait %dispatch : !baton.ticket<!slots>
  %zeros = linalg.fill ins(%zero : f32) outs(%arrived : !slots) -> !slots
  %products = linalg.contract indexing_maps = [affine_map<(b, e, t, n, d) -> (b, e, t, d)>,
      affine_map<(b, e, t, n, d) -> (e, d, n)>, affine_map<(b, e, t, n, d) -> (b, e, t, n)>]
      ins(%arrived, %experts : !slots, tensor<?x32x32xf32>) outs(%zeros : !slots) -> !slots
  %answers = math.tanh %products : !slots

  %combine = baton.all_to_all %answers split 2 concat 1 : !slots -> !slots
  baton.yield() {schedule = "moe"}
  %returned = baton.wait %combine : !baton.ticket<!slots>
  %y = linalg.reduce { arith.addf } ins(%returned : !slots) outs(%x : !tokens) dimensions = [1]
  return %y : !tokens
}
