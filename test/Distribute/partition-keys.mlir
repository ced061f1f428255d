// RUN: baton-opt %s --baton-partition=stages=2 -split-input-file -verify-diagnostics | FileCheck %s

// The cut that would balance best lies between the offload and its reload.
// CHECK-LABEL: @together_stage0
// CHECK: baton.offload ["k"]
// CHECK-NOT: func.func
// CHECK: baton.reload "k"
// CHECK: @together_stage1
!t = tensor<64xf32>
func.func @together(%x: !t) -> !t {
  %t = baton.offload ["k"] %x : !t
  %a = math.exp %x : !t
  %b = math.exp %a : !t
  %c = math.exp %b : !t
  %ticket = baton.reload "k" : !t
  %old = baton.wait %ticket : !baton.ticket<!t>
  %y = arith.addf %c, %old : !t
  return %y : !t
}

// -----

// CHECK-LABEL: @latest_stage0
// CHECK: baton.offload ["baton.superseded.k"]
// CHECK-LABEL: @latest_stage1
// CHECK: baton.offload ["k"]
!t = tensor<64xf32>
func.func @latest(%x: !t) -> !t {
  %first = baton.offload ["k"] %x : !t
  %a = math.exp %x : !t
  %y = math.exp %a : !t
  %second = baton.offload ["k"] %y : !t
  return %y : !t
}

// -----

!t = tensor<4xf32>
func.func @parted(%x: !t) -> !t {
  // expected-note @+1 {{it is offloaded here}}
  %t = baton.offload ["k"] %x : !t
  // expected-error @+1 {{a key belongs to one rank, but this cut lies between an offload and its reload; move the cut, or pass the tensor as a value}}
  %c = baton.cut %x : !t
  // expected-note @+1 {{it is reloaded here}}
  %ticket = baton.reload "k" : !t
  %y = baton.wait %ticket : !baton.ticket<!t>
  return %y : !t
}

// -----

func.func @reserved(%x: tensor<4xf32>) {
  // expected-error @+1 {{the key "baton.k" is reserved, as are all that start with "baton."; choose another}}
  %t = baton.offload ["baton.k"] %x : tensor<4xf32>
  return
}
