# RUN: %torch %s
"""What ONNX's node tests leave out: symbolic sizes, control flow, functions and old opsets."""

import numpy as np
from onnx_graphs import check, refuse, write

import baton
import harness
from harness import assert_close, integers, new_directory, normal


def test_sizes_outside_the_guess_compile_again_and_an_artefact_refuses_them():
    path = write("""g (float[n, length] x) => (float[n, ?] y)
        <int64[1] start = {0}, int64[1] end = {4}, int64[1] axis = {1}> {
          y = Slice(x, start, end, axis)
        }""")
    program = check(path, [normal(2, 9)], [normal(3, 4)], microbatches=2)
    program.save(saved := new_directory() / "m.baton")
    refuse(lambda: baton.load(saved)(normal(2, 3)), "(Slice) was compiled for length >= 4")
    check(path, *([normal(2, length)] for length in (3, 9, 2, 1)), compiles=2)


def test_sizes_without_names_and_sizes_that_are_sums():
    path = write("""g (float[?, past] old, float[?, new] x, float[?, total] mask)
        => (float[?, ?] y) {
          both = Concat<axis = 1>(old, x)
          y = Mul(both, mask)
        }""")
    calls = [[normal(n, p), normal(n, s), normal(n, p + s)] for n, p, s in [(4, 3, 1), (2, 5, 2)]]
    check(path, *calls, microbatches=2)
    empty, spread = [normal(2, 0), *normal(2, 2, 3)], [*normal(2, 2, 3), normal(1, 1)]
    check(path, empty, spread, compiles=3)


def test_an_input_that_decides_a_shape():
    path = write(
        "g (float[n, 6] x, int64[3] shape) => (float[?, ?, ?] y) { y = Reshape(x, shape) }"
    )
    first, second = np.array([-1, 2, 3]), np.array([-1, 3, 2])
    program = check(
        path, [normal(2, 6), first], [normal(2, 6), second], [normal(5, 6), first], compiles=2
    )
    program.save(saved := new_directory() / "m.baton")
    refuse(lambda: baton.load(saved)(normal(2, 6), second), "compiled for shape = [-1, 2, 3]")


def test_a_size_that_has_no_formula():
    path = write("""g (float[n, area] x) => (float[n, ?, ?] y) <int64[1] keep = {0}> {
          area = Shape<start = 1>(x)
          real = Cast<to = 1>(area)
          root = Sqrt(real)
          side = Cast<to = 7>(root)
          shape = Concat<axis = 0>(keep, side, side)
          y = Reshape(x, shape)
        }""")
    check(path, [normal(2, 9)], [normal(2, 16)], [normal(2, 9)], compiles=2)


def test_one_element_of_each_row_is_picked_in_micro_batches():
    path = write("""g (float[n, length, 3] x, int64[n] places)
        => (float[n, 3] y, float[n, 3] z, float[n, length, 3] marked)
        <int64 zero = {0}, int64 one = {1}, int64[1] last = {1}> {
          shape = Shape(x)
          count = Gather(shape, zero)
          length = Gather(shape, one)
          rows = Range(zero, count, one)
          starts = Mul(rows, length)
          flat_places = Add(places, starts)
          flat = Flatten<axis = 2>(x)
          y = Gather(flat, flat_places)
          left = Unsqueeze(rows, last)
          right = Unsqueeze(places, last)
          pairs = Concat<axis = 1>(left, right)
          z = GatherND(x, pairs)
          marked = ScatterND<reduction = "add">(x, pairs, y)
        }""")
    calls = [[normal(n, s, 3), integers(0, s, n)] for n, s in [(5, 4), (2, 7)]]
    split, backwards = check(path, *calls, microbatches=2), [normal(2, 4, 3), np.array([0, -1])]
    refuse(lambda: split(*backwards), "(Gather)", "another row", "one micro-batch")
    check(path, backwards)


def test_sizes_wrap_around_and_are_rounded_as_their_types_are():
    path = write("""g (float[n] x) => (int64[1] y, int64[1] z, bool[1] is_small)
        <int32[1] large = {1000000000}, float[1] odd = {4001}, float[1] five = {5}> {
          size = Shape(x)
          narrow = Cast<to = 6>(size)
          wrapped = Mul(narrow, large)
          y = Cast<to = 7>(wrapped)
          real = Cast<to = 1>(size)
          once = Mul(real, odd)
          twice = Mul(once, odd)
          z = Cast<to = 7>(twice)
          gap = Sub(real, five)
          ratio = Div(odd, gap)
          is_small = Less(ratio, odd)
        }""")
    assert [y.item() for y in baton.load(path)(normal(5))] == [705032704, 80040008, False]


def test_values_at_the_ends_of_their_types():
    path = write("""g (int32[3] x, int64[3] n, float[3] real)
        => (int32[1] mean, int32[1] norm, int32[3] power, uint8[3] level) <float step = {1}> {
          mean = ReduceMean(x)
          norm = ReduceL2(x)
          power = Pow(x, n)
          level = QuantizeLinear(real, step)
        }""")
    inputs = np.int32([0, 2**30, 2**30]), np.array([2**32, 0, 1]), np.float32([np.nan, 3, np.inf])
    results = [y.tolist() for y in baton.load(path)(*inputs)]
    assert results == [[2**31 // 3], [int(2**30.5)], [0, 1, 2**30], [0, 3, 255]], results


def test_a_loop_whose_count_is_data_and_one_that_never_starts():
    path = write("""g (float[n] x, int64[100] counts) => (float[n] y, float[n] z, float[?, n] all)
        <bool no = {0}> {
          count = ReduceMax<keepdims = 0>(counts)
          y = Loop(count, "", x) <body = a (int64 i, bool was, float[n] old)
          => (bool goes_on, float[n] new) { new = Add(old, x) goes_on = Identity(was) }>
          z, all = Loop(count, no, x) <body = b (int64 i, bool was, float[n] old)
          => (bool was, float[n] new, float[n] old) { new = Neg(old) }>
        }""")
    x = normal(2)
    assert_close(baton.load(path)(x, np.arange(100) % 4), [4 * x, x, normal(0, 2)])


def test_branches_loops_and_functions():
    path = write("""g (float[n] x) => (float[n] y, float[n] z)
        <float limit = {100}, bool yes = {1}> {
          total = ReduceSum<keepdims = 0>(x)
          is_large = Greater(total, limit)
          y = If(is_large) <
            then_branch = a () => (float[n] p) { p = own.Leak(x) },
            else_branch = b () => (float[n] q) { q = own.Leak<slope = 0.25>(x) }>
          z = Loop("", yes, x) <body = c (int64 i, bool was, float[n] old)
          => (bool goes_on, float[n] new) {
            new = Add(old, old)
            most = ReduceL1<keepdims = 0>(new)
            goes_on = Less(most, limit)
          }>
        }
        <domain: "own", opset_import: ["" : 18]>
        Leak <slope: float = 0.5> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }""")
    check(path, [np.float32([-1, 2, 3])], [np.float32([-8, 200])])


def test_a_branch_that_changes_shapes_follows_its_input():
    path = write("""g (float[n] x, bool[1] doubles) => (float[?] y) {
          y = If(doubles) <
            then_branch = a () => (float[?] p) { p = Concat<axis = 0>(x, x) },
            else_branch = b () => (float[?] q) { q = Neg(x) }>
        }""")
    calls = [[normal(n), np.array([n % 2 == 0])] for n in (2, 3, 4, 5)]
    check(path, *calls, compiles=2)


def test_old_opsets():
    path = write(
        """g (float[n, 2, h, w] x) => (float[n, ?, ?, ?] y, int64[1, ?] count)
        <float[4] scales = {1, 1, 2, 1.5}, int64[1] second = {2}> {
          large = Upsample<mode = "linear">(x, scales)
          padded = Pad<pads = [0, 0, 1, 0, 0, 0, 2, -1], value = 0.5>(large)
          part = Slice<starts = [1], ends = [-1], axes = [2]>(padded)
          clipped = Clip<min = -0.5>(part)
          y = Softmax(clipped)
          shape = Shape(x)
          height = Gather(shape, second)
          ones = ConstantOfShape<value = int64[1] {1}>(height)
          count = NonZero(ones)
        }""",
        9,
    )
    check(path, [normal(2, 2, 3, 4)], [normal(3, 2, 5, 7)])


def test_opsets_that_onnx_has_to_convert():
    text = """g (float[3, 3] x, float[3] bias) => (float[3, 3] y) {
      product = MatMul(x, w)
      y = Add<broadcast = 1>(product, bias)
    }"""
    x, w, bias = normal(3, 3), normal(3, 3), normal(3)
    assert_close(baton.load(write(text, 6, w=w))(x, bias), [x @ w + bias])
    path = write(text.replace("= 1>", "= 1, axis = 0>"), 6, w=w)
    refuse(lambda: baton.load(path), "opset 6", "(Add) broadcasts from an axis")


def test_sequences_of_different_lengths():
    path = write(
        """g (float[steps, n, 4] x, int32[n] lengths) => (float[?, 2, n, 3] y, float[2, n, 3] h) {
          y, h = LSTM<hidden_size = 3, direction = "bidirectional", clip = 0.8>(
            x, w, r, b, lengths, "", "", p)
        }""",
        w=normal(2, 12, 4),
        r=normal(2, 12, 3),
        b=normal(2, 24),
        p=normal(2, 9),
    )
    calls = [normal(5, 3, 4), np.int32([5, 0, 2])], [normal(2, 2, 4), np.int32([1, 2])]
    program = check(path, *calls, batch=(0, 1), microbatches=2)
    refuse(lambda: program(normal(2, 2, 4), np.int32([1, -1])), "(LSTM)", "length of a sequence")


harness.main()
