// DEFINE: %{opt} = baton-opt %s --split-input-file --allow-unregistered-dialect
// RUN: %{opt} --baton-partition=stages=2 --baton-split-batch=microbatches=4 --baton-schedule \
// RUN:   --baton-verify-schedule --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s
// RUN: %{opt} --baton-shard=width=2 | FileCheck %s --check-prefix=SHARD

// The costly op gets a stage to itself. Each keeps its attributes and its location.
// CHECK-LABEL: func @costs_stage0
// CHECK:       "acme.slow"(%{{.*}}) {acme.tile = 4 : i64, baton.axes = "b_->b_", baton.cost = 900 : i64, mode = "fast"} : (tensor<2x64xf32>) -> tensor<2x64xf32> loc("mine")
// CHECK-NEXT:  baton.send
// CHECK-LABEL: func @costs_stage1
// CHECK-COUNT-3: "acme.fast"
!t = tensor<8x64xf32>
func.func @costs(%x: !t) -> !t {
  %a = "acme.slow"(%x) {acme.tile = 4, baton.axes = "b_->b_", baton.cost = 900, mode = "fast"} : (!t) -> !t loc("mine")
  %b = "acme.fast"(%a) {baton.axes = "bn->bn"} : (!t) -> !t
  %c = "acme.fast"(%b) {baton.axes = "bn->bn"} : (!t) -> !t
  %d = "acme.fast"(%c) {baton.axes = "bn->bn"} : (!t) -> !t
  return %d : !t
}

// -----

// The batch moves to another dimension, past a scalar, and keeps its size across the cut.
// CHECK-LABEL: func @moves_stage0
// CHECK:       "acme.turn"{{.*}} -> tensor<?x?xf32>
// CHECK-LABEL: func @moves_stage1
// CHECK-DAG:   %[[LENGTH:.*]] = baton.internal.input_size 0 dim 1
// CHECK-DAG:   %{{.*}}, %[[ROWS:.*]] = baton.internal.microbatch
// CHECK:       baton.recv from prev sizes(%[[LENGTH]], %[[ROWS]])
!t = tensor<?x?xf32>
func.func @moves(%x: !t) -> !t {
  %scale = arith.constant 2.0 : f32
  %a = "acme.turn"(%x, %scale) {baton.axes = "bs,->sb", baton.mixed = "s"} : (!t, f32) -> !t
  %cut = baton.cut %a : !t
  %b = "acme.turn"(%cut, %scale) {baton.axes = "sb->bs", baton.mixed = "s"} : (!t, f32) -> !t
  return %b : !t
}

// -----

// What has the batch's size but not its data is made for a micro-batch if its rule allows, and is
// otherwise made whole and sliced. An op without a rule runs in one stage only.
// CHECK-LABEL: func @tables_stage0
// CHECK:       "acme.noise"() : () -> tensor<8x4xf32>
// CHECK-NOT:   "acme.abs"{{.*}}8x4
// CHECK:       "acme.abs"{{.*}} -> tensor<2x4xf32>
// CHECK-NOT:   "acme.abs"{{.*}}8x4
// CHECK-LABEL: func @tables_stage1
// CHECK-NOT:   acme.noise
!t = tensor<8x4xf32>
func.func @tables(%x: !t, %w: !t {baton.param = "w"}) -> !t {
  %noise = "acme.noise"() : () -> !t
  %table = "acme.abs"(%w) {baton.axes = "bn->bn"} : (!t) -> !t
  %a = "acme.mix"(%x, %noise, %table) {baton.axes = "bn,bn,bn->bn"} : (!t, !t, !t) -> !t
  %cut = baton.cut %a : !t
  %b = "acme.mix"(%cut, %noise) {baton.axes = "bn,bn->bn"} : (!t, !t) -> !t
  return %b : !t
}

// -----

// Columns and then rows, with one all-reduce.
// SHARD-LABEL: func @summed
// SHARD:       "acme.dot"{{.*}} : (tensor<8x32xf32>, tensor<32x32xf32>) -> tensor<8x32xf32>
// SHARD-NEXT:  "acme.gelu"{{.*}} -> tensor<8x32xf32>
// SHARD-NEXT:  "acme.dot"{{.*}} : (tensor<8x32xf32>, tensor<32x32xf32>) -> tensor<8x32xf32>
// SHARD-NEXT:  baton.all_reduce sum
!t = tensor<8x32xf32>
!h = tensor<8x64xf32>
func.func @summed(%x: !t, %up: tensor<32x64xf32> {baton.param = "up"},
                  %down: tensor<64x32xf32> {baton.param = "down"}) -> !t {
  %a = "acme.dot"(%x, %up) {baton.axes = "bk,kn->bn"} : (!t, tensor<32x64xf32>) -> !h
  %b = "acme.gelu"(%a) {baton.axes = "bn->bn"} : (!h) -> !h
  %c = "acme.dot"(%b, %down) {baton.axes = "bk,kn->bn", baton.summed = "k"} : (!h, tensor<64x32xf32>) -> !t
  return %c : !t
}

// -----

// Without that promise only columns are split, and what does not divide is padded.
// SHARD-LABEL: func @joined
// SHARD:       "acme.dot"{{.*}} : (tensor<8x32xf32>, tensor<32x32xf32>) -> tensor<8x32xf32>
// SHARD-NEXT:  baton.all_gather
// SHARD:       tensor.extract_slice {{.*}} to tensor<8x63xf32>
// SHARD-NOT:   baton.all_reduce
!y = tensor<8x63xf32>
func.func @joined(%x: tensor<8x32xf32>, %w: tensor<32x63xf32> {baton.param = "w"}) -> !y {
  %a = "acme.dot"(%x, %w) {baton.axes = "bk,kn->bn"} : (tensor<8x32xf32>, tensor<32x63xf32>) -> !y
  %cut = baton.cut %a : !y
  %b = "acme.blur"(%cut) {baton.axes = "b_->b_"} : (!y) -> !y
  return %b : !y
}

// -----

// A region and a type of the dialect's own stay as they are.
// CHECK-LABEL: func @regions_stage0
// CHECK:       "acme.map"
// CHECK-NEXT:  ^bb0
// CHECK-NEXT:  "acme.yield"(%{{.*}}) {acme.last}
// CHECK-NEXT:  (tensor<2x4xf32>, !acme.plan) -> tensor<2x4xf32>
!t = tensor<8x4xf32>
func.func @regions(%x: !t) -> !t {
  %plan = "acme.plan"() {baton.axes = "->"} : () -> !acme.plan
  %a = "acme.map"(%x, %plan) ({
  ^bb0(%e: f32):
    "acme.yield"(%e) {acme.last} : (f32) -> ()
  }) {baton.axes = "bn->bn"} : (!t, !acme.plan) -> !t
  %cut = baton.cut %a : !t
  %b = math.exp %cut : !t
  return %b : !t
}

// -----

// A result that one split cuts a part from is then itself joined from parts.
// SHARD-LABEL: func @cut_then_joined
// SHARD:       %[[PART:.*]] = "acme.dot"{{.*}} -> tensor<8x32xf32>
// SHARD-NEXT:  baton.all_gather %[[PART]]
// SHARD:       baton.all_reduce
!t = tensor<8x32xf32>
!h = tensor<8x64xf32>
!w = tensor<32x64xf32>
func.func @cut_then_joined(%x: !t, %w: !w {baton.param = "w"}) -> (!t, !h) {
  %a = "acme.dot"(%x, %w) {baton.axes = "bk,kn->bn"} : (!t, !w) -> !h
  %b = "acme.gelu"(%a) {baton.axes = "bn->bn", baton.cost = 100000} : (!h) -> !h
  %c = "acme.dot"(%b, %w) {baton.axes = "bk,nk->bn", baton.summed = "k"} : (!h, !w) -> !t
  return %c, %a : !t, !h
}
