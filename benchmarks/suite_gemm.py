"""One f32 matrix product on one thread, beside the OpenBLAS that NumPy ships."""

from functools import partial
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from harness import Baton, print_speedup, race, timed

# 151 MB of weights, more than the L3 cache that any one core has.
DEPTH, COLUMNS = 3072, 12288
ROWS = (8, 16, 32, 64, 512)

PROGRAM = """
!x = tensor<{0}x{1}xf32>
!w = tensor<{1}x{2}xf32>
!y = tensor<{0}x{2}xf32>
func.func @main(%x: !x, %w: !w {{baton.param = "w"}}) -> !y {{
  %zero = arith.constant dense<0.0> : !y
  %y = linalg.matmul ins(%x, %w : !x, !w) outs(%zero : !y) -> !y
  return %y : !y
}}
"""


def run(directory: Path, rounds: int) -> None:
    random = np.random.default_rng(0)
    weight = random.standard_normal((DEPTH, COLUMNS), np.float32)
    save_file({"w": weight}, directory / "weights.safetensors")
    contenders = {}
    for rows in ROWS:
        case = directory / str(rows)
        case.mkdir(exist_ok=True)
        x = random.standard_normal((rows, DEPTH), np.float32)
        y = x @ weight
        np.save(case / "input0.npy", x)
        np.save(case / "expected0.npy", y)
        (case / "model.mlir").write_text(PROGRAM.format(rows, DEPTH, COLUMNS))
        (case / "weights.safetensors").unlink(missing_ok=True)
        (case / "weights.safetensors").symlink_to("../weights.safetensors")
        contenders[f"Baton, {rows} rows"] = Baton(case).contender()
        contenders[f"OpenBLAS, {rows} rows"] = timed(partial(np.matmul, x, weight, out=y))
    medians = race(f"GEMM, rows x {DEPTH} x {COLUMNS}", contenders, rounds=rounds, runs=3)
    for rows in ROWS:
        print_speedup(medians, f"Baton, {rows} rows", f"OpenBLAS, {rows} rows")
