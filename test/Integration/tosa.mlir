// RUN: %python -m compare %s

!x = tensor<?x6xf32>
!i = tensor<?x6xi32>
!b = tensor<?x6xi1>
!image = tensor<?x8x8x3xf32>
!one = tensor<1xf32>
!byte = tensor<1xi8>

// CASE float_elementwise
func.func @main(%x: !x, %y: !x, %bias: tensor<1x6xf32>, %scale: tensor<?x1xf32>) -> (!x, !x, !b) {
  %shift = "tosa.const"() {values = dense<0> : !byte} : () -> !byte
  %zero = "tosa.const"() {values = dense<0.0> : !one} : () -> !one
  %0 = tosa.add %x, %bias : (!x, tensor<1x6xf32>) -> !x
  %1 = tosa.mul %0, %scale, %shift : (!x, tensor<?x1xf32>, !byte) -> !x
  %2 = tosa.sigmoid %1 : (!x) -> !x
  %3 = tosa.pow %2, %y : (!x, !x) -> !x
  %4 = tosa.rsqrt %3 : (!x) -> !x
  %5 = tosa.clamp %4 {min_val = 0.5 : f32, max_val = 2.0 : f32} : (!x) -> !x
  %6 = tosa.negate %y, %zero, %zero : (!x, !one, !one) -> !x
  %7 = tosa.erf %6 : (!x) -> !x
  %8 = tosa.greater %x, %y : (!x, !x) -> !b
  %9 = tosa.select %8, %7, %bias : (!b, !x, tensor<1x6xf32>) -> !x
  %10 = tosa.maximum %9, %x {nan_mode = IGNORE} : (!x, !x) -> !x
  return %5, %10, %8 : !x, !x, !b
}

// CASE integer_elementwise
func.func @main(%a: !i, %b: !i, %x: !x) -> (!i, !i, !b) {
  %shift = "tosa.const"() {values = dense<2> : !byte} : () -> !byte
  %seven = "tosa.const"() {values = dense<-7> : tensor<1x1xi32>} : () -> tensor<1x1xi32>
  %0 = tosa.logical_left_shift %seven, %a : (tensor<1x1xi32>, !i) -> !i
  %1 = tosa.arithmetic_right_shift %0, %b {round = true} : (!i, !i) -> !i
  %2 = tosa.mul %1, %a, %shift : (!i, !i, !byte) -> !i
  %3 = tosa.intdiv %2, %seven : (!i, tensor<1x1xi32>) -> !i
  %4 = tosa.cast %x : (!x) -> !i
  %5 = tosa.clz %4 : (!i) -> !i
  %6 = tosa.bitwise_xor %5, %2 : (!i, !i) -> !i
  %7 = tosa.equal %a, %b : (!i, !i) -> !b
  %8 = tosa.logical_not %7 : (!b) -> !b
  return %3, %6, %8 : !i, !i, !b
}

// CASE reductions
func.func @main(%x: !x, %flags: !b) -> (!x, tensor<?xi32>, tensor<?x1xi1>) {
  %shift = "tosa.const"() {values = dense<0> : !byte} : () -> !byte
  %most = tosa.reduce_max %x {axis = 1 : i32} : (!x) -> tensor<?x1xf32>
  %d = tosa.sub %x, %most : (!x, tensor<?x1xf32>) -> !x
  %e = tosa.exp %d : (!x) -> !x
  %sum = tosa.reduce_sum %e {axis = 1 : i32} : (!x) -> tensor<?x1xf32>
  %r = tosa.reciprocal %sum : (tensor<?x1xf32>) -> tensor<?x1xf32>
  %softmax = tosa.mul %e, %r, %shift : (!x, tensor<?x1xf32>, !byte) -> !x
  %where = tosa.argmax %x {axis = 1 : i32} : (!x) -> tensor<?xi32>
  %all = tosa.reduce_all %flags {axis = 1 : i32} : (!b) -> tensor<?x1xi1>
  return %softmax, %where, %all : !x, tensor<?xi32>, tensor<?x1xi1>
}

// CASE sum_over_the_batch
func.func @main(%x: !x) -> tensor<1x6xf32> {
  %y = tosa.reduce_sum %x {axis = 0 : i32} : (!x) -> tensor<1x6xf32> // mixes rows
  return %y : tensor<1x6xf32>
}

// CASE reversed_batch
func.func @main(%x: !x) -> !x {
  %y = tosa.reverse %x {axis = 0 : i32} : (!x) -> !x // mixes rows
  return %y : !x
}

// CASE layouts
func.func @main(%x: !x) -> (tensor<2x?x3xf32>, tensor<?x18xf32>, tensor<?x5xf32>) {
  %deep = tosa.const_shape {values = dense<[-1, 2, 3]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %twice = tosa.const_shape {values = dense<[1, 2]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %start = tosa.const_shape {values = dense<[0, 2]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %size = tosa.const_shape {values = dense<[-1, 2]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %edges = tosa.const_shape {values = dense<[0, 0, 1, 2]> : tensor<4xindex>} : () -> !tosa.shape<4>
  %fill = "tosa.const"() {values = dense<3.0> : !one} : () -> !one
  %0 = tosa.reshape %x, %deep : (!x, !tosa.shape<3>) -> tensor<?x2x3xf32>
  %1 = tosa.transpose %0 {perms = array<i32: 1, 0, 2>} : (tensor<?x2x3xf32>) -> tensor<2x?x3xf32>
  %2 = tosa.tile %x, %twice : (!x, !tosa.shape<2>) -> tensor<?x12xf32>
  %3 = tosa.reverse %x {axis = 1 : i32} : (!x) -> !x
  %4 = tosa.concat %2, %3 {axis = 1 : i32} : (tensor<?x12xf32>, !x) -> tensor<?x18xf32>
  %5 = tosa.slice %x, %start, %size : (!x, !tosa.shape<2>, !tosa.shape<2>) -> tensor<?x2xf32>
  %6 = tosa.pad %5, %edges, %fill : (tensor<?x2xf32>, !tosa.shape<4>, !one) -> tensor<?x5xf32>
  return %1, %4, %6 : tensor<2x?x3xf32>, tensor<?x18xf32>, tensor<?x5xf32>
}

// CASE linear_layer
func.func @main(%x: tensor<?x4x6xf32>, %w: tensor<1x6x3xf32> {baton.param = "w"}) -> tensor<?x4x4xf32> {
  %zero = "tosa.const"() {values = dense<0.0> : !one} : () -> !one
  %flat = tosa.const_shape {values = dense<[1, -1, 6]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %back = tosa.const_shape {values = dense<[-1, 4, 3]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %0 = tosa.reshape %x, %flat : (tensor<?x4x6xf32>, !tosa.shape<3>) -> tensor<1x?x6xf32>
  %1 = tosa.matmul %0, %w, %zero, %zero : (tensor<1x?x6xf32>, tensor<1x6x3xf32>, !one, !one) -> tensor<1x?x3xf32>
  %2 = tosa.reshape %1, %back : (tensor<1x?x3xf32>, !tosa.shape<3>) -> tensor<?x4x3xf32>
  %3 = tosa.transpose %2 {perms = array<i32: 0, 2, 1>} : (tensor<?x4x3xf32>) -> tensor<?x3x4xf32>
  %4 = tosa.matmul %2, %3, %zero, %zero : (tensor<?x4x3xf32>, tensor<?x3x4xf32>, !one, !one) -> tensor<?x4x4xf32>
  return %4 : tensor<?x4x4xf32>
}

// CASE convolutions_and_pooling
func.func @main(%x: !image, %w: tensor<4x3x3x3xf32> {baton.param = "w"}, %bias: tensor<4xf32> {baton.param = "b"},
                %d: tensor<3x3x4x1xf32> {baton.param = "d"}) -> (tensor<?x4x4x4xf32>, tensor<?x4x4x4xf32>) {
  %zero = "tosa.const"() {values = dense<0.0> : !one} : () -> !one
  %0 = tosa.conv2d %x, %w, %bias, %zero, %zero
      {acc_type = f32, pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>}
      : (!image, tensor<4x3x3x3xf32>, tensor<4xf32>, !one, !one) -> tensor<?x8x8x4xf32>
  %1 = tosa.depthwise_conv2d %0, %d, %bias, %zero, %zero
      {acc_type = f32, pad = array<i64: 0, 1, 0, 1>, stride = array<i64: 2, 2>, dilation = array<i64: 1, 1>}
      : (tensor<?x8x8x4xf32>, tensor<3x3x4x1xf32>, tensor<4xf32>, !one, !one) -> tensor<?x4x4x4xf32>
  %2 = tosa.avg_pool2d %1, %zero, %zero
      {acc_type = f32, kernel = array<i64: 3, 3>, pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>}
      : (tensor<?x4x4x4xf32>, !one, !one) -> tensor<?x4x4x4xf32>
  %3 = tosa.max_pool2d %0 {kernel = array<i64: 2, 2>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 2>}
      : (tensor<?x8x8x4xf32>) -> tensor<?x4x4x4xf32>
  return %2, %3 : tensor<?x4x4x4xf32>, tensor<?x4x4x4xf32>
}

// CASE transposed_convolution
func.func @main(%x: tensor<5x4x4x3xf32>, %w: tensor<2x3x3x3xf32> {baton.param = "w"}, %bias: tensor<2xf32>)
    -> (tensor<5x6x6x2xf32>, tensor<5x9x9x2xf32>) {
  %zero = "tosa.const"() {values = dense<0.0> : !one} : () -> !one
  %0 = tosa.transpose_conv2d %x, %w, %bias, %zero, %zero
      {acc_type = f32, out_pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>}
      : (tensor<5x4x4x3xf32>, tensor<2x3x3x3xf32>, tensor<2xf32>, !one, !one) -> tensor<5x6x6x2xf32>
  %1 = tosa.transpose_conv2d %x, %w, %bias, %zero, %zero
      {acc_type = f32, out_pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 2>}
      : (tensor<5x4x4x3xf32>, tensor<2x3x3x3xf32>, tensor<2xf32>, !one, !one) -> tensor<5x9x9x2xf32>
  return %0, %1 : tensor<5x6x6x2xf32>, tensor<5x9x9x2xf32>
}

// CASE resize
func.func @main(%x: !image) -> (tensor<?x15x15x3xf32>, tensor<?x15x15x3xf32>) {
  %scale = tosa.const_shape {values = dense<[2, 1, 2, 1]> : tensor<4xindex>} : () -> !tosa.shape<4>
  %none = tosa.const_shape {values = dense<0> : tensor<2xindex>} : () -> !tosa.shape<2>
  %0 = tosa.resize %x, %scale, %none, %none {mode = BILINEAR}
      : (!image, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<?x15x15x3xf32>
  %1 = tosa.resize %x, %scale, %none, %none {mode = NEAREST_NEIGHBOR}
      : (!image, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<?x15x15x3xf32>
  return %0, %1 : tensor<?x15x15x3xf32>, tensor<?x15x15x3xf32>
}

// CASE gather
func.func @main(%x: tensor<?x4x6xf32>, %at: tensor<?x2xi32>, %table: tensor<1x4x6xf32> {baton.param = "t"})
    -> (tensor<?x2x6xf32>, tensor<1x?x6xf32>) {
  %0 = tosa.gather %x, %at : (tensor<?x4x6xf32>, tensor<?x2xi32>) -> tensor<?x2x6xf32>
  %flat = tosa.const_shape {values = dense<[1, -1]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %tokens = tosa.reshape %at, %flat : (tensor<?x2xi32>, !tosa.shape<2>) -> tensor<1x?xi32>
  %1 = tosa.gather %table, %tokens : (tensor<1x4x6xf32>, tensor<1x?xi32>) -> tensor<1x?x6xf32>
  return %0, %1 : tensor<?x2x6xf32>, tensor<1x?x6xf32>
}

// CASE scatter
func.func @main(%x: tensor<?x4x6xf32>, %at: tensor<?x1xi32>, %new: tensor<?x1x6xf32>) -> tensor<?x4x6xf32> {
  %y = tosa.scatter %x, %at, %new : (tensor<?x4x6xf32>, tensor<?x1xi32>, tensor<?x1x6xf32>) -> tensor<?x4x6xf32>
  return %y : tensor<?x4x6xf32>
}

// CASE fourier
func.func @main(%x: tensor<?x4x8xf32>) -> (tensor<?x4x5xf32>, tensor<?x4x8xf32>) {
  %r:2 = tosa.rfft2d %x : (tensor<?x4x8xf32>) -> (tensor<?x4x5xf32>, tensor<?x4x5xf32>)
  %c:2 = tosa.fft2d %x, %x {inverse = true} : (tensor<?x4x8xf32>, tensor<?x4x8xf32>) -> (tensor<?x4x8xf32>, tensor<?x4x8xf32>)
  return %r#1, %c#0 : tensor<?x4x5xf32>, tensor<?x4x8xf32>
}

// CASE quantised
func.func @main(%x: tensor<?x4x4x3xi8>, %w: tensor<2x3x3x3xi8> {baton.param = "w"}, %bias: tensor<2xi32>,
                %table: tensor<256xi8>) -> (tensor<?x2x2x2xi8>, tensor<?x4x4x2xi8>) {
  %zx = "tosa.const"() {values = dense<-20> : !byte} : () -> !byte
  %zw = "tosa.const"() {values = dense<0> : !byte} : () -> !byte
  %zero = "tosa.const"() {values = dense<0> : tensor<1xi32>} : () -> tensor<1xi32>
  %scales = "tosa.const"() {values = dense<[1073741824, 1500000000]> : tensor<2xi32>} : () -> tensor<2xi32>
  %shifts = "tosa.const"() {values = dense<[33, 34]> : tensor<2xi8>} : () -> tensor<2xi8>
  %0 = tosa.conv2d %x, %w, %bias, %zx, %zw
      {acc_type = i32, pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>}
      : (tensor<?x4x4x3xi8>, tensor<2x3x3x3xi8>, tensor<2xi32>, !byte, !byte) -> tensor<?x4x4x2xi32>
  %1 = tosa.rescale %0, %scales, %shifts, %zero, %zx
      {scale32 = true, rounding_mode = DOUBLE_ROUND, per_channel = true, input_unsigned = false, output_unsigned = false}
      : (tensor<?x4x4x2xi32>, tensor<2xi32>, tensor<2xi8>, tensor<1xi32>, !byte) -> tensor<?x4x4x2xi8>
  %2 = tosa.avg_pool2d %1, %zx, %zx
      {acc_type = i32, kernel = array<i64: 2, 2>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 2>}
      : (tensor<?x4x4x2xi8>, !byte, !byte) -> tensor<?x2x2x2xi8>
  %3 = tosa.table %1, %table : (tensor<?x4x4x2xi8>, tensor<256xi8>) -> tensor<?x4x4x2xi8>
  return %2, %3 : tensor<?x2x2x2xi8>, tensor<?x4x4x2xi8>
}

// CASE control_flow
!n = tensor<i32>
func.func @main(%x: !x, %flag: tensor<i1>, %limit: !n) -> !x {
  %start = "tosa.const"() {values = dense<-1> : !n} : () -> !n
  %a = tosa.cond_if %flag : tensor<i1> -> !x {
    %t = tosa.tanh %x : (!x) -> !x
    tosa.yield %t : !x
  } else {
    %t = tosa.abs %x : (!x) -> !x
    tosa.yield %t : !x
  }
  %r:2 = tosa.while_loop (%i = %start, %h = %a) : (!n, !x) -> (!n, !x) {
    %more = tosa.greater %limit, %i : (!n, !n) -> tensor<i1>
    tosa.yield %more : tensor<i1>
  } do {
  ^bb0(%i: !n, %h: !x):
    %j = tosa.sub %i, %start : (!n, !n) -> !n
    %next = tosa.add %h, %x : (!x, !x) -> !x
    tosa.yield %j, %next : !n, !x
  }
  return %r#1 : !x
}
