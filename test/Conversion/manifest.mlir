// The whole pipeline ends in a manifest that tells the runtime how to call it.
// RUN: baton-opt %s --baton-pipeline="entry=model stages=2 microbatches=3 batch=1:0" \
// RUN:   --mlir-print-local-scope \
// RUN:   | sed -n 's/\\22//g; s/.*baton.manifest = //p' | FileCheck %s

// The keys are sorted, and their quotes have been removed.
// CHECK: batch:{dim:0,input:1}
// CHECK-SAME: mesh:{stages:2,width:1},microbatches:3
// CHECK-SAME: prepare:[{arguments:[{param:w,shape:[4],type:f32}],results:[{shape:[4],type:f32}],symbol:baton_prepare_0}]
// CHECK-SAME: equal_sizes:{{\[}}[1,0,0,0]]
// CHECK-SAME: inputs:[{shape:[-1,4],type:f32},{shape:[-1,4],type:f32}]
// CHECK-SAME: outputs:[{shape:[-1,4],type:bf16}]
// CHECK-SAME: sites:[{{.*}}{text:send}
// CHECK-SAME: stages:[{arguments:[{batch:{dim:0,outer:1},input:0,shape:[-1,4],type:f32}
// CHECK-SAME: results:[],symbol:baton_stage_0}
// CHECK-SAME: {prepared:0,shape:[4],type:f32}
// CHECK-SAME: prefetch:baton_stage_1_prefetch
// CHECK-SAME: results:[{batch:{dim:0,outer:1},output:0,shape:[-1,4],type:bf16}],symbol:baton_stage_1}
// CHECK-SAME: baton.sites = [{{.*}}manifest.mlir":[[#@LINE+9]]:10)

!t = tensor<?x4xf32>

func.func @main() { return }

func.func @model(%x: !t, %y: !t, %w: tensor<4xf32> {baton.param = "w"}) -> tensor<?x4xbf16> {
  %scale = math.exp %w : tensor<4xf32>
  %rows = linalg.broadcast ins(%scale : tensor<4xf32>) outs(%x : !t) dimensions = [0]
  %sum = arith.addf %x, %y : !t
  %cut = baton.cut %sum : !t
  %scaled = arith.mulf %cut, %rows : !t
  %narrow = arith.truncf %scaled : !t to tensor<?x4xbf16>
  return %narrow : tensor<?x4xbf16>
}
