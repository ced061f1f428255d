// DEFINE: %{run} = baton-opt %s --split-input-file --baton-partition=width=2 \
// DEFINE:   --baton-split-batch=microbatches=2
// RUN: %{run} --baton-schedule --baton-verify-schedule | FileCheck %s --implicit-check-not=baton.yield
// RUN: %{run} --baton-schedule=overlap=false | FileCheck %s --check-prefix=SERIAL --implicit-check-not=baton.yield

// The receiver gets a yield where the sender has one.
// CHECK-LABEL: @sender
// CHECK: baton.send
// CHECK-NEXT: baton.yield()
// CHECK-NEXT: baton.send
// CHECK-LABEL: @receiver
// CHECK: baton.recv from prev :
// CHECK-NEXT: baton.yield()
// CHECK-NEXT: baton.recv from prev :
// SERIAL-LABEL: @sender
// SERIAL-NEXT: baton.send
// SERIAL-NEXT: baton.wait
!t = tensor<4x4096xf32>
func.func @sender(%x: !t) attributes {baton.stage = 0} {
  %a = baton.send %x to next : !t
  baton.yield()
  baton.yield() {schedule = "inactive"}
  %b = baton.send %x to next : !t
  return
}
func.func @receiver() attributes {baton.stage = 1} {
  %a = baton.recv from prev : !t
  %b = baton.recv from prev : !t
  return
}

// -----

// The collective starts before unrelated work, and its wait gets a yield.
// CHECK-LABEL: @automatic
// CHECK: baton.all_reduce
// CHECK: math.exp
// CHECK: math.tanh
// CHECK: baton.yield()
// CHECK-NEXT: baton.wait
// SERIAL-LABEL: @automatic
// SERIAL: baton.all_reduce
// SERIAL-NEXT: baton.wait
!t = tensor<4x4096xf32>
func.func @automatic(%x: !t) -> (!t, !t) {
  %a = math.exp %x : !t
  %t = baton.all_reduce sum %x : !t
  %sum = baton.wait %t : !baton.ticket<!t>
  %b = math.tanh %a : !t
  return %sum, %b : !t, !t
}
