// The baton_ext ops refuse operands that do not fit together.
// RUN: baton-opt %s --split-input-file --verify-diagnostics

func.func @heads(%q: tensor<3x2x4xf32>, %k: tensor<2x2x4xf32>) {
  // expected-error @below {{'baton_ext.attention' op needs the query's heads to be a multiple of the key's, but they are 3 and 2}}
  %y = baton_ext.attention ins(%q, %k, %k : tensor<3x2x4xf32>, tensor<2x2x4xf32>, tensor<2x2x4xf32>) outs(%q : tensor<3x2x4xf32>)
  return
}

// -----

func.func @mask(%q: tensor<2x4xf32>, %m: tensor<2x3xi1>) {
  // expected-error @below {{'baton_ext.attention' op needs dimension 0 of operand 1 to equal dimension 1 of operand 3, but they are 2 and 3}}
  %y = baton_ext.attention ins(%q, %q, %q : tensor<2x4xf32>, tensor<2x4xf32>, tensor<2x4xf32>) mask(%m : tensor<2x3xi1>) outs(%q : tensor<2x4xf32>)
  return
}

// -----

func.func @ranks(%q: tensor<2x4xf32>, %m: tensor<2xi1>) {
  // expected-error @below {{'baton_ext.attention' op needs operands of one rank, but has ranks 2 and 1}}
  %y = baton_ext.attention ins(%q, %q, %q : tensor<2x4xf32>, tensor<2x4xf32>, tensor<2x4xf32>) mask(%m : tensor<2xi1>) outs(%q : tensor<2x4xf32>)
  return
}

// -----

func.func @dimension(%x: tensor<4xf32>) {
  // expected-error @below {{'baton_ext.scan' op needs a rank of at least 2 for its dimension, but has rank 1}}
  %y = baton_ext.scan dimension(1) ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    baton_ext.yield %a : f32
  }
  return
}

// -----

func.func @body(%x: tensor<4xf32>) {
  // expected-error @below {{'baton_ext.sort' op needs a body that takes 'f32', 'f32' and yields 'i1'}}
  %y = baton_ext.sort dimension(0) outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    baton_ext.yield %a : f32
  }
  return
}

// -----

func.func @nothing() {
  // expected-error @below {{'baton_ext.sort' op needs a tensor to sort}}
  "baton_ext.sort"() <{dimension = 0 : i64}> ({
    baton_ext.yield
  }) : () -> ()
  return
}

// -----

func.func @too_many(%x: tensor<2xi32>, %room: tensor<3xi32>, %true: i1) {
  // expected-error @below {{'baton_ext.topk' op cannot select 3 of 2 elements}}
  %y:2 = baton_ext.topk dimension(0) ins(%x : tensor<2xi32>) outs(%room, %room : tensor<3xi32>, tensor<3xi32>) {
  ^bb0(%a: i32, %b: i32):
    baton_ext.yield %true : i1
  }
  return
}

// -----

func.func @indices(%x: tensor<4xf32>, %i: tensor<1xi64>) {
  // expected-error @below {{'baton_ext.scatter' op needs dimension 0 of operand 0 to equal dimension 0 of operand 1, but they are 4 and 1}}
  %y = baton_ext.scatter dimension(0) ins(%x, %i : tensor<4xf32>, tensor<1xi64>) outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    baton_ext.yield %a : f32
  }
  return
}

// -----

func.func @depth(%x: tensor<2x4xf32>, %w: tensor<3x4x5xf32>, %r: tensor<2xi64>) {
  // expected-error @below {{'baton_ext.routed_matmul' op needs dimension 1 of operand 0 to equal dimension 2 of operand 1, but they are 4 and 5}}
  %y = baton_ext.routed_matmul ins(%x, %w, %r : tensor<2x4xf32>, tensor<3x4x5xf32>, tensor<2xi64>) outs(%x : tensor<2x4xf32>)
  return
}

// -----

!q = tensor<1x1x3x4xf32>
!k = tensor<1x1x2x4xf32>
!pages = tensor<4x2x8x16xf32>
func.func @paged_heads(%q: !q, %k: !k, %at: tensor<1x1xi32>, %table: tensor<4xi32>, %pages: !pages) {
  // expected-error @below {{'baton_ext.paged_attention' op needs the query's heads to be a multiple of the key's, but they are 3 and 2}}
  %new, %y = baton_ext.paged_attention {scale = 1.0} ins(%q, %k, %k : !q, !k, !k)
      at(%at, %at, %table : tensor<1x1xi32>, tensor<1x1xi32>, tensor<4xi32>) outs(%pages, %q : !pages, !q) -> !pages, !q
  return
}

// -----

!q = tensor<1x1x2x?xf32>
!k = tensor<1x1x2x4xf32>
!pages = tensor<4x2x8x16xf32>
func.func @paged_features(%q: !q, %k: !k, %at: tensor<1x1xi32>, %table: tensor<4xi32>, %pages: !pages) {
  // expected-error @below {{'baton_ext.paged_attention' op needs a static number of heads, each with 1 to 4096 features, but has a 'tensor<1x1x2x?xf32>'}}
  %new, %y = baton_ext.paged_attention {scale = 1.0} ins(%q, %k, %k : !q, !k, !k)
      at(%at, %at, %table : tensor<1x1xi32>, tensor<1x1xi32>, tensor<4xi32>) outs(%pages, %q : !pages, !q) -> !pages, !q
  return
}

// -----

!q = tensor<1x1x2x4xf32>
!k = tensor<1x1x2x4xf32>
!pages = tensor<4x2x8x32xf32>
func.func @pages(%q: !q, %k: !k, %at: tensor<1x1xi32>, %table: tensor<4xi32>, %pages: !pages) {
  // expected-error @below {{'baton_ext.paged_attention' op needs a static number of pages of 2x8x16, but has a 'tensor<4x2x8x32xf32>'}}
  %new, %y = baton_ext.paged_attention {scale = 1.0} ins(%q, %k, %k : !q, !k, !k)
      at(%at, %at, %table : tensor<1x1xi32>, tensor<1x1xi32>, tensor<4xi32>) outs(%pages, %q : !pages, !q) -> !pages, !q
  return
}

// -----

!q = tensor<1x1x2x4xf32>
!k = tensor<1x1x2x4xf32>
!pages = tensor<4x2x8x16xf32>
func.func @cap(%q: !q, %k: !k, %at: tensor<1x1xi32>, %table: tensor<4xi32>, %pages: !pages) {
  // expected-error @below {{'baton_ext.paged_attention' op needs a positive cap}}
  %new, %y = baton_ext.paged_attention {scale = 1.0, cap = 0.0} ins(%q, %k, %k : !q, !k, !k)
      at(%at, %at, %table : tensor<1x1xi32>, tensor<1x1xi32>, tensor<4xi32>) outs(%pages, %q : !pages, !q) -> !pages, !q
  return
}
