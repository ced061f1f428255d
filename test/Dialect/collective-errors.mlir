// RUN: baton-opt %s --split-input-file --verify-diagnostics

func.func @dimension(%x: tensor<4xf32>) {
  // expected-error @+1 {{names dimension 1, which a 'tensor<4xf32>' does not have}}
  %t = baton.all_gather %x dim 1 : tensor<4xf32> -> tensor<8xf32>
  return
}

// -----

func.func @other_size(%x: tensor<4x2xf32>) {
  // expected-error @+1 {{may change only the sizes of the dimensions that it names, but turns 'tensor<4x2xf32>' into 'tensor<2x1xf32>'}}
  %t = baton.reduce_scatter sum %x dim 1 : tensor<4x2xf32> -> tensor<2x1xf32>
  return
}

// -----

func.func @unsigned(%x: tensor<4xui8>) {
  // expected-error @+1 {{cannot take the max of 'ui8'; convert it to a wider signless type}}
  %t = baton.all_reduce max %x : tensor<4xui8>
  return
}

// -----

// expected-error @+1 {{baton.shard must be one of its tensor's dimensions, but is 1 : i64}}
func.func @shard(%x: tensor<4xf32> {baton.shard = 1}) {
  return
}
