"""What a warm run through the C interface costs, beside the limit that it is held to."""

import statistics
import subprocess
from pathlib import Path

_SOURCE = """func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %twice = arith.addf %x, %x : tensor<8xf32>
  %cut = baton.cut %twice : tensor<8xf32>
  %y = arith.negf %cut : tensor<8xf32>
  return %y : tensor<8xf32>
}
"""
_LIMIT_MICROSECONDS = {1: 20, 2: 100}


def run(directory: Path, rounds: int) -> None:
    (directory / "model.mlir").write_text(_SOURCE)
    print("\n### Warm runs, in microseconds\n")
    print("| Ranks | Run | Submit and wait | Limit |\n|---|---|---|---|")
    for stages, limit in _LIMIT_MICROSECONDS.items():
        artefact = directory / f"{stages}.baton"
        command = ["baton-compile", "model.mlir", f"--stages={stages}", "-o", str(artefact)]
        subprocess.run(command, cwd=directory, check=True)
        lines = [subprocess.check_output(["baton-runs", artefact]).split() for _ in range(rounds)]
        ran, submitted = (1e6 * statistics.median(float(f[i]) for f in lines) for i in (0, 1))
        print(f"| {stages} | {ran:.2g} | {submitted:.2g} | {limit} |", flush=True)
