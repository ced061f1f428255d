#map = affine_map<(d0) -> (d0)>
#map1 = affine_map<(d0, d1) -> (0, d1)>
#map2 = affine_map<(d0, d1) -> (d0, 0)>
#map3 = affine_map<(d0, d1) -> (d0, d1)>
#map4 = affine_map<(d0, d1) -> ()>
#map5 = affine_map<(d0, d1, d2) -> (d0, d1)>
#map6 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map7 = affine_map<(d0, d1, d2) -> (0, d1, d2)>
#map8 = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
#map9 = affine_map<(d0, d1, d2) -> (d2)>
#map10 = affine_map<(d0, d1) -> (d1)>
#map11 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map12 = affine_map<(d0, d1, d2, d3) -> (0, 0, d2, d3)>
#map13 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
#map14 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, 0)>
module {
  func.func @main(%arg0: tensor<6x16xi64>, %arg1: tensor<96x32xf32> {baton.param = "model.transformer.wte.weight"}, %arg2: tensor<16x32xf32> {baton.param = "model.transformer.wpe.weight"}, %arg3: tensor<32xf32> {baton.param = "model.transformer.h.0.ln_1.weight"}, %arg4: tensor<32xf32> {baton.param = "model.transformer.h.0.ln_1.bias"}, %arg5: tensor<32x96xf32> {baton.param = "model.transformer.h.0.attn.c_attn.weight"}, %arg6: tensor<96xf32> {baton.param = "model.transformer.h.0.attn.c_attn.bias"}, %arg7: tensor<32x32xf32> {baton.param = "model.transformer.h.0.attn.c_proj.weight"}, %arg8: tensor<32xf32> {baton.param = "model.transformer.h.0.attn.c_proj.bias"}, %arg9: tensor<32xf32> {baton.param = "model.transformer.h.0.ln_2.weight"}, %arg10: tensor<32xf32> {baton.param = "model.transformer.h.0.ln_2.bias"}, %arg11: tensor<32x128xf32> {baton.param = "model.transformer.h.0.mlp.c_fc.weight"}, %arg12: tensor<128xf32> {baton.param = "model.transformer.h.0.mlp.c_fc.bias"}, %arg13: tensor<128x32xf32> {baton.param = "model.transformer.h.0.mlp.c_proj.weight"}, %arg14: tensor<32xf32> {baton.param = "model.transformer.h.0.mlp.c_proj.bias"}, %arg15: tensor<32xf32> {baton.param = "model.transformer.h.1.ln_1.weight"}, %arg16: tensor<32xf32> {baton.param = "model.transformer.h.1.ln_1.bias"}, %arg17: tensor<32x96xf32> {baton.param = "model.transformer.h.1.attn.c_attn.weight"}, %arg18: tensor<96xf32> {baton.param = "model.transformer.h.1.attn.c_attn.bias"}, %arg19: tensor<32x32xf32> {baton.param = "model.transformer.h.1.attn.c_proj.weight"}, %arg20: tensor<32xf32> {baton.param = "model.transformer.h.1.attn.c_proj.bias"}, %arg21: tensor<32xf32> {baton.param = "model.transformer.h.1.ln_2.weight"}, %arg22: tensor<32xf32> {baton.param = "model.transformer.h.1.ln_2.bias"}, %arg23: tensor<32x128xf32> {baton.param = "model.transformer.h.1.mlp.c_fc.weight"}, %arg24: tensor<128xf32> {baton.param = "model.transformer.h.1.mlp.c_fc.bias"}, %arg25: tensor<128x32xf32> {baton.param = "model.transformer.h.1.mlp.c_proj.weight"}, %arg26: tensor<32xf32> {baton.param = "model.transformer.h.1.mlp.c_proj.bias"}, %arg27: tensor<32xf32> {baton.param = "model.transformer.ln_f.weight"}, %arg28: tensor<32xf32> {baton.param = "model.transformer.ln_f.bias"}) -> tensor<6x16x96xf32> {
    %c3_i64 = arith.constant 3 : i64
    %c0_i64 = arith.constant 0 : i64
    %c16 = arith.constant 16 : index
    %c96 = arith.constant 96 : index
    %cst = arith.constant 0.000000e+00 : f64
    %cst_0 = arith.constant 0.000000e+00 : f32
    %cst_1 = arith.constant 0xFF800000 : f32
    %cst_2 = arith.constant dense<-3.40282347E+38> : tensor<f32>
    %cst_3 = arith.constant dense<0.000000e+00> : tensor<f32>
    %cst_4 = arith.constant 0.79788456080286541 : f64
    %cst_5 = arith.constant 4.471500e-02 : f64
    %cst_6 = arith.constant 1.000000e-05 : f64
    %cst_7 = arith.constant 3.200000e+01 : f64
    %cst_8 = arith.constant 3.200000e+01 : f32
    %cst_9 = arith.constant 2.500000e-01 : f32
    %cst_10 = arith.constant 5.000000e-01 : f32
    %cst_11 = arith.constant 1.000000e+00 : f32
    %0 = tensor.empty() : tensor<16xi64>
    %1 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel"]} outs(%0 : tensor<16xi64>) {
    ^bb0(%out: i64):
      %177 = linalg.index 0 : index
      %178 = arith.index_cast %177 : index to i64
      linalg.yield %178 : i64
    } -> tensor<16xi64>
    %expanded = tensor.expand_shape %1 [[0, 1]] output_shape [1, 16] : tensor<16xi64> into tensor<1x16xi64>
    %expanded_12 = tensor.expand_shape %1 [[0, 1]] output_shape [16, 1] : tensor<16xi64> into tensor<16x1xi64>
    %2 = tensor.empty() : tensor<16x16xi1>
    %3 = linalg.generic {indexing_maps = [#map1, #map2, #map3], iterator_types = ["parallel", "parallel"]} ins(%expanded, %expanded_12 : tensor<1x16xi64>, tensor<16x1xi64>) outs(%2 : tensor<16x16xi1>) {
    ^bb0(%in: i64, %in_64: i64, %out: i1):
      %177 = arith.cmpi sgt, %in, %in_64 : i64
      linalg.yield %177 : i1
    } -> tensor<16x16xi1>
    %4 = tensor.empty() : tensor<16x16xf32>
    %5 = linalg.generic {indexing_maps = [#map3, #map4, #map4, #map3], iterator_types = ["parallel", "parallel"]} ins(%3, %cst_2, %cst_3 : tensor<16x16xi1>, tensor<f32>, tensor<f32>) outs(%4 : tensor<16x16xf32>) {
    ^bb0(%in: i1, %in_64: f32, %in_65: f32, %out: f32):
      %177 = arith.select %in, %in_64, %in_65 : f32
      linalg.yield %177 : f32
    } -> tensor<16x16xf32>
    %expanded_13 = tensor.expand_shape %5 [[0, 1, 2], [3]] output_shape [1, 1, 16, 16] : tensor<16x16xf32> into tensor<1x1x16x16xf32>
    %6 = tensor.empty() : tensor<6x16x32xf32>
    %7 = linalg.generic {indexing_maps = [#map5, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0 : tensor<6x16xi64>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: i64, %out: f32):
      %177 = arith.index_cast %in : i64 to index
      %178 = linalg.index 2 : index
      %179 = arith.cmpi slt, %177, %c96 : index
      cf.assert %179, "index must be smaller than dim size"
      %180 = arith.cmpi sge, %in, %c0_i64 : i64
      cf.assert %180, "index must be larger or equal to 0"
      %extracted = tensor.extract %arg1[%177, %178] : tensor<96x32xf32>
      linalg.yield %extracted : f32
    } -> tensor<6x16x32xf32>
    %8 = tensor.empty() : tensor<1x16x32xf32>
    %9 = linalg.generic {indexing_maps = [#map5, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded : tensor<1x16xi64>) outs(%8 : tensor<1x16x32xf32>) {
    ^bb0(%in: i64, %out: f32):
      %177 = arith.index_cast %in : i64 to index
      %178 = linalg.index 2 : index
      %179 = arith.cmpi slt, %177, %c16 : index
      cf.assert %179, "index must be smaller than dim size"
      %180 = arith.cmpi sge, %in, %c0_i64 : i64
      cf.assert %180, "index must be larger or equal to 0"
      %extracted = tensor.extract %arg2[%177, %178] : tensor<16x32xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x16x32xf32>
    %10 = linalg.generic {indexing_maps = [#map6, #map7, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%7, %9 : tensor<6x16x32xf32>, tensor<1x16x32xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.addf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %11 = tensor.empty() : tensor<6x16x32xf64>
    %12 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%10 : tensor<6x16x32xf32>) outs(%11 : tensor<6x16x32xf64>) {
    ^bb0(%in: f32, %out: f64):
      %177 = arith.extf %in : f32 to f64
      linalg.yield %177 : f64
    } -> tensor<6x16x32xf64>
    %13 = tensor.empty() : tensor<6x16x1xf64>
    %14 = linalg.fill ins(%cst : f64) outs(%13 : tensor<6x16x1xf64>) -> tensor<6x16x1xf64>
    %15 = linalg.generic {indexing_maps = [#map6, #map8], iterator_types = ["parallel", "parallel", "reduction"]} ins(%12 : tensor<6x16x32xf64>) outs(%14 : tensor<6x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %177 = arith.addf %in, %out : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x1xf64>
    %16 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%15 : tensor<6x16x1xf64>) outs(%13 : tensor<6x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %177 = arith.divf %in, %cst_7 : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x1xf64>
    %17 = linalg.generic {indexing_maps = [#map6, #map8, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%12, %16 : tensor<6x16x32xf64>, tensor<6x16x1xf64>) outs(%11 : tensor<6x16x32xf64>) {
    ^bb0(%in: f64, %in_64: f64, %out: f64):
      %177 = arith.subf %in, %in_64 : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x32xf64>
    %18 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%17, %17 : tensor<6x16x32xf64>, tensor<6x16x32xf64>) outs(%11 : tensor<6x16x32xf64>) {
    ^bb0(%in: f64, %in_64: f64, %out: f64):
      %177 = arith.mulf %in, %in_64 : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x32xf64>
    %19 = linalg.generic {indexing_maps = [#map6, #map8], iterator_types = ["parallel", "parallel", "reduction"]} ins(%18 : tensor<6x16x32xf64>) outs(%14 : tensor<6x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %177 = arith.addf %in, %out : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x1xf64>
    %20 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%19 : tensor<6x16x1xf64>) outs(%13 : tensor<6x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %177 = arith.divf %in, %cst_7 : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x1xf64>
    %21 = tensor.empty() : tensor<6x16x1xf32>
    %22 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%20 : tensor<6x16x1xf64>) outs(%21 : tensor<6x16x1xf32>) {
    ^bb0(%in: f64, %out: f32):
      %177 = arith.truncf %in : f64 to f32
      linalg.yield %177 : f32
    } -> tensor<6x16x1xf32>
    %23 = linalg.fill ins(%cst_0 : f32) outs(%21 : tensor<6x16x1xf32>) -> tensor<6x16x1xf32>
    %24 = linalg.generic {indexing_maps = [#map6, #map8], iterator_types = ["parallel", "parallel", "reduction"]} ins(%10 : tensor<6x16x32xf32>) outs(%23 : tensor<6x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.addf %in, %out : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x1xf32>
    %25 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%24 : tensor<6x16x1xf32>) outs(%21 : tensor<6x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.divf %in, %cst_8 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x1xf32>
    %26 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%22 : tensor<6x16x1xf32>) outs(%21 : tensor<6x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.truncf %cst_6 : f64 to f32
      %178 = arith.addf %in, %177 : f32
      linalg.yield %178 : f32
    } -> tensor<6x16x1xf32>
    %27 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%26 : tensor<6x16x1xf32>) outs(%21 : tensor<6x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = math.rsqrt %in : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x1xf32>
    %28 = linalg.generic {indexing_maps = [#map6, #map8, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%10, %25 : tensor<6x16x32xf32>, tensor<6x16x1xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.subf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %29 = linalg.generic {indexing_maps = [#map6, #map8, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%28, %27 : tensor<6x16x32xf32>, tensor<6x16x1xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.mulf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %30 = linalg.generic {indexing_maps = [#map6, #map9, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%29, %arg3 : tensor<6x16x32xf32>, tensor<32xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.mulf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %31 = linalg.generic {indexing_maps = [#map6, #map9, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%30, %arg4 : tensor<6x16x32xf32>, tensor<32xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.addf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %collapsed = tensor.collapse_shape %31 [[0, 1], [2]] : tensor<6x16x32xf32> into tensor<96x32xf32>
    %32 = tensor.empty() : tensor<96x96xf32>
    %33 = linalg.fill ins(%cst_0 : f32) outs(%32 : tensor<96x96xf32>) -> tensor<96x96xf32>
    %34 = linalg.matmul ins(%collapsed, %arg5 : tensor<96x32xf32>, tensor<32x96xf32>) outs(%33 : tensor<96x96xf32>) -> tensor<96x96xf32>
    %35 = linalg.generic {indexing_maps = [#map10, #map3], iterator_types = ["parallel", "parallel"]} ins(%arg6 : tensor<96xf32>) outs(%32 : tensor<96x96xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<96x96xf32>
    %36 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%34, %35 : tensor<96x96xf32>, tensor<96x96xf32>) outs(%32 : tensor<96x96xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.addf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<96x96xf32>
    %expanded_14 = tensor.expand_shape %36 [[0, 1], [2]] output_shape [6, 16, 96] : tensor<96x96xf32> into tensor<6x16x96xf32>
    %extracted_slice = tensor.extract_slice %expanded_14[0, 0, 0] [6, 16, 32] [1, 1, 1] : tensor<6x16x96xf32> to tensor<6x16x32xf32>
    %extracted_slice_15 = tensor.extract_slice %expanded_14[0, 0, 32] [6, 16, 32] [1, 1, 1] : tensor<6x16x96xf32> to tensor<6x16x32xf32>
    %extracted_slice_16 = tensor.extract_slice %expanded_14[0, 0, 64] [6, 16, 32] [1, 1, 1] : tensor<6x16x96xf32> to tensor<6x16x32xf32>
    %expanded_17 = tensor.expand_shape %extracted_slice_15 [[0], [1], [2, 3]] output_shape [6, 16, 2, 16] : tensor<6x16x32xf32> into tensor<6x16x2x16xf32>
    %expanded_18 = tensor.expand_shape %extracted_slice_16 [[0], [1], [2, 3]] output_shape [6, 16, 2, 16] : tensor<6x16x32xf32> into tensor<6x16x2x16xf32>
    %37 = tensor.empty() : tensor<6x2x16x16xf32>
    %transposed = linalg.transpose ins(%expanded_18 : tensor<6x16x2x16xf32>) outs(%37 : tensor<6x2x16x16xf32>) permutation = [0, 2, 1, 3] 
    %expanded_19 = tensor.expand_shape %extracted_slice [[0], [1], [2, 3]] output_shape [6, 16, 2, 16] : tensor<6x16x32xf32> into tensor<6x16x2x16xf32>
    %transposed_20 = linalg.transpose ins(%expanded_19 : tensor<6x16x2x16xf32>) outs(%37 : tensor<6x2x16x16xf32>) permutation = [0, 2, 1, 3] 
    %transposed_21 = linalg.transpose ins(%expanded_17 : tensor<6x16x2x16xf32>) outs(%37 : tensor<6x2x16x16xf32>) permutation = [0, 2, 3, 1] 
    %collapsed_22 = tensor.collapse_shape %transposed_20 [[0, 1], [2], [3]] : tensor<6x2x16x16xf32> into tensor<12x16x16xf32>
    %collapsed_23 = tensor.collapse_shape %transposed_21 [[0, 1], [2], [3]] : tensor<6x2x16x16xf32> into tensor<12x16x16xf32>
    %38 = tensor.empty() : tensor<12x16x16xf32>
    %39 = linalg.fill ins(%cst_0 : f32) outs(%38 : tensor<12x16x16xf32>) -> tensor<12x16x16xf32>
    %40 = linalg.batch_matmul ins(%collapsed_22, %collapsed_23 : tensor<12x16x16xf32>, tensor<12x16x16xf32>) outs(%39 : tensor<12x16x16xf32>) -> tensor<12x16x16xf32>
    %expanded_24 = tensor.expand_shape %40 [[0, 1], [2], [3]] output_shape [6, 2, 16, 16] : tensor<12x16x16xf32> into tensor<6x2x16x16xf32>
    %41 = linalg.generic {indexing_maps = [#map11, #map11], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_24 : tensor<6x2x16x16xf32>) outs(%37 : tensor<6x2x16x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.mulf %in, %cst_9 : f32
      linalg.yield %177 : f32
    } -> tensor<6x2x16x16xf32>
    %42 = linalg.generic {indexing_maps = [#map11, #map12, #map11], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%41, %expanded_13 : tensor<6x2x16x16xf32>, tensor<1x1x16x16xf32>) outs(%37 : tensor<6x2x16x16xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.addf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x2x16x16xf32>
    %43 = tensor.empty() : tensor<6x2x16xi64>
    %44 = linalg.fill ins(%c0_i64 : i64) outs(%43 : tensor<6x2x16xi64>) -> tensor<6x2x16xi64>
    %45 = tensor.empty() : tensor<6x2x16xf32>
    %46 = linalg.fill ins(%cst_1 : f32) outs(%45 : tensor<6x2x16xf32>) -> tensor<6x2x16xf32>
    %47:2 = linalg.generic {indexing_maps = [#map11, #map13, #map13], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%42 : tensor<6x2x16x16xf32>) outs(%46, %44 : tensor<6x2x16xf32>, tensor<6x2x16xi64>) {
    ^bb0(%in: f32, %out: f32, %out_64: i64):
      %177 = linalg.index 3 : index
      %178 = arith.index_cast %177 : index to i64
      %179 = arith.maximumf %in, %out : f32
      %180 = arith.cmpf ogt, %in, %out : f32
      %181 = arith.select %180, %178, %out_64 : i64
      linalg.yield %179, %181 : f32, i64
    } -> (tensor<6x2x16xf32>, tensor<6x2x16xi64>)
    %expanded_25 = tensor.expand_shape %47#0 [[0], [1], [2, 3]] output_shape [6, 2, 16, 1] : tensor<6x2x16xf32> into tensor<6x2x16x1xf32>
    %48 = linalg.generic {indexing_maps = [#map11, #map14, #map11], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%42, %expanded_25 : tensor<6x2x16x16xf32>, tensor<6x2x16x1xf32>) outs(%37 : tensor<6x2x16x16xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.subf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x2x16x16xf32>
    %49 = linalg.generic {indexing_maps = [#map11, #map11], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%48 : tensor<6x2x16x16xf32>) outs(%37 : tensor<6x2x16x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = math.exp %in : f32
      linalg.yield %177 : f32
    } -> tensor<6x2x16x16xf32>
    %50 = tensor.empty() : tensor<6x2x16x1xf32>
    %51 = linalg.fill ins(%cst_0 : f32) outs(%50 : tensor<6x2x16x1xf32>) -> tensor<6x2x16x1xf32>
    %52 = linalg.generic {indexing_maps = [#map11, #map14], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%49 : tensor<6x2x16x16xf32>) outs(%51 : tensor<6x2x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.addf %in, %out : f32
      linalg.yield %177 : f32
    } -> tensor<6x2x16x1xf32>
    %53 = linalg.generic {indexing_maps = [#map11, #map14, #map11], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%49, %52 : tensor<6x2x16x16xf32>, tensor<6x2x16x1xf32>) outs(%37 : tensor<6x2x16x16xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.divf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x2x16x16xf32>
    %collapsed_26 = tensor.collapse_shape %53 [[0, 1], [2], [3]] : tensor<6x2x16x16xf32> into tensor<12x16x16xf32>
    %collapsed_27 = tensor.collapse_shape %transposed [[0, 1], [2], [3]] : tensor<6x2x16x16xf32> into tensor<12x16x16xf32>
    %54 = linalg.batch_matmul ins(%collapsed_26, %collapsed_27 : tensor<12x16x16xf32>, tensor<12x16x16xf32>) outs(%39 : tensor<12x16x16xf32>) -> tensor<12x16x16xf32>
    %expanded_28 = tensor.expand_shape %54 [[0, 1], [2], [3]] output_shape [6, 2, 16, 16] : tensor<12x16x16xf32> into tensor<6x2x16x16xf32>
    %55 = tensor.empty() : tensor<6x16x2x16xf32>
    %transposed_29 = linalg.transpose ins(%expanded_28 : tensor<6x2x16x16xf32>) outs(%55 : tensor<6x16x2x16xf32>) permutation = [0, 2, 1, 3] 
    %collapsed_30 = tensor.collapse_shape %transposed_29 [[0, 1], [2, 3]] : tensor<6x16x2x16xf32> into tensor<96x32xf32>
    %56 = tensor.empty() : tensor<96x32xf32>
    %57 = linalg.fill ins(%cst_0 : f32) outs(%56 : tensor<96x32xf32>) -> tensor<96x32xf32>
    %58 = linalg.matmul ins(%collapsed_30, %arg7 : tensor<96x32xf32>, tensor<32x32xf32>) outs(%57 : tensor<96x32xf32>) -> tensor<96x32xf32>
    %59 = linalg.generic {indexing_maps = [#map10, #map3], iterator_types = ["parallel", "parallel"]} ins(%arg8 : tensor<32xf32>) outs(%56 : tensor<96x32xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<96x32xf32>
    %60 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%58, %59 : tensor<96x32xf32>, tensor<96x32xf32>) outs(%56 : tensor<96x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.addf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<96x32xf32>
    %expanded_31 = tensor.expand_shape %60 [[0, 1], [2]] output_shape [6, 16, 32] : tensor<96x32xf32> into tensor<6x16x32xf32>
    %61 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_31, %10 : tensor<6x16x32xf32>, tensor<6x16x32xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.addf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %62 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%61 : tensor<6x16x32xf32>) outs(%11 : tensor<6x16x32xf64>) {
    ^bb0(%in: f32, %out: f64):
      %177 = arith.extf %in : f32 to f64
      linalg.yield %177 : f64
    } -> tensor<6x16x32xf64>
    %63 = linalg.generic {indexing_maps = [#map6, #map8], iterator_types = ["parallel", "parallel", "reduction"]} ins(%62 : tensor<6x16x32xf64>) outs(%14 : tensor<6x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %177 = arith.addf %in, %out : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x1xf64>
    %64 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%63 : tensor<6x16x1xf64>) outs(%13 : tensor<6x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %177 = arith.divf %in, %cst_7 : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x1xf64>
    %65 = linalg.generic {indexing_maps = [#map6, #map8, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%62, %64 : tensor<6x16x32xf64>, tensor<6x16x1xf64>) outs(%11 : tensor<6x16x32xf64>) {
    ^bb0(%in: f64, %in_64: f64, %out: f64):
      %177 = arith.subf %in, %in_64 : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x32xf64>
    %66 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%65, %65 : tensor<6x16x32xf64>, tensor<6x16x32xf64>) outs(%11 : tensor<6x16x32xf64>) {
    ^bb0(%in: f64, %in_64: f64, %out: f64):
      %177 = arith.mulf %in, %in_64 : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x32xf64>
    %67 = linalg.generic {indexing_maps = [#map6, #map8], iterator_types = ["parallel", "parallel", "reduction"]} ins(%66 : tensor<6x16x32xf64>) outs(%14 : tensor<6x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %177 = arith.addf %in, %out : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x1xf64>
    %68 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%67 : tensor<6x16x1xf64>) outs(%13 : tensor<6x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %177 = arith.divf %in, %cst_7 : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x1xf64>
    %69 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%68 : tensor<6x16x1xf64>) outs(%21 : tensor<6x16x1xf32>) {
    ^bb0(%in: f64, %out: f32):
      %177 = arith.truncf %in : f64 to f32
      linalg.yield %177 : f32
    } -> tensor<6x16x1xf32>
    %70 = linalg.generic {indexing_maps = [#map6, #map8], iterator_types = ["parallel", "parallel", "reduction"]} ins(%61 : tensor<6x16x32xf32>) outs(%23 : tensor<6x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.addf %in, %out : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x1xf32>
    %71 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%70 : tensor<6x16x1xf32>) outs(%21 : tensor<6x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.divf %in, %cst_8 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x1xf32>
    %72 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%69 : tensor<6x16x1xf32>) outs(%21 : tensor<6x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.truncf %cst_6 : f64 to f32
      %178 = arith.addf %in, %177 : f32
      linalg.yield %178 : f32
    } -> tensor<6x16x1xf32>
    %73 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%72 : tensor<6x16x1xf32>) outs(%21 : tensor<6x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = math.rsqrt %in : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x1xf32>
    %74 = linalg.generic {indexing_maps = [#map6, #map8, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%61, %71 : tensor<6x16x32xf32>, tensor<6x16x1xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.subf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %75 = linalg.generic {indexing_maps = [#map6, #map8, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%74, %73 : tensor<6x16x32xf32>, tensor<6x16x1xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.mulf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %76 = linalg.generic {indexing_maps = [#map6, #map9, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%75, %arg9 : tensor<6x16x32xf32>, tensor<32xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.mulf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %77 = linalg.generic {indexing_maps = [#map6, #map9, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%76, %arg10 : tensor<6x16x32xf32>, tensor<32xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.addf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %collapsed_32 = tensor.collapse_shape %77 [[0, 1], [2]] : tensor<6x16x32xf32> into tensor<96x32xf32>
    %78 = tensor.empty() : tensor<96x128xf32>
    %79 = linalg.fill ins(%cst_0 : f32) outs(%78 : tensor<96x128xf32>) -> tensor<96x128xf32>
    %80 = linalg.matmul ins(%collapsed_32, %arg11 : tensor<96x32xf32>, tensor<32x128xf32>) outs(%79 : tensor<96x128xf32>) -> tensor<96x128xf32>
    %81 = linalg.generic {indexing_maps = [#map10, #map3], iterator_types = ["parallel", "parallel"]} ins(%arg12 : tensor<128xf32>) outs(%78 : tensor<96x128xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<96x128xf32>
    %82 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%80, %81 : tensor<96x128xf32>, tensor<96x128xf32>) outs(%78 : tensor<96x128xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.addf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<96x128xf32>
    %expanded_33 = tensor.expand_shape %82 [[0, 1], [2]] output_shape [6, 16, 128] : tensor<96x128xf32> into tensor<6x16x128xf32>
    %83 = tensor.empty() : tensor<6x16x128xf32>
    %84 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_33 : tensor<6x16x128xf32>) outs(%83 : tensor<6x16x128xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.mulf %in, %cst_10 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x128xf32>
    %85 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_33 : tensor<6x16x128xf32>) outs(%83 : tensor<6x16x128xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = math.fpowi %in, %c3_i64 : f32, i64
      linalg.yield %177 : f32
    } -> tensor<6x16x128xf32>
    %86 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%85 : tensor<6x16x128xf32>) outs(%83 : tensor<6x16x128xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.truncf %cst_5 : f64 to f32
      %178 = arith.mulf %in, %177 : f32
      linalg.yield %178 : f32
    } -> tensor<6x16x128xf32>
    %87 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_33, %86 : tensor<6x16x128xf32>, tensor<6x16x128xf32>) outs(%83 : tensor<6x16x128xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.addf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x128xf32>
    %88 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%87 : tensor<6x16x128xf32>) outs(%83 : tensor<6x16x128xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.truncf %cst_4 : f64 to f32
      %178 = arith.mulf %in, %177 : f32
      linalg.yield %178 : f32
    } -> tensor<6x16x128xf32>
    %89 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%88 : tensor<6x16x128xf32>) outs(%83 : tensor<6x16x128xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = math.tanh %in : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x128xf32>
    %90 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%89 : tensor<6x16x128xf32>) outs(%83 : tensor<6x16x128xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.addf %in, %cst_11 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x128xf32>
    %91 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%84, %90 : tensor<6x16x128xf32>, tensor<6x16x128xf32>) outs(%83 : tensor<6x16x128xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.mulf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x128xf32>
    %collapsed_34 = tensor.collapse_shape %91 [[0, 1], [2]] : tensor<6x16x128xf32> into tensor<96x128xf32>
    %92 = linalg.matmul ins(%collapsed_34, %arg13 : tensor<96x128xf32>, tensor<128x32xf32>) outs(%57 : tensor<96x32xf32>) -> tensor<96x32xf32>
    %93 = linalg.generic {indexing_maps = [#map10, #map3], iterator_types = ["parallel", "parallel"]} ins(%arg14 : tensor<32xf32>) outs(%56 : tensor<96x32xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<96x32xf32>
    %94 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%92, %93 : tensor<96x32xf32>, tensor<96x32xf32>) outs(%56 : tensor<96x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.addf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<96x32xf32>
    %expanded_35 = tensor.expand_shape %94 [[0, 1], [2]] output_shape [6, 16, 32] : tensor<96x32xf32> into tensor<6x16x32xf32>
    %95 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%61, %expanded_35 : tensor<6x16x32xf32>, tensor<6x16x32xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.addf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %96 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%95 : tensor<6x16x32xf32>) outs(%11 : tensor<6x16x32xf64>) {
    ^bb0(%in: f32, %out: f64):
      %177 = arith.extf %in : f32 to f64
      linalg.yield %177 : f64
    } -> tensor<6x16x32xf64>
    %97 = linalg.generic {indexing_maps = [#map6, #map8], iterator_types = ["parallel", "parallel", "reduction"]} ins(%96 : tensor<6x16x32xf64>) outs(%14 : tensor<6x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %177 = arith.addf %in, %out : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x1xf64>
    %98 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%97 : tensor<6x16x1xf64>) outs(%13 : tensor<6x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %177 = arith.divf %in, %cst_7 : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x1xf64>
    %99 = linalg.generic {indexing_maps = [#map6, #map8, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%96, %98 : tensor<6x16x32xf64>, tensor<6x16x1xf64>) outs(%11 : tensor<6x16x32xf64>) {
    ^bb0(%in: f64, %in_64: f64, %out: f64):
      %177 = arith.subf %in, %in_64 : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x32xf64>
    %100 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%99, %99 : tensor<6x16x32xf64>, tensor<6x16x32xf64>) outs(%11 : tensor<6x16x32xf64>) {
    ^bb0(%in: f64, %in_64: f64, %out: f64):
      %177 = arith.mulf %in, %in_64 : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x32xf64>
    %101 = linalg.generic {indexing_maps = [#map6, #map8], iterator_types = ["parallel", "parallel", "reduction"]} ins(%100 : tensor<6x16x32xf64>) outs(%14 : tensor<6x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %177 = arith.addf %in, %out : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x1xf64>
    %102 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%101 : tensor<6x16x1xf64>) outs(%13 : tensor<6x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %177 = arith.divf %in, %cst_7 : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x1xf64>
    %103 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%102 : tensor<6x16x1xf64>) outs(%21 : tensor<6x16x1xf32>) {
    ^bb0(%in: f64, %out: f32):
      %177 = arith.truncf %in : f64 to f32
      linalg.yield %177 : f32
    } -> tensor<6x16x1xf32>
    %104 = linalg.generic {indexing_maps = [#map6, #map8], iterator_types = ["parallel", "parallel", "reduction"]} ins(%95 : tensor<6x16x32xf32>) outs(%23 : tensor<6x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.addf %in, %out : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x1xf32>
    %105 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%104 : tensor<6x16x1xf32>) outs(%21 : tensor<6x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.divf %in, %cst_8 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x1xf32>
    %106 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%103 : tensor<6x16x1xf32>) outs(%21 : tensor<6x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.truncf %cst_6 : f64 to f32
      %178 = arith.addf %in, %177 : f32
      linalg.yield %178 : f32
    } -> tensor<6x16x1xf32>
    %107 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%106 : tensor<6x16x1xf32>) outs(%21 : tensor<6x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = math.rsqrt %in : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x1xf32>
    %108 = linalg.generic {indexing_maps = [#map6, #map8, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%95, %105 : tensor<6x16x32xf32>, tensor<6x16x1xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.subf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %109 = linalg.generic {indexing_maps = [#map6, #map8, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%108, %107 : tensor<6x16x32xf32>, tensor<6x16x1xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.mulf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %110 = linalg.generic {indexing_maps = [#map6, #map9, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%109, %arg15 : tensor<6x16x32xf32>, tensor<32xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.mulf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %111 = linalg.generic {indexing_maps = [#map6, #map9, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%110, %arg16 : tensor<6x16x32xf32>, tensor<32xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.addf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %collapsed_36 = tensor.collapse_shape %111 [[0, 1], [2]] : tensor<6x16x32xf32> into tensor<96x32xf32>
    %112 = linalg.matmul ins(%collapsed_36, %arg17 : tensor<96x32xf32>, tensor<32x96xf32>) outs(%33 : tensor<96x96xf32>) -> tensor<96x96xf32>
    %113 = linalg.generic {indexing_maps = [#map10, #map3], iterator_types = ["parallel", "parallel"]} ins(%arg18 : tensor<96xf32>) outs(%32 : tensor<96x96xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<96x96xf32>
    %114 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%112, %113 : tensor<96x96xf32>, tensor<96x96xf32>) outs(%32 : tensor<96x96xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.addf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<96x96xf32>
    %expanded_37 = tensor.expand_shape %114 [[0, 1], [2]] output_shape [6, 16, 96] : tensor<96x96xf32> into tensor<6x16x96xf32>
    %extracted_slice_38 = tensor.extract_slice %expanded_37[0, 0, 0] [6, 16, 32] [1, 1, 1] : tensor<6x16x96xf32> to tensor<6x16x32xf32>
    %extracted_slice_39 = tensor.extract_slice %expanded_37[0, 0, 32] [6, 16, 32] [1, 1, 1] : tensor<6x16x96xf32> to tensor<6x16x32xf32>
    %extracted_slice_40 = tensor.extract_slice %expanded_37[0, 0, 64] [6, 16, 32] [1, 1, 1] : tensor<6x16x96xf32> to tensor<6x16x32xf32>
    %expanded_41 = tensor.expand_shape %extracted_slice_39 [[0], [1], [2, 3]] output_shape [6, 16, 2, 16] : tensor<6x16x32xf32> into tensor<6x16x2x16xf32>
    %expanded_42 = tensor.expand_shape %extracted_slice_40 [[0], [1], [2, 3]] output_shape [6, 16, 2, 16] : tensor<6x16x32xf32> into tensor<6x16x2x16xf32>
    %transposed_43 = linalg.transpose ins(%expanded_42 : tensor<6x16x2x16xf32>) outs(%37 : tensor<6x2x16x16xf32>) permutation = [0, 2, 1, 3] 
    %expanded_44 = tensor.expand_shape %extracted_slice_38 [[0], [1], [2, 3]] output_shape [6, 16, 2, 16] : tensor<6x16x32xf32> into tensor<6x16x2x16xf32>
    %transposed_45 = linalg.transpose ins(%expanded_44 : tensor<6x16x2x16xf32>) outs(%37 : tensor<6x2x16x16xf32>) permutation = [0, 2, 1, 3] 
    %transposed_46 = linalg.transpose ins(%expanded_41 : tensor<6x16x2x16xf32>) outs(%37 : tensor<6x2x16x16xf32>) permutation = [0, 2, 3, 1] 
    %collapsed_47 = tensor.collapse_shape %transposed_45 [[0, 1], [2], [3]] : tensor<6x2x16x16xf32> into tensor<12x16x16xf32>
    %collapsed_48 = tensor.collapse_shape %transposed_46 [[0, 1], [2], [3]] : tensor<6x2x16x16xf32> into tensor<12x16x16xf32>
    %115 = linalg.batch_matmul ins(%collapsed_47, %collapsed_48 : tensor<12x16x16xf32>, tensor<12x16x16xf32>) outs(%39 : tensor<12x16x16xf32>) -> tensor<12x16x16xf32>
    %expanded_49 = tensor.expand_shape %115 [[0, 1], [2], [3]] output_shape [6, 2, 16, 16] : tensor<12x16x16xf32> into tensor<6x2x16x16xf32>
    %116 = linalg.generic {indexing_maps = [#map11, #map11], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_49 : tensor<6x2x16x16xf32>) outs(%37 : tensor<6x2x16x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.mulf %in, %cst_9 : f32
      linalg.yield %177 : f32
    } -> tensor<6x2x16x16xf32>
    %117 = linalg.generic {indexing_maps = [#map11, #map12, #map11], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%116, %expanded_13 : tensor<6x2x16x16xf32>, tensor<1x1x16x16xf32>) outs(%37 : tensor<6x2x16x16xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.addf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x2x16x16xf32>
    %118:2 = linalg.generic {indexing_maps = [#map11, #map13, #map13], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%117 : tensor<6x2x16x16xf32>) outs(%46, %44 : tensor<6x2x16xf32>, tensor<6x2x16xi64>) {
    ^bb0(%in: f32, %out: f32, %out_64: i64):
      %177 = linalg.index 3 : index
      %178 = arith.index_cast %177 : index to i64
      %179 = arith.maximumf %in, %out : f32
      %180 = arith.cmpf ogt, %in, %out : f32
      %181 = arith.select %180, %178, %out_64 : i64
      linalg.yield %179, %181 : f32, i64
    } -> (tensor<6x2x16xf32>, tensor<6x2x16xi64>)
    %expanded_50 = tensor.expand_shape %118#0 [[0], [1], [2, 3]] output_shape [6, 2, 16, 1] : tensor<6x2x16xf32> into tensor<6x2x16x1xf32>
    %119 = linalg.generic {indexing_maps = [#map11, #map14, #map11], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%117, %expanded_50 : tensor<6x2x16x16xf32>, tensor<6x2x16x1xf32>) outs(%37 : tensor<6x2x16x16xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.subf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x2x16x16xf32>
    %120 = linalg.generic {indexing_maps = [#map11, #map11], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%119 : tensor<6x2x16x16xf32>) outs(%37 : tensor<6x2x16x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = math.exp %in : f32
      linalg.yield %177 : f32
    } -> tensor<6x2x16x16xf32>
    %121 = linalg.generic {indexing_maps = [#map11, #map14], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%120 : tensor<6x2x16x16xf32>) outs(%51 : tensor<6x2x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.addf %in, %out : f32
      linalg.yield %177 : f32
    } -> tensor<6x2x16x1xf32>
    %122 = linalg.generic {indexing_maps = [#map11, #map14, #map11], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%120, %121 : tensor<6x2x16x16xf32>, tensor<6x2x16x1xf32>) outs(%37 : tensor<6x2x16x16xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.divf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x2x16x16xf32>
    %collapsed_51 = tensor.collapse_shape %122 [[0, 1], [2], [3]] : tensor<6x2x16x16xf32> into tensor<12x16x16xf32>
    %collapsed_52 = tensor.collapse_shape %transposed_43 [[0, 1], [2], [3]] : tensor<6x2x16x16xf32> into tensor<12x16x16xf32>
    %123 = linalg.batch_matmul ins(%collapsed_51, %collapsed_52 : tensor<12x16x16xf32>, tensor<12x16x16xf32>) outs(%39 : tensor<12x16x16xf32>) -> tensor<12x16x16xf32>
    %expanded_53 = tensor.expand_shape %123 [[0, 1], [2], [3]] output_shape [6, 2, 16, 16] : tensor<12x16x16xf32> into tensor<6x2x16x16xf32>
    %transposed_54 = linalg.transpose ins(%expanded_53 : tensor<6x2x16x16xf32>) outs(%55 : tensor<6x16x2x16xf32>) permutation = [0, 2, 1, 3] 
    %collapsed_55 = tensor.collapse_shape %transposed_54 [[0, 1], [2, 3]] : tensor<6x16x2x16xf32> into tensor<96x32xf32>
    %124 = linalg.matmul ins(%collapsed_55, %arg19 : tensor<96x32xf32>, tensor<32x32xf32>) outs(%57 : tensor<96x32xf32>) -> tensor<96x32xf32>
    %125 = linalg.generic {indexing_maps = [#map10, #map3], iterator_types = ["parallel", "parallel"]} ins(%arg20 : tensor<32xf32>) outs(%56 : tensor<96x32xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<96x32xf32>
    %126 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%124, %125 : tensor<96x32xf32>, tensor<96x32xf32>) outs(%56 : tensor<96x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.addf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<96x32xf32>
    %expanded_56 = tensor.expand_shape %126 [[0, 1], [2]] output_shape [6, 16, 32] : tensor<96x32xf32> into tensor<6x16x32xf32>
    %127 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_56, %95 : tensor<6x16x32xf32>, tensor<6x16x32xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.addf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %128 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%127 : tensor<6x16x32xf32>) outs(%11 : tensor<6x16x32xf64>) {
    ^bb0(%in: f32, %out: f64):
      %177 = arith.extf %in : f32 to f64
      linalg.yield %177 : f64
    } -> tensor<6x16x32xf64>
    %129 = linalg.generic {indexing_maps = [#map6, #map8], iterator_types = ["parallel", "parallel", "reduction"]} ins(%128 : tensor<6x16x32xf64>) outs(%14 : tensor<6x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %177 = arith.addf %in, %out : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x1xf64>
    %130 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%129 : tensor<6x16x1xf64>) outs(%13 : tensor<6x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %177 = arith.divf %in, %cst_7 : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x1xf64>
    %131 = linalg.generic {indexing_maps = [#map6, #map8, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%128, %130 : tensor<6x16x32xf64>, tensor<6x16x1xf64>) outs(%11 : tensor<6x16x32xf64>) {
    ^bb0(%in: f64, %in_64: f64, %out: f64):
      %177 = arith.subf %in, %in_64 : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x32xf64>
    %132 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%131, %131 : tensor<6x16x32xf64>, tensor<6x16x32xf64>) outs(%11 : tensor<6x16x32xf64>) {
    ^bb0(%in: f64, %in_64: f64, %out: f64):
      %177 = arith.mulf %in, %in_64 : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x32xf64>
    %133 = linalg.generic {indexing_maps = [#map6, #map8], iterator_types = ["parallel", "parallel", "reduction"]} ins(%132 : tensor<6x16x32xf64>) outs(%14 : tensor<6x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %177 = arith.addf %in, %out : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x1xf64>
    %134 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%133 : tensor<6x16x1xf64>) outs(%13 : tensor<6x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %177 = arith.divf %in, %cst_7 : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x1xf64>
    %135 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%134 : tensor<6x16x1xf64>) outs(%21 : tensor<6x16x1xf32>) {
    ^bb0(%in: f64, %out: f32):
      %177 = arith.truncf %in : f64 to f32
      linalg.yield %177 : f32
    } -> tensor<6x16x1xf32>
    %136 = linalg.generic {indexing_maps = [#map6, #map8], iterator_types = ["parallel", "parallel", "reduction"]} ins(%127 : tensor<6x16x32xf32>) outs(%23 : tensor<6x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.addf %in, %out : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x1xf32>
    %137 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%136 : tensor<6x16x1xf32>) outs(%21 : tensor<6x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.divf %in, %cst_8 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x1xf32>
    %138 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%135 : tensor<6x16x1xf32>) outs(%21 : tensor<6x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.truncf %cst_6 : f64 to f32
      %178 = arith.addf %in, %177 : f32
      linalg.yield %178 : f32
    } -> tensor<6x16x1xf32>
    %139 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%138 : tensor<6x16x1xf32>) outs(%21 : tensor<6x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = math.rsqrt %in : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x1xf32>
    %140 = linalg.generic {indexing_maps = [#map6, #map8, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%127, %137 : tensor<6x16x32xf32>, tensor<6x16x1xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.subf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %141 = linalg.generic {indexing_maps = [#map6, #map8, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%140, %139 : tensor<6x16x32xf32>, tensor<6x16x1xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.mulf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %142 = linalg.generic {indexing_maps = [#map6, #map9, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%141, %arg21 : tensor<6x16x32xf32>, tensor<32xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.mulf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %143 = linalg.generic {indexing_maps = [#map6, #map9, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%142, %arg22 : tensor<6x16x32xf32>, tensor<32xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.addf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %collapsed_57 = tensor.collapse_shape %143 [[0, 1], [2]] : tensor<6x16x32xf32> into tensor<96x32xf32>
    %144 = linalg.matmul ins(%collapsed_57, %arg23 : tensor<96x32xf32>, tensor<32x128xf32>) outs(%79 : tensor<96x128xf32>) -> tensor<96x128xf32>
    %145 = linalg.generic {indexing_maps = [#map10, #map3], iterator_types = ["parallel", "parallel"]} ins(%arg24 : tensor<128xf32>) outs(%78 : tensor<96x128xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<96x128xf32>
    %146 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%144, %145 : tensor<96x128xf32>, tensor<96x128xf32>) outs(%78 : tensor<96x128xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.addf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<96x128xf32>
    %expanded_58 = tensor.expand_shape %146 [[0, 1], [2]] output_shape [6, 16, 128] : tensor<96x128xf32> into tensor<6x16x128xf32>
    %147 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_58 : tensor<6x16x128xf32>) outs(%83 : tensor<6x16x128xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.mulf %in, %cst_10 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x128xf32>
    %148 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_58 : tensor<6x16x128xf32>) outs(%83 : tensor<6x16x128xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = math.fpowi %in, %c3_i64 : f32, i64
      linalg.yield %177 : f32
    } -> tensor<6x16x128xf32>
    %149 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%148 : tensor<6x16x128xf32>) outs(%83 : tensor<6x16x128xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.truncf %cst_5 : f64 to f32
      %178 = arith.mulf %in, %177 : f32
      linalg.yield %178 : f32
    } -> tensor<6x16x128xf32>
    %150 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_58, %149 : tensor<6x16x128xf32>, tensor<6x16x128xf32>) outs(%83 : tensor<6x16x128xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.addf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x128xf32>
    %151 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%150 : tensor<6x16x128xf32>) outs(%83 : tensor<6x16x128xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.truncf %cst_4 : f64 to f32
      %178 = arith.mulf %in, %177 : f32
      linalg.yield %178 : f32
    } -> tensor<6x16x128xf32>
    %152 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%151 : tensor<6x16x128xf32>) outs(%83 : tensor<6x16x128xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = math.tanh %in : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x128xf32>
    %153 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%152 : tensor<6x16x128xf32>) outs(%83 : tensor<6x16x128xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.addf %in, %cst_11 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x128xf32>
    %154 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%147, %153 : tensor<6x16x128xf32>, tensor<6x16x128xf32>) outs(%83 : tensor<6x16x128xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.mulf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x128xf32>
    %collapsed_59 = tensor.collapse_shape %154 [[0, 1], [2]] : tensor<6x16x128xf32> into tensor<96x128xf32>
    %155 = linalg.matmul ins(%collapsed_59, %arg25 : tensor<96x128xf32>, tensor<128x32xf32>) outs(%57 : tensor<96x32xf32>) -> tensor<96x32xf32>
    %156 = linalg.generic {indexing_maps = [#map10, #map3], iterator_types = ["parallel", "parallel"]} ins(%arg26 : tensor<32xf32>) outs(%56 : tensor<96x32xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<96x32xf32>
    %157 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%155, %156 : tensor<96x32xf32>, tensor<96x32xf32>) outs(%56 : tensor<96x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.addf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<96x32xf32>
    %expanded_60 = tensor.expand_shape %157 [[0, 1], [2]] output_shape [6, 16, 32] : tensor<96x32xf32> into tensor<6x16x32xf32>
    %158 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%127, %expanded_60 : tensor<6x16x32xf32>, tensor<6x16x32xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.addf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %159 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%158 : tensor<6x16x32xf32>) outs(%11 : tensor<6x16x32xf64>) {
    ^bb0(%in: f32, %out: f64):
      %177 = arith.extf %in : f32 to f64
      linalg.yield %177 : f64
    } -> tensor<6x16x32xf64>
    %160 = linalg.generic {indexing_maps = [#map6, #map8], iterator_types = ["parallel", "parallel", "reduction"]} ins(%159 : tensor<6x16x32xf64>) outs(%14 : tensor<6x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %177 = arith.addf %in, %out : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x1xf64>
    %161 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%160 : tensor<6x16x1xf64>) outs(%13 : tensor<6x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %177 = arith.divf %in, %cst_7 : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x1xf64>
    %162 = linalg.generic {indexing_maps = [#map6, #map8, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%159, %161 : tensor<6x16x32xf64>, tensor<6x16x1xf64>) outs(%11 : tensor<6x16x32xf64>) {
    ^bb0(%in: f64, %in_64: f64, %out: f64):
      %177 = arith.subf %in, %in_64 : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x32xf64>
    %163 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%162, %162 : tensor<6x16x32xf64>, tensor<6x16x32xf64>) outs(%11 : tensor<6x16x32xf64>) {
    ^bb0(%in: f64, %in_64: f64, %out: f64):
      %177 = arith.mulf %in, %in_64 : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x32xf64>
    %164 = linalg.generic {indexing_maps = [#map6, #map8], iterator_types = ["parallel", "parallel", "reduction"]} ins(%163 : tensor<6x16x32xf64>) outs(%14 : tensor<6x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %177 = arith.addf %in, %out : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x1xf64>
    %165 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%164 : tensor<6x16x1xf64>) outs(%13 : tensor<6x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %177 = arith.divf %in, %cst_7 : f64
      linalg.yield %177 : f64
    } -> tensor<6x16x1xf64>
    %166 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%165 : tensor<6x16x1xf64>) outs(%21 : tensor<6x16x1xf32>) {
    ^bb0(%in: f64, %out: f32):
      %177 = arith.truncf %in : f64 to f32
      linalg.yield %177 : f32
    } -> tensor<6x16x1xf32>
    %167 = linalg.generic {indexing_maps = [#map6, #map8], iterator_types = ["parallel", "parallel", "reduction"]} ins(%158 : tensor<6x16x32xf32>) outs(%23 : tensor<6x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.addf %in, %out : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x1xf32>
    %168 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%167 : tensor<6x16x1xf32>) outs(%21 : tensor<6x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.divf %in, %cst_8 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x1xf32>
    %169 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%166 : tensor<6x16x1xf32>) outs(%21 : tensor<6x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = arith.truncf %cst_6 : f64 to f32
      %178 = arith.addf %in, %177 : f32
      linalg.yield %178 : f32
    } -> tensor<6x16x1xf32>
    %170 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%169 : tensor<6x16x1xf32>) outs(%21 : tensor<6x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %177 = math.rsqrt %in : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x1xf32>
    %171 = linalg.generic {indexing_maps = [#map6, #map8, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%158, %168 : tensor<6x16x32xf32>, tensor<6x16x1xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.subf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %172 = linalg.generic {indexing_maps = [#map6, #map8, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%171, %170 : tensor<6x16x32xf32>, tensor<6x16x1xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.mulf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %173 = linalg.generic {indexing_maps = [#map6, #map9, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%172, %arg27 : tensor<6x16x32xf32>, tensor<32xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.mulf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %174 = linalg.generic {indexing_maps = [#map6, #map9, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%173, %arg28 : tensor<6x16x32xf32>, tensor<32xf32>) outs(%6 : tensor<6x16x32xf32>) {
    ^bb0(%in: f32, %in_64: f32, %out: f32):
      %177 = arith.addf %in, %in_64 : f32
      linalg.yield %177 : f32
    } -> tensor<6x16x32xf32>
    %175 = tensor.empty() : tensor<32x96xf32>
    %transposed_61 = linalg.transpose ins(%arg1 : tensor<96x32xf32>) outs(%175 : tensor<32x96xf32>) permutation = [1, 0] 
    %collapsed_62 = tensor.collapse_shape %174 [[0, 1], [2]] : tensor<6x16x32xf32> into tensor<96x32xf32>
    %176 = linalg.matmul ins(%collapsed_62, %transposed_61 : tensor<96x32xf32>, tensor<32x96xf32>) outs(%33 : tensor<96x96xf32>) -> tensor<96x96xf32>
    %expanded_63 = tensor.expand_shape %176 [[0, 1], [2]] output_shape [6, 16, 96] : tensor<96x96xf32> into tensor<6x16x96xf32>
    return %expanded_63 : tensor<6x16x96xf32>
  }
}
