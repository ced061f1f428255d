module attributes {baton.inputs = [tensor<4x32xf32>], baton.memory_budget = 12000 : i64, baton.mesh = {stages = 1 : i64, width = 1 : i64}, baton.microbatches = array<i64: 2, 0, 0>, baton.outputs = [tensor<4x32xf32>], baton.pacing = array<i64: 2, 2, 1, 0>, baton.workload = "{\22assumed_size\22:32,\22on_gpu\22:true,\22stages\22:[{\22fetch_bytes\22:12288.0,\22fixed_bytes\22:8192.0,\22steps\22:[[\22yield\22,0.0,0],[\22compute\22,0.0,4096.0,0.0,2048.0,1.0],[\22yield\22,0.0,0],[\22compute\22,1536.0,4096.0,7040.0,2048.0,2.0],[\22yield\22,0.0,0],[\22compute\22,0.0,4096.0,0.0,2048.0,1.0],[\22yield\22,0.0,0],[\22compute\22,1536.0,4096.0,7040.0,2048.0,2.0],[\22yield\22,0.0,0],[\22compute\22,0.0,4096.0,0.0,2048.0,1.0],[\22yield\22,0.0,0],[\22compute\22,1536.0,4096.0,7040.0,2048.0,2.0],[\22yield\22,0.0,0],[\22compute\22,0.0,4096.0,0.0,2048.0,1.0],[\22yield\22,0.0,0],[\22compute\22,1536.0,4096.0,7040.0,2048.0,2.0]],\22weight_bytes\22:16384.0,\22working_bytes\22:2560.0,\22yields\22:true}],\22transfers\22:0,\22width\22:1}"} {
  func.func @main_stage0(%arg0: memref<2x32xf32> {baton.batch = array<i64: 0, 1>, baton.input = 0 : i64}, %arg1: memref<16x32xf32> {baton.param = "w0", baton.rows = array<i64: 0, 32>}, %arg2: memref<16x32xf32> {baton.param = "w0", baton.rows = array<i64: 16, 32>}, %arg3: memref<16x32xf32> {baton.param = "w1", baton.rows = array<i64: 0, 32>, baton.streamed = array<i64: 0, 0>}, %arg4: memref<16x32xf32> {baton.param = "w1", baton.rows = array<i64: 16, 32>, baton.streamed = array<i64: 1, 2048>}, %arg5: memref<16x32xf32> {baton.param = "w2", baton.rows = array<i64: 0, 32>, baton.streamed = array<i64: 2, 0>}, %arg6: memref<16x32xf32> {baton.param = "w2", baton.rows = array<i64: 16, 32>, baton.streamed = array<i64: 3, 2048>}, %arg7: memref<16x32xf32> {baton.param = "w3", baton.rows = array<i64: 0, 32>, baton.streamed = array<i64: 4, 0>}, %arg8: memref<16x32xf32> {baton.param = "w3", baton.rows = array<i64: 16, 32>, baton.streamed = array<i64: 5, 2048>}) attributes {baton.results = [{baton.batch = array<i64: 0, 1>, baton.output = 0 : i64, type = tensor<2x32xf32>}], baton.stage = 0 : i64} {
    %c64 = arith.constant 64 : index
    %c1792 = arith.constant 1792 : index
    %c0 = arith.constant 0 : index
    %c256 = arith.constant 256 : index
    %c512 = arith.constant 512 : index
    %c768 = arith.constant 768 : index
    %0 = baton.internal.arena(%c768) : memref<?xi8>
    %subview = memref.subview %arg0[0, 0] [2, 16] [1, 1] : memref<2x32xf32> to memref<2x16xf32, strided<[32, 1]>>
    baton.yield()
    %expand_shape = memref.expand_shape %subview [[0, 1], [2]] output_shape [1, 2, 16] : memref<2x16xf32, strided<[32, 1]>> into memref<1x2x16xf32, strided<[64, 32, 1]>>
    %expand_shape_0 = memref.expand_shape %arg1 [[0, 1], [2]] output_shape [1, 16, 32] : memref<16x32xf32> into memref<1x16x32xf32>
    %view = memref.view %0[%c0][] : memref<?xi8> to memref<1x2x32xf32>
    baton.internal.gemm %expand_shape, %expand_shape_0 into %view : memref<1x2x16xf32, strided<[64, 32, 1]>>, memref<1x16x32xf32>, memref<1x2x32xf32>
    %collapse_shape = memref.collapse_shape %view [[0, 1], [2]] : memref<1x2x32xf32> into memref<2x32xf32>
    %subview_1 = memref.subview %arg0[0, 16] [2, 16] [1, 1] : memref<2x32xf32> to memref<2x16xf32, strided<[32, 1], offset: 16>>
    baton.yield()
    %expand_shape_2 = memref.expand_shape %subview_1 [[0, 1], [2]] output_shape [1, 2, 16] : memref<2x16xf32, strided<[32, 1], offset: 16>> into memref<1x2x16xf32, strided<[64, 32, 1], offset: 16>>
    %expand_shape_3 = memref.expand_shape %arg2 [[0, 1], [2]] output_shape [1, 16, 32] : memref<16x32xf32> into memref<1x16x32xf32>
    %view_4 = memref.view %0[%c256][] : memref<?xi8> to memref<1x2x32xf32>
    baton.internal.gemm %expand_shape_2, %expand_shape_3 into %view_4 : memref<1x2x16xf32, strided<[64, 32, 1], offset: 16>>, memref<1x16x32xf32>, memref<1x2x32xf32>
    %collapse_shape_5 = memref.collapse_shape %view_4 [[0, 1], [2]] : memref<1x2x32xf32> into memref<2x32xf32>
    %view_6 = memref.view %0[%c512][] : memref<?xi8> to memref<2x32xf32>
    baton.internal.launch @kernels::@map_2x32 tasks %c64 work %c1792(%collapse_shape_5, %collapse_shape, %view_6 : memref<2x32xf32>, memref<2x32xf32>, memref<2x32xf32>)
    %subview_7 = memref.subview %view_6[0, 0] [2, 16] [1, 1] : memref<2x32xf32> to memref<2x16xf32, strided<[32, 1]>>
    baton.yield()
    %expand_shape_8 = memref.expand_shape %subview_7 [[0, 1], [2]] output_shape [1, 2, 16] : memref<2x16xf32, strided<[32, 1]>> into memref<1x2x16xf32, strided<[64, 32, 1]>>
    %expand_shape_9 = memref.expand_shape %arg3 [[0, 1], [2]] output_shape [1, 16, 32] : memref<16x32xf32> into memref<1x16x32xf32>
    baton.internal.use_weights 0
    baton.internal.gemm %expand_shape_8, %expand_shape_9 into %view : memref<1x2x16xf32, strided<[64, 32, 1]>>, memref<1x16x32xf32>, memref<1x2x32xf32>
    %subview_10 = memref.subview %view_6[0, 16] [2, 16] [1, 1] : memref<2x32xf32> to memref<2x16xf32, strided<[32, 1], offset: 16>>
    baton.yield()
    %expand_shape_11 = memref.expand_shape %subview_10 [[0, 1], [2]] output_shape [1, 2, 16] : memref<2x16xf32, strided<[32, 1], offset: 16>> into memref<1x2x16xf32, strided<[64, 32, 1], offset: 16>>
    %expand_shape_12 = memref.expand_shape %arg4 [[0, 1], [2]] output_shape [1, 16, 32] : memref<16x32xf32> into memref<1x16x32xf32>
    baton.internal.use_weights 1
    baton.internal.gemm %expand_shape_11, %expand_shape_12 into %view_4 : memref<1x2x16xf32, strided<[64, 32, 1], offset: 16>>, memref<1x16x32xf32>, memref<1x2x32xf32>
    baton.internal.launch @kernels::@map_2x32 tasks %c64 work %c1792(%collapse_shape_5, %collapse_shape, %view_6 : memref<2x32xf32>, memref<2x32xf32>, memref<2x32xf32>)
    baton.yield()
    %expand_shape_13 = memref.expand_shape %arg5 [[0, 1], [2]] output_shape [1, 16, 32] : memref<16x32xf32> into memref<1x16x32xf32>
    baton.internal.use_weights 2
    baton.internal.gemm %expand_shape_8, %expand_shape_13 into %view : memref<1x2x16xf32, strided<[64, 32, 1]>>, memref<1x16x32xf32>, memref<1x2x32xf32>
    baton.yield()
    %expand_shape_14 = memref.expand_shape %arg6 [[0, 1], [2]] output_shape [1, 16, 32] : memref<16x32xf32> into memref<1x16x32xf32>
    baton.internal.use_weights 3
    baton.internal.gemm %expand_shape_11, %expand_shape_14 into %view_4 : memref<1x2x16xf32, strided<[64, 32, 1], offset: 16>>, memref<1x16x32xf32>, memref<1x2x32xf32>
    baton.internal.launch @kernels::@map_2x32 tasks %c64 work %c1792(%collapse_shape_5, %collapse_shape, %view_6 : memref<2x32xf32>, memref<2x32xf32>, memref<2x32xf32>)
    baton.yield()
    %expand_shape_15 = memref.expand_shape %arg7 [[0, 1], [2]] output_shape [1, 16, 32] : memref<16x32xf32> into memref<1x16x32xf32>
    baton.internal.use_weights 4
    baton.internal.gemm %expand_shape_8, %expand_shape_15 into %view : memref<1x2x16xf32, strided<[64, 32, 1]>>, memref<1x16x32xf32>, memref<1x2x32xf32>
    baton.yield()
    %expand_shape_16 = memref.expand_shape %arg8 [[0, 1], [2]] output_shape [1, 16, 32] : memref<16x32xf32> into memref<1x16x32xf32>
    baton.internal.use_weights 5
    baton.internal.gemm %expand_shape_11, %expand_shape_16 into %view_4 : memref<1x2x16xf32, strided<[64, 32, 1], offset: 16>>, memref<1x16x32xf32>, memref<1x2x32xf32>
    %1 = baton.internal.result_buffer 0() : memref<2x32xf32>
    baton.internal.launch @kernels::@map_2x32 tasks %c64 work %c1792(%collapse_shape_5, %collapse_shape, %1 : memref<2x32xf32>, memref<2x32xf32>, memref<2x32xf32>)
    return
  }
  module @kernels {
    func.func private @map_2x32(%arg0: memref<2x32xf32>, %arg1: memref<2x32xf32>, %arg2: memref<2x32xf32>) attributes {baton.kernel} {
      %cst = arith.constant 1.19825836E-6 : f32
      %cst_0 = arith.constant 1.18534706E-4 : f32
      %cst_1 = arith.constant 0.00226843474 : f32
      %cst_2 = arith.constant 0.00489352504 : f32
      %cst_3 = arith.constant -2.76076837E-16 : f32
      %cst_4 = arith.constant 2.00018794E-13 : f32
      %cst_5 = arith.constant -8.60467184E-11 : f32
      %cst_6 = arith.constant 5.12229725E-8 : f32
      %cst_7 = arith.constant 1.48572235E-5 : f32
      %cst_8 = arith.constant 6.37261954E-4 : f32
      %cst_9 = arith.constant 0.00489352457 : f32
      %cst_10 = arith.constant 4.000000e-04 : f32
      %cst_11 = arith.constant 7.99881172 : f32
      %cst_12 = arith.constant -7.99881172 : f32
      %c64 = arith.constant 64 : index
      %c256 = arith.constant 256 : index
      %c32 = arith.constant 32 : index
      %block_id_x = gpu.block_id  x
      %0 = arith.muli %block_id_x, %c256 : index
      %thread_id_x = gpu.thread_id  x
      %1 = arith.addi %0, %thread_id_x : index
      %2 = arith.cmpi ult, %1, %c64 : index
      scf.if %2 {
        %3 = arith.remui %1, %c32 : index
        %4 = arith.divui %1, %c32 : index
        %5 = memref.load %arg0[%4, %3] : memref<2x32xf32>
        %6 = memref.load %arg1[%4, %3] : memref<2x32xf32>
        %7 = arith.addf %5, %6 : f32
        %8 = arith.cmpf ult, %7, %cst_11 : f32
        %9 = arith.select %8, %7, %cst_11 : f32
        %10 = arith.cmpf ugt, %9, %cst_12 : f32
        %11 = arith.select %10, %9, %cst_12 : f32
        %12 = math.absf %7 : f32
        %13 = arith.cmpf olt, %12, %cst_10 : f32
        %14 = arith.mulf %11, %11 : f32
        %15 = math.fma %14, %cst_3, %cst_4 : f32
        %16 = math.fma %14, %15, %cst_5 : f32
        %17 = math.fma %14, %16, %cst_6 : f32
        %18 = math.fma %14, %17, %cst_7 : f32
        %19 = math.fma %14, %18, %cst_8 : f32
        %20 = math.fma %14, %19, %cst_9 : f32
        %21 = arith.mulf %11, %20 : f32
        %22 = math.fma %14, %cst, %cst_0 : f32
        %23 = math.fma %14, %22, %cst_1 : f32
        %24 = math.fma %14, %23, %cst_2 : f32
        %25 = arith.divf %21, %24 : f32
        %26 = arith.select %13, %11, %25 : f32
        memref.store %26, %arg2[%4, %3] : memref<2x32xf32>
      }
      return
    }
  }
}

