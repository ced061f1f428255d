"""Products in bf16 and in small integers, for each kind of instruction that computes them."""

import numpy as np

from harness import integers, normal
from linalg import Program, round_to_bf16

# Rows, depth and columns, around the ends of pairs, tiles, panels and slices.
SIZES = [(1, 64, 32), (3, 7, 9), (8, 96, 50), (33, 35, 70), (70, 64, 33), (9, 7000, 17)]


def check_bf16(flags=()):
    p, results, expected = Program(), [], []
    for i, (m, k, n) in enumerate(SIZES):
        x, w = round_to_bf16(normal(m, k)), round_to_bf16(normal(n, k))
        left = p.map("arith.truncf", p.input(x, *[0] * (i % 2)), element="bf16")
        results.append(p.contract("mk,nk->mn", left, p.weight(w, "bf16")))
        expected.append(x.astype(np.float64) @ w.T)
    p.check(results, expected, flags=flags)


def check_bf16_windows(flags=()):
    for channels in (3, 8):
        p = Program()
        x, w = normal(2, 7, 9, channels), normal(3, 3, channels, 20)
        x, w = round_to_bf16(x), round_to_bf16(w)
        left = p.map("arith.truncf", p.input(x), element="bf16")
        y = p.contract("b[i + r][j + s]c,rscf->bijf", left, p.weight(w, "bf16"), i=5, j=7)
        windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (1, 2))
        p.check([y], [np.einsum("bijcrs,rscf->bijf", windows, w, dtype=np.float64)], flags=flags)


def check_bf16_routed(flags=()):
    p = Program()
    x, w, routes = normal(90, 40), normal(3, 37, 40), integers(-1, 4, 90)
    routes[:50] = 1
    x, w = round_to_bf16(x), round_to_bf16(w)
    y = p.route(p.map("arith.truncf", p.input(x), element="bf16"), p.weight(w, "bf16"), routes)
    wanted = np.einsum("mk,mnk->mn", x, w[routes % 3]) * ((routes >= 0) & (routes < 3))[:, None]
    p.check([p.map("arith.extf", y, element="f32")], [wanted], flags=flags, tolerance=4e-3)


def check_integers(flags=()):
    p, results, expected = Program(), [], []
    for m, k, n in SIZES:
        x, w = integers(-128, 128, m, k, dtype=np.int8), integers(-128, 128, k, n, dtype=np.int8)
        results.append(p.contract("mk,kn->mn", p.input(x), p.weight(w), "i32"))
        expected.append(x.astype(np.int32) @ w)
    # Zero points take both factors past 8 bits.
    body = "\n".join(
        [
            "%za = arith.constant 100 : i32\n%zb = arith.constant -77 : i32",
            *(f"%{v}w = arith.extsi %{v} : i8 to i32" for v in "ab"),
            *(f"%{v}z = arith.subi %{v}w, %z{v} : i32" for v in "ab"),
            "%p = arith.muli %az, %bz : i32\n%r = arith.addi %out, %p : i32",
        ]
    )
    x, w = integers(-128, 128, 7, 33, dtype=np.int8), integers(-128, 128, 33, 25, dtype=np.int8)
    results.append(p.loop("mk,kn->mn", [p.input(x), p.weight(w)], "i32", body, 0))
    p.check(
        results, [*expected, (x.astype(np.int32) - 100) @ (w.astype(np.int32) + 77)], flags=flags
    )


def check_all(flags=()):
    for check in (check_bf16, check_bf16_windows, check_bf16_routed, check_integers):
        check(flags)
