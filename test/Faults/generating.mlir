// A C program generates tokens, and goes on after a refusal and after a failure. This decoder's next
// token is the sum of all before it, modulo 14, which it finds as their mean times their number.
// RUN: baton-compile %s -o %t.baton --microbatches 2
// RUN: baton-generating-test %t.baton | FileCheck %s

// CHECK: error: token 0 of the prompt is 99, which is outside the vocabulary of 16
// CHECK-NEXT: {{^}}1 2 4 8 for request 1
// CHECK-NEXT: {{^}}3 6 12 10 for request 2
// CHECK-NEXT: {{^}}2 4 8 for request 4
// CHECK-NEXT: error: {{.*}} the token is 15
// CHECK-NEXT: {{^}}1 2 for request 7
!ids = tensor<?x?xi32>
!heads = tensor<?x?x1x1xf32>
!pages = tensor<16x1x2x16xf32>
#tokens = affine_map<(r, c, h, f) -> (r, c)>
#heads = affine_map<(r, c, h, f) -> (r, c, h, f)>
module attributes {baton.decoder = #baton.decoder<
    vocabulary = 16, max_length = 200, max_sequences = 2, step_tokens = 140, batched = true,
    windows = [0], pages = [16], end_tokens = [10]>} {
  ml_program.global private mutable @pages(#ub.poison) : !pages
  func.func @main(%tokens: !ids, %positions: !ids, %starts: !ids, %columns: !ids,
                  %past: tensor<?xi32>, %table: tensor<?xi32>) -> tensor<?x?x16xf32> {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %rows = tensor.dim %tokens, %c0 : !ids
    %length = tensor.dim %tokens, %c1 : !ids
    %empty = tensor.empty(%rows, %length) : !heads
    %values = linalg.generic {indexing_maps = [#tokens, #heads],
        iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
        ins(%tokens : !ids) outs(%empty : !heads) {
    ^bb0(%token: i32, %unused: f32):
      %bad = arith.constant 15 : i32
      %good = arith.cmpi ne, %token, %bad : i32
      cf.assert %good, "the token is 15"
      %value = arith.sitofp %token : i32 to f32
      linalg.yield %value : f32
    } -> !heads
    %sent = baton.cut %values : !heads
    %pages = ml_program.global_load @pages : !pages
    %new, %means = baton_ext.paged_attention {scale = 0.0}
        ins(%sent, %sent, %sent : !heads, !heads, !heads)
        at(%positions, %starts, %table : !ids, !ids, tensor<?xi32>)
        outs(%pages, %empty : !pages, !heads) -> !pages, !heads
    ml_program.global_store @pages = %new : !pages
    %picks = tensor.dim %columns, %c1 : !ids
    %room = tensor.empty(%rows, %picks) : tensor<?x?x16xf32>
    %logits = linalg.generic {
        indexing_maps = [affine_map<(r, p, t) -> (r, p)>, affine_map<(r, p, t) -> (r, p, t)>],
        iterator_types = ["parallel", "parallel", "parallel"]}
        ins(%columns : !ids) outs(%room : tensor<?x?x16xf32>) {
    ^bb0(%picked: i32, %unused: f32):
      %row = linalg.index 0 : index
      %column = arith.index_cast %picked : i32 to index
      %mean = tensor.extract %means[%row, %column, %c0, %c0] : !heads
      %position = tensor.extract %positions[%row, %column] : !ids
      %before = arith.sitofp %position : i32 to f32
      %sum = math.fma %mean, %before, %mean : f32
      %whole = math.roundeven %sum : f32
      %total = arith.fptosi %whole : f32 to i32
      %modulus = arith.constant 14 : i32
      %next = arith.remsi %total, %modulus : i32
      %own = linalg.index 2 : index
      %token = arith.index_cast %own : index to i32
      %is_next = arith.cmpi eq, %token, %next : i32
      %logit = arith.uitofp %is_next : i1 to f32
      linalg.yield %logit : f32
    } -> tensor<?x?x16xf32>
    return %logits : tensor<?x?x16xf32>
  }
}
