# RUN: %python %s
"""The TOSA ops that Baton lowers itself, against the specification's arithmetic in NumPy."""

import itertools

import numpy as np

import harness
from harness import assert_mentions, check, integers, normal, refuse

INF, NAN = np.inf, np.nan
LEAST = np.finfo(np.float32).min


def program(ops, takes, gives):
    return f"""!a = tensor<{takes}>
    !b = tensor<{gives}>
    func.func @main(%x: !a) -> !b {{ {ops} return %y : !b }}"""


def constant(name, value, element):
    kind = f"tensor<1x{element}>"
    return f'%{name} = "tosa.const"() {{values = dense<{value}> : {kind}}} : () -> {kind}\n'


def shape(name, values):
    count = len(values)
    attribute = f"values = dense<{list(values)}> : tensor<{count}xindex>"
    return f"%{name} = tosa.const_shape {{{attribute}}} : () -> !tosa.shape<{count}>\n"


ROWS = np.float32([[-INF, -INF], [INF, INF], [NAN, NAN], [NAN, -INF], [-INF, LEAST], [3, NAN]])


def test_extremes_of_infinities_and_nans():
    window = "kernel = array<i64: 1, 3>, pad = array<i64: 0, 0, 0, 1>, stride = array<i64: 1, 1>"
    for op, mode, function in [
        ("reduce_max", "PROPAGATE", np.maximum),
        ("reduce_max", "IGNORE", np.fmax),
        ("reduce_min", "PROPAGATE", np.minimum),
        ("reduce_min", "IGNORE", np.fmin),
        ("max_pool2d", "PROPAGATE", np.maximum),
        ("max_pool2d", "IGNORE", np.fmax),
    ]:
        options = window if "pool" in op else "axis = 2 : i32"
        ops = f"%y = tosa.{op} %x {{{options}, nan_mode = {mode}}} : (!a) -> !b"
        x = ROWS.reshape(6, 1, 2, 1)
        wanted = function.reduce(x, 2, keepdims=True)
        check(program(ops, "?x1x2x1xf32", "?x1x1x1xf32"), [x], [wanted], [(1, 2)], tolerance=0)


def test_argmax():
    x = np.tile(ROWS, 20)
    for mode, wanted in [("PROPAGATE", [0, 0, 0, 0, 1, 1]), ("IGNORE", [0, 0, 0, 1, 1, 0])]:
        ops = f"%y = tosa.argmax %x {{axis = 1 : i32, nan_mode = {mode}}} : (!a) -> !b"
        check(program(ops, "6x40xf32", "6xi32"), [x], [np.int32(wanted)], [(1, 2)])


def test_a_product_with_zero_keeps_a_nan():
    ops = constant("zero", 0.0, "f32") + constant("shift", 0, "i8")
    ops += "%y = tosa.mul %x, %zero, %shift : (!a, !a, tensor<1xi8>) -> !b"
    check(program(ops, "1xf32", "1xf32"), [np.float32([INF])], [np.float32([NAN])], [(1, 1)])


def average(x, kernel, stride, pad, finish):
    sizes = [(x.shape[i + 1] + sum(pad[i]) - kernel[i]) // stride[i] + 1 for i in (0, 1)]
    y = np.zeros((len(x), *sizes, x.shape[3]), x.dtype)
    for place in itertools.product(*map(range, sizes)):
        firsts = [place[i] * stride[i] - pad[i][0] for i in (0, 1)]
        rows, columns = (slice(max(f, 0), f + k) for f, k in zip(firsts, kernel, strict=True))
        window = x[:, rows, columns]
        y[:, place[0], place[1]] = finish(window, window.shape[1] * window.shape[2])
    return y


def test_averages_over_sizes_that_are_not_known():
    def in_integers(window, count):
        bits = (count - 1).bit_length()
        scaled = (window.astype(np.int64) + 3).sum((1, 2)) * (((2**30 + 1) << bits) // count)
        return (((scaled + (1 << (29 + bits))) >> (30 + bits)) + 100).clip(-128, 127)

    window = "kernel = array<i64: 3, 2>, pad = array<i64: 1, 1, 0, 1>, stride = array<i64: 2, 1>"
    for element, sums, points, x, finish in [
        ("f32", "f32", (0.0, 0.0), normal(4, 7, 5, 3), lambda window, _: window.mean((1, 2))),
        ("i8", "i32", (-3, 100), integers(-128, 128, 4, 7, 5, 3, dtype=np.int8), in_integers),
    ]:
        ops = constant("in", points[0], element) + constant("out", points[1], element)
        ops += f"%y = tosa.avg_pool2d %x, %in, %out {{acc_type = {sums}, {window}}}"
        ops += f" : (!a, tensor<1x{element}>, tensor<1x{element}>) -> !b"
        wanted = average(x, (3, 2), (2, 1), ((1, 1), (0, 1)), finish)
        check(program(ops, *[f"?x?x?x3x{element}"] * 2), [x], [wanted], [(1, 1), (1, 2)])


def test_integer_resizing():
    x = integers(-128, 128, 2, 3, 3, 2, dtype=np.int8)
    mix = np.zeros((6, 3), np.int32)
    for i in range(6):
        below, part = divmod(2 * i - 1, 4)
        mix[i, max(below, 0)] += 4 - part
        mix[i, min(below + 1, 2)] += part
    ops = shape("scale", [4, 2, 4, 2]) + shape("offset", [-1, -1]) + shape("border", [1, 1])
    ops += "%y = tosa.resize %x, %scale, %offset, %border {mode = BILINEAR}"
    ops += " : (!a, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> !b"
    wanted = np.einsum("yi,nijc,xj->nyxc", mix, x.astype(np.int32), mix)
    for takes, gives in [("2x3x3x2", "2x6x6x2"), ("?x?x?x2", "?x?x?x2")]:
        check(program(ops, f"{takes}xi8", f"{gives}xi32"), [x], [wanted], [(1, 2)])


def test_unsigned_integers():
    x = np.uint8([[0, 5, 127], [128, 199, 255]])
    for op, gives, wanted in [
        ("clamp %x {min_val = 10 : ui8, max_val = 200 : ui8}", "2x3xui8", x.clip(10, 200)),
        ("reduce_max %x {axis = 0 : i32}", "1x3xui8", x.max(0, keepdims=True)),
        ("argmax %x {axis = 0 : i32}", "3xi32", np.int32([1, 1, 1])),
        ("abs %x", "2x3xui8", x),
        ("cast %x", "2x3xui16", x.astype(np.uint16)),
        ("cast %x", "2x3xf32", x.astype(np.float32)),
    ]:
        check(program(f"%y = tosa.{op} : (!a) -> !b", "2x3xui8", gives), [x], [wanted], [(1, 1)])
    source = program("%y = tosa.cast %x : (!a) -> !b", "2x3xf32", "2x3xui8")
    check(source, [np.float32([[-3, 5.4, 127], [127.5, 199, 300]])], [x], [(1, 1)])


def test_what_the_specification_leaves_out_is_refused():
    ops = constant("zero", 0, "ui8")
    ops += "%y = tosa.negate %x, %zero, %zero : (!a, tensor<1xui8>, tensor<1xui8>) -> !b"
    assert_mentions(refuse(program(ops, "4xui8", "4xui8")), "does not define 'tosa.negate'")
    ops = shape("amounts", [-1, 1]) + constant("nine", 9.0, "f32")
    ops += "%y = tosa.pad %x, %amounts, %nine : (!a, !tosa.shape<2>, tensor<1xf32>) -> !b"
    assert_mentions(refuse(program(ops, "4xf32", "4xf32")), "must not be negative")


def test_a_sigmoid_keeps_small_results():
    x = np.float16([-12, -11.5, -3, 7.5, -INF, INF])
    source = program("%y = tosa.sigmoid %x : (!a) -> !b", "6xf16", "6xf16")
    check(source, [x], [np.float16(1 / (1 + np.exp(-np.float64(x))))], [(1, 1)], tolerance=0)


def test_an_infinity_in_a_transposed_convolution():
    x, kernel = normal(4, 3, 2, 2), normal(5, 3, 3, 2)
    x[0, 0, 0, 0] = INF
    whole = np.zeros((4, 7, 5, 5), np.float32)
    for i, j in itertools.product(range(3), repeat=2):
        whole[:, i : i + 5 : 2, j : j + 3 : 2] += np.einsum("nyxc,oc->nyxo", x, kernel[:, i, j])
    ops = constant("zero", 0.0, "f32") + constant("bias", 2.0, "f32")
    ops += f"""%k = "tosa.const"() {{values = dense<{kernel.tolist()}> : tensor<5x3x3x2xf32>}}
        : () -> tensor<5x3x3x2xf32>
    %y = tosa.transpose_conv2d %x, %k, %bias, %zero, %zero
        {{acc_type = f32, stride = array<i64: 2, 2>, out_pad = array<i64: -1, 1, 2, -1>}}
        : (!a, tensor<5x3x3x2xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>) -> !b"""
    wanted = np.pad(whole[:, 1:, :-1], [(0, 0), (0, 1), (2, 0), (0, 0)]) + 2
    check(program(ops, "4x3x2x2xf32", "4x7x6x5xf32"), [x], [wanted], [(1, 1), (2, 2)])


harness.main()
