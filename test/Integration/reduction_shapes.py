# RUN: %python %s
"""Reductions and transposes at the sizes where a GPU's threads, warps and blocks take over."""

import numpy as np

import harness
from harness import check, integers, normal

ELEMENTS = {"f32": np.float32, "f64": np.float64, "i8": np.int8, "i64": np.int64, "i1": np.bool_}


def spell(shape, element):
    return "tensor<" + "".join(f"{size}x" for size in shape) + element + ">"


def check_all(cases):
    """Each case is its inputs, their types, one op on %@0, %@1, ..., and its result."""
    arguments, ops, inputs, results = [], [], [], []
    for i, (arrays, types, op, _) in enumerate(cases):
        arguments += [f"%x{i}_{j}: {each}" for j, each in enumerate(types)]
        ops.append(f"%y{i} = " + op.replace("%@", f"%x{i}_"))
        inputs += arrays
        results.append(types[-1])
    names = ", ".join(f"%y{i}" for i in range(len(cases)))
    head = f"func.func @main({', '.join(arguments)}) -> ({', '.join(results)}) {{"
    source = "\n".join([head, *ops, f"return {names} : {', '.join(results)} }}"])
    check(source, inputs, [case[3] for case in cases], [(1, 1)])


def reduction(shape, axes, element, combiner, function):
    dtype = ELEMENTS[element]
    kept = [size for axis, size in enumerate(shape) if axis not in axes]
    if element.startswith("f"):
        x, initial = normal(*shape, dtype=dtype), normal(*kept, dtype=dtype)
    elif element == "i1":
        x, initial = integers(0, 60, *shape) == 0, np.zeros(kept, dtype)
    else:
        x, initial = (integers(-100, 100, *s, dtype=dtype) for s in (shape, kept))
    types = [spell(shape, element), spell(kept, element)]
    op = f"linalg.reduce {{ arith.{combiner} }} ins(%@0 : {types[0]}) outs(%@1 : {types[1]})"
    answer = function(initial, function.reduce(x, axis=tuple(axes), dtype=dtype))
    return [x, initial], types, f"{op} dimensions = {list(axes)}", np.asarray(answer, dtype)


def test_row_lengths():
    lengths = (15, 16, 31, 33, 100, 2047, 2048, 2500)
    check_all([reduction((9, n), [1], "f32", "addf", np.add) for n in lengths])


def test_other_axes():
    layouts = [((40, 7), [0]), ((17, 4100), [0]), ((5, 3, 9), [0, 2]), ((70, 33), [0, 1])]
    check_all([reduction(shape, axes, "f32", "addf", np.add) for shape, axes in layouts])


def test_combiners_and_types():
    kinds = [
        ("f32", "maximumf", np.maximum),
        ("f64", "minnumf", np.minimum),
        ("f64", "addf", np.add),
        ("i8", "addi", np.add),
        ("i8", "maxsi", np.maximum),
        ("i64", "minsi", np.minimum),
        ("i1", "ori", np.logical_or),
    ]
    check_all([reduction((5, n), [1], *kind) for kind in kinds for n in (40, 2100)])


def transposition(shape, order):
    x = normal(*shape)
    y = np.ascontiguousarray(x.transpose(order))
    types = [spell(shape, "f32"), spell(y.shape, "f32")]
    op = f"linalg.transpose ins(%@0 : {types[0]}) outs(%@1 : {types[1]}) permutation = {order}"
    return [x, np.zeros_like(y)], types, op, y


def test_transposes():
    layouts = [((8, 8), [1, 0]), ((37, 5), [1, 0]), ((3, 70), [1, 0]), ((4, 9, 11), [2, 0, 1])]
    layouts += [((4, 9, 11), [0, 2, 1]), ((2, 3, 5, 7), [3, 1, 2, 0])]
    check_all([transposition(*layout) for layout in layouts])


harness.main()
