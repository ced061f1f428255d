// What the parsers and verifiers of the dialect's ops refuse.
// RUN: baton-opt %s --split-input-file --verify-diagnostics

func.func @unknown_peer(%x: tensor<2xf32>) {
  // expected-error @below {{custom op 'baton.send' expected 'next', 'prev' or 'stage N'}}
  %t = baton.send %x to everyone : tensor<2xf32>
  return
}

// -----

func.func @no_stage_number() {
  // expected-error @below {{custom op 'baton.recv' expected integer value}}
  %t = baton.recv from stage : tensor<2xf32>
  return
}

// -----

func.func @send_to_negative_stage(%x: tensor<2xf32>) {
  // expected-error @below {{'baton.send' op stages are numbered from 0, but the peer is stage -1}}
  %t = baton.send %x to stage -1 : tensor<2xf32>
  return
}

// -----

func.func @recv_from_negative_stage() {
  // expected-error @below {{'baton.recv' op stages are numbered from 0, but the peer is stage -2}}
  %t = baton.recv from stage -2 : tensor<2xf32>
  return
}

// -----

func.func @next_with_a_number(%x: tensor<2xf32>) {
  // expected-error @below {{'baton.send' op must have a stage number exactly when its peer is 'stage'}}
  %t = "baton.send"(%x) <{peer = 0 : i32, stage = 1}> : (tensor<2xf32>) -> !baton.ticket<>
  return
}

// -----

func.func @stage_without_a_number() {
  // expected-error @below {{'baton.recv' op must have a stage number exactly when its peer is 'stage'}}
  %t = "baton.recv"() <{peer = 2 : i32}> : () -> !baton.ticket<tensor<2xf32>>
  return
}

// -----

func.func @send_of_a_scalar(%x: f32) {
  // expected-error @below {{custom op 'baton.send' invalid kind of type specified: expected builtin.tensor, but found 'f32'}}
  %t = baton.send %x to next : f32
  return
}

// -----

func.func @recv_without_a_rank() {
  // expected-error @below {{custom op 'baton.recv' invalid kind of type specified: expected builtin.tensor, but found 'tensor<*xf32>'}}
  %t = baton.recv from prev : tensor<*xf32>
  return
}

// -----

// expected-error @below {{invalid kind of type specified: expected builtin.tensor, but found 'f32'}}
func.func private @ticket_for_a_scalar(!baton.ticket<f32>)

// -----

func.func @recv_of_nothing() {
  // expected-error @below {{'baton.recv' op result #0 must be a ticket for a tensor, but got '!baton.ticket<>'}}
  %t = "baton.recv"() <{peer = 1 : i32}> : () -> !baton.ticket<>
  return
}

// -----

func.func @send_with_a_value(%x: tensor<2xf32>) {
  // expected-error @below {{'baton.send' op result #0 must be a ticket without a value, but got '!baton.ticket<tensor<2xf32>>'}}
  %t = "baton.send"(%x) <{peer = 0 : i32}> : (tensor<2xf32>) -> !baton.ticket<tensor<2xf32>>
  return
}

// -----

func.func @wait_for_another_type(%t: !baton.ticket<tensor<2xf32>>) {
  // expected-error @below {{'baton.wait' op failed to infer returned types}}
  // expected-error @below {{'baton.wait' op inferred type(s) 'tensor<2xf32>' are incompatible with return type(s) of operation 'tensor<3xf32>'}}
  %x = "baton.wait"(%t) : (!baton.ticket<tensor<2xf32>>) -> tensor<3xf32>
  return
}

// -----

func.func @cut_that_changes_the_type(%x: tensor<2xf32>) {
  // expected-error @below {{'baton.cut' op failed to verify that all of {value, result} have same type}}
  %y = "baton.cut"(%x) : (tensor<2xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @recv_with_too_few_sizes(%n: index) {
  // expected-error @below {{'baton.recv' op needs one size for each '?' of 'tensor<?x?xf32>', but has 1}}
  %t = baton.recv from prev sizes(%n) : tensor<?x?xf32>
  return
}

// -----

func.func @arena_without_a_size() {
  // expected-error @below {{'baton.internal.arena' op needs one size for each '?' of 'memref<?xi8>', but has 0}}
  %m = baton.internal.arena() : memref<?xi8>
  return
}

// -----

func.func @message_with_a_spare_size(%n: index) {
  // expected-error @below {{'baton.internal.message_buffer' op needs one size for each '?' of 'memref<2xf32>', but has 1}}
  %m = baton.internal.message_buffer(%n) : memref<2xf32>
  return
}

// -----

func.func @result_without_a_size() {
  // expected-error @below {{'baton.internal.result_buffer' op needs one size for each '?' of 'memref<?xf32>', but has 0}}
  %m = baton.internal.result_buffer 0() : memref<?xf32>
  return
}

// -----

func.func @gemm_of_rank_two(%m: memref<2x2xf32>) {
  // expected-error @below {{'baton.internal.gemm' op needs operands of rank 3, or 4 for a packed rhs}}
  baton.internal.gemm %m, %m into %m : memref<2x2xf32>, memref<2x2xf32>, memref<2x2xf32>
  return
}

// -----

func.func @gemm_that_widens(%h: memref<1x2x2xf16>, %m: memref<1x2x2xf32>) {
  // expected-error @below {{'baton.internal.gemm' op needs lhs and out of one element type, but has 'f16' and 'f32'}}
  baton.internal.gemm %h, %m into %m : memref<1x2x2xf16>, memref<1x2x2xf32>, memref<1x2x2xf32>
  return
}

// -----

func.func @launch_of_nothing(%n: index) {
  // expected-error @below {{'baton.internal.launch' op must name a function that takes a range of tasks and then the arguments}}
  baton.internal.launch @missing tasks %n work %n
  return
}

// -----

func.func private @kernel(index, index, f32)
func.func @launch_with_other_arguments(%n: index) {
  // expected-error @below {{'baton.internal.launch' op must name a function that takes a range of tasks and then the arguments}}
  baton.internal.launch @kernel tasks %n work %n(%n : index)
  return
}

// -----

!t = tensor<1x4x4xf32>
func.func @bias_is_missing(%x: !t) -> !t {
  // expected-error @below {{'baton.internal.gemm' op needs the bias and the addend that `library` names, of rank 3 and out's type, and no regions or windows}}
  %y = baton.internal.gemm %x, %x into %x {library = #baton.library_product<bias = true>} : !t, !t, !t -> !t
  return %y : !t
}

// -----

!t = tensor<1x4x4xf32>
func.func @prologue_is_missing(%x: !t) -> !t {
  // expected-error @below {{'baton.internal.gemm' op needs a static depth, and a prologue from an element of lhs, and of each input of rank 3, to a factor}}
  %y = baton.internal.gemm %x, %x into %x {prologue} : !t, !t, !t -> !t
  return %y : !t
}

// -----

!t = tensor<4xf32>
func.func @roles_are_missing(%x: !t) -> !t {
  // expected-error @below {{'baton.internal.convolution' op needs operands of one float type, and a role from -1 to 3 for each of their dimensions}}
  %y = baton.internal.convolution %x, %x into %x {roles = array<i64: 3>, padding = array<i64: 0, 0>,
      strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>} : !t, !t, !t -> !t
  return %y : !t
}
