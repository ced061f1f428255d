"""Products of a few rows on two threads, in each encoding, beside the speed of memory."""

import os
import statistics
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from harness import Baton, measure_limits

# In 4 bits these are still several times the L3 cache.
DEPTH, COLUMNS = 4096, 49152
ENCODINGS = {"f32": 1e-3, "bf16": 1e-2, "f16": 1e-3, "int8": 2e-2, "int4": 0.2}
ROWS = (1, 4, 8)

PROGRAM = """
!x = tensor<{rows}x{depth}xf32>
!w = tensor<{columns}x{depth}x{element}>
!y = tensor<{rows}x{columns}xf32>
func.func @main(%x: !x, %w: !w {{baton.param = "w"}}) -> !y {{
  %zero = arith.constant dense<0.0> : !y
  %y = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
      affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%x, %w : !x, !w) outs(%zero : !y) -> !y
  return %y : !y
}}
"""


def run(directory: Path, rounds: int) -> None:
    random = np.random.default_rng(0)
    weight = random.standard_normal((COLUMNS, DEPTH), np.float32)
    save_file({"w": weight}, directory / "weights.safetensors")
    # Writing the file back would take from the first product's bandwidth.
    os.sync()
    print(f"\n### Rows x {DEPTH} x {COLUMNS}: the share of memory's speed that the weights reach\n")
    print(f"| Rows | {' | '.join(ENCODINGS)} | Memory (GB/s) |\n|{'---|' * (len(ENCODINGS) + 2)}")
    for rows in ROWS:
        x = random.standard_normal((rows, DEPTH), np.float32)
        np.save(directory / "input0.npy", x)
        np.save(directory / "expected0.npy", x @ weight.T)
        cells, limits = [], []
        for name, tolerance in ENCODINGS.items():
            element, flags = ("f32", [f"--quantize={name}"]) if "int" in name else (name, [])
            source = PROGRAM.format(rows=rows, depth=DEPTH, columns=COLUMNS, element=element)
            (directory / "model.mlir").write_text(source)
            model = Baton(directory, flags=flags, tolerance=tolerance)
            size = weight.size * {"f32": 4, "int8": 18 / 16, "int4": 20 / 32}.get(name, 2)
            shares = []
            # Memory's speed drifts on a shared machine, so it is measured in each round.
            for _ in range(rounds):
                seconds = statistics.median(model.contender(threads=2)(15))
                limits.append(measure_limits(2).bytes)
                shares.append(size / seconds / limits[-1])
            cells.append(f"{statistics.median(shares):.0%}")
        print(
            f"| {rows} | {' | '.join(cells)} | {statistics.median(limits) / 1e9:.1f} |", flush=True
        )
