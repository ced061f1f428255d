# RUN: %python %s
"""The vectorised functions stay close to the C library's, over their whole range."""

import math

import numpy as np

import harness

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-30, -1e-30, 1e30, -1e30, 1.0, -1.0]
SPREAD = np.geomspace(1e-6, 1e6, 2000)
TINY = np.geomspace(1e-45, 1e-6, 400)
POINTS = np.concatenate([SPECIAL, np.linspace(-110, 89, 4001), SPREAD, -SPREAD, TINY, -TINY])
FUNCTIONS = {
    "exp": np.exp,
    "expm1": np.expm1,
    "tanh": np.tanh,
    "erf": np.vectorize(math.erf),
    "log": np.log,
    "log2": np.log2,
    "log1p": np.log1p,
    "sin": np.sin,
    "cos": np.cos,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}


def check_functions(element, dtype, tolerance):
    tensor = f"tensor<?x{element}>"
    types = ", ".join([tensor] * len(FUNCTIONS))
    ops = "\n".join(f"%{name} = math.{name} %x : {tensor}" for name in FUNCTIONS)
    results = ", ".join(f"%{name}" for name in FUNCTIONS)
    source = f"func.func @main(%x: {tensor}) -> ({types}) {{ {ops} return {results} : {types} }}"
    with np.errstate(all="ignore"):
        x = POINTS.astype(dtype)
        expected = [function(x.astype(np.float64)).astype(dtype) for function in FUNCTIONS.values()]
    outputs = harness.Model(source).run([x])
    for name, got, wanted in zip(FUNCTIONS, outputs, expected, strict=True):
        floor = np.finfo(dtype).smallest_subnormal
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=floor, err_msg=name)


def test_f16():
    check_functions("f16", np.float16, 1e-3)


def test_f32():
    check_functions("f32", np.float32, 1e-6)


def test_f64():
    check_functions("f64", np.float64, 1e-14)


harness.main()
