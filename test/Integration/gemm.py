# RUN: %python %s
"""Matrix products at the sizes where tiles, panels and slices end."""

import platform

import numpy as np

import harness
import narrow_products
from harness import Model, assert_close, integers, normal

# Rows, depth and columns. The largest cross a block of rows and a slice of the sum.
SIZES = [(1, 1, 1), (1, 7, 9), (5, 3, 24), (7, 33, 25), (13, 1, 47), (600, 5, 8), (6, 7000, 17)]
ELEMENTS = {"f16": np.float16, "f32": np.float32, "f64": np.float64, "i8": np.int8, "i32": np.int32}


def build_products(shapes, factor, result, packed):
    """A program with one `c + a @ b` for each of `shapes`."""
    arguments, ops, types = [], [], []
    for i, (m, k, n) in enumerate(shapes):
        a, b, c = (
            f"tensor<{m}x{k}x{factor}>",
            f"tensor<{k}x{n}x{factor}>",
            f"tensor<{m}x{n}x{result}>",
        )
        param = f' {{baton.param = "b{i}"}}' if packed else ""
        arguments.append(f"%a{i}: {a}, %b{i}: {b}{param}, %c{i}: {c}")
        ops.append(f"%y{i} = linalg.matmul ins(%a{i}, %b{i} : {a}, {b}) outs(%c{i} : {c}) -> {c}")
        types.append(c)
    results = ", ".join(f"%y{i}" for i in range(len(shapes)))
    head = f"func.func @main({', '.join(arguments)}) -> ({', '.join(types)}) {{"
    return "\n".join([head, *ops, f"return {results} : {', '.join(types)} }}"])


def make_operands(m, k, n, factor, result):
    """Returns a, b, c and `c + a @ b`."""

    def make(element, *shape):
        if element.startswith("i"):
            return integers(-128, 128, *shape, dtype=ELEMENTS[element])
        return normal(*shape, dtype=ELEMENTS[element])

    a, b, c = make(factor, m, k), make(factor, k, n), make(result, m, n)
    return a, b, c, (c + a.astype(np.float64) @ b).astype(c.dtype)


def check_products(sizes, factor="f32", result="f32", *, packed, flags=()):
    inputs, weights, expected = [], {}, []
    for i, size in enumerate(sizes):
        a, b, c, y = make_operands(*size, factor, result)
        inputs += [a, c] if packed else [a, b, c]
        weights |= {f"b{i}": b} if packed else {}
        expected.append(y)
    model = Model(build_products(sizes, factor, result, packed), weights=weights, flags=flags)
    for threads in (1, 3):
        assert_close(model.run(inputs, "--threads", threads), expected)


def test_static_sizes():
    for packed in (True, False):
        check_products(SIZES, packed=packed)


def test_dynamic_sizes():
    model = Model(build_products(["???"], "f32", "f32", packed=False))
    for size in [*SIZES, (0, 3, 4), (3, 0, 4), (3, 4, 0)]:
        *inputs, y = make_operands(*size, "f32", "f32")
        assert_close(model.run(inputs), [y])


def test_element_types():
    for factor, result in [("f64", "f64"), ("f16", "f32"), ("f16", "f16"), ("i8", "i32")]:
        for packed in (True, False):
            check_products([(7, 33, 25)], factor, result, packed=packed)


def test_narrow_types():
    narrow_products.check_all()


def test_baseline_cpu():
    cpu = "x86-64" if platform.machine() == "x86_64" else "generic"
    check_products(SIZES[2:5], packed=True, flags=["--target-cpu", cpu])
    check_products(SIZES[3:4], "f16", "f16", packed=False, flags=["--target-cpu", cpu])
    narrow_products.check_all(["--target-cpu", cpu])


harness.main()
