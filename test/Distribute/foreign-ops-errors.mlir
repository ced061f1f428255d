// RUN: baton-opt %s --split-input-file --allow-unregistered-dialect --verify-diagnostics \
// RUN:   --baton-split-batch=microbatches=2 --baton-outline-segments

!t = tensor<8x4xf32>
func.func @main(%x: !t) -> !t {
  // expected-error @below {{'acme.blur' mixes rows of the batch: it has no axis rule, so it is taken to mix everything; give it a baton.axes attribute}}
  // expected-note @below {{use one micro-batch}}
  %y = "acme.blur"(%x) : (!t) -> !t
  return %y : !t
}

// -----

!t = tensor<8x4xf32>
func.func @main(%x: !t) -> !t {
  // expected-error @below {{'acme.blur' mixes rows of the batch: its baton.axes does not let it be split along the batch}}
  // expected-note @below {{use one micro-batch}}
  %y = "acme.blur"(%x) {baton.axes = "_n->_n"} : (!t) -> !t
  return %y : !t
}

// -----

!t = tensor<8x4xf32>
func.func @main(%x: !t) -> !t {
  // expected-error @below {{'acme.blur' mixes rows of the batch: its baton.axes does not let it be split along the batch}}
  // expected-note @below {{use one micro-batch}}
  %y = "acme.blur"(%x) {baton.axes = "bn->bn", baton.mixed = "b"} : (!t) -> !t
  return %y : !t
}

// -----

!t = tensor<8x4xf32>
func.func @main(%x: !t) -> !t {
  // expected-error @below {{'acme.total' mixes rows of the batch: it reduces over the batch}}
  // expected-note @below {{use one micro-batch}}
  %y = "acme.total"(%x) {baton.axes = "bn->_n"} : (!t) -> !t
  return %y : !t
}

// -----

!t = tensor<8x4xf32>
func.func @main(%x: !t) -> !t {
  // expected-error @below {{'acme.pairs' mixes rows of the batch: it combines each row with the others}}
  // expected-note @below {{use one micro-batch}}
  %y = "acme.pairs"(%x, %x) {baton.axes = "bn,_n->bn"} : (!t, !t) -> !t
  return %y : !t
}

// -----

!t = tensor<8x4xf32>
func.func @main(%x: !t) -> !t {
  // expected-error @below {{'acme.run' mixes rows of the batch: its region takes whole tensors}}
  // expected-note @below {{use one micro-batch}}
  %y = "acme.run"(%x) ({ ^bb0(%a: !t): "acme.yield"(%a) : (!t) -> () }) {baton.axes = "bn->bn"} : (!t) -> !t
  return %y : !t
}

// -----

!t = tensor<8x4xf32>
func.func @main(%x: !t) -> !t {
  // expected-error @below {{the baton.axes of 'acme.blur' must have letters for each operand and result}}
  %y = "acme.blur"(%x) {baton.axes = "bn,bn->bn"} : (!t) -> !t
  return %y : !t
}

// -----

!t = tensor<8x4xf32>
func.func @main(%x: !t) -> !t {
  // expected-error @below {{the baton.axes of 'acme.blur' must have letters for each operand and result}}
  %y = "acme.blur"(%x) {baton.axes = "b1->b1"} : (!t) -> !t
  return %y : !t
}

// -----

!t = tensor<8x4xf32>
func.func @main(%x: !t) -> !t {
  // expected-error @below {{baton.axes must be a string}}
  %y = "acme.blur"(%x) {baton.axes = 1} : (!t) -> !t
  return %y : !t
}

// -----

!t = tensor<8x4xf32>
func.func @main(%x: !t) -> !t {
  // expected-error @below {{the axes of 'acme.blur' give 3 dimensions to a 'tensor<8x4xf32>'; give it 2}}
  %y = "acme.blur"(%x) {baton.axes = "bnk->bn"} : (!t) -> !t
  return %y : !t
}

// -----

!t = tensor<8x4xf32>
func.func @main(%x: !t) -> !t {
  // expected-error @below {{one axis of 'acme.blur' has the sizes 4 and 8}}
  %y = "acme.blur"(%x) {baton.axes = "bn->nb"} : (!t) -> !t
  return %y : !t
}

// -----

!t = tensor<8x4xf32>
func.func @main(%x: !t) -> !t {
  // expected-error @below {{the baton.summed of 'acme.blur' must be letters that baton.axes gives to an operand and to no result}}
  %y = "acme.blur"(%x) {baton.axes = "bn->bn", baton.summed = "n"} : (!t) -> !t
  return %y : !t
}

// -----

!t = tensor<8x4xf32>
func.func @main(%x: !t) -> !t {
  // expected-error @below {{baton.cost must be a number from 0}}
  %y = "acme.blur"(%x) {baton.cost = -1.0} : (!t) -> !t
  return %y : !t
}

// -----

!t = tensor<8x4xf32>
func.func @main(%x: !t) -> !t {
  // expected-error @below {{'acme.run' reads a 'tensor<8x4xf32>' from within its region; pass it as an operand}}
  %y = "acme.run"() ({ "acme.yield"(%x) : (!t) -> () }) : () -> !t
  return %y : !t
}

// -----

!t = tensor<8x4xf32>
func.func @main(%x: !t) -> !t {
  // expected-error @below {{'acme.run' holds an op of Baton's}}
  %y = "acme.run"() ({ baton.yield() "acme.yield"() : () -> () }) : () -> !t
  return %y : !t
}

// -----

func.func @main(%x: tensor<8xui8>) -> tensor<8xui8> {
  // expected-error @below {{'acme.blur' uses a 'tensor<8xui8>', but Baton takes the signs out of integers}}
  %y = "acme.blur"(%x) {baton.axes = "b->b"} : (tensor<8xui8>) -> tensor<8xui8>
  return %y : tensor<8xui8>
}

// -----

!t = tensor<8xf32>
func.func @main(%x: !t) -> !t {
  // expected-note @below {{it is made here}}
  %plan = "acme.plan"(%x) : (!t) -> !acme.plan
  // expected-error @below {{only tensors and scalars can be sent, but a '!acme.plan' crosses this cut}}
  %cut = baton.cut %x : !t
  %y = "acme.run"(%cut, %plan) : (!t, !acme.plan) -> !t
  return %y : !t
}

// -----

!t = tensor<?x?xf32>
func.func @main(%x: !t) -> !t {
  // expected-error @below {{dimension 1 of this 'tensor<?x?xf32>' from 'acme.pool' does not follow from the input shapes}}
  %y = "acme.pool"(%x) {baton.axes = "b_->b_"} : (!t) -> !t
  return %y : !t
}

// -----

!t = tensor<8xf32>
func.func @main(%x: !t) -> !t {
  // expected-error @below {{but this '!acme.plan' enters or leaves one}}
  %plan = "acme.plan"() : () -> !acme.plan
  %done = baton.offload ["x"] %x : !t
  "acme.run"(%plan) : (!acme.plan) -> ()
  return %x : !t
}
