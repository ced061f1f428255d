"""GPT-2 and BERT as pipelines of two stages, beside PyTorch's."""

import sys
from pathlib import Path

import models
from export import export
from harness import MPIRUN, Baton
from torch_peers import race_pipelines

# The peer's cuts and micro-batch counts, around its best.
PIPELINES = {
    "GPT-2": (models.gpt2, [(f"model.transformer.h.{c}", n) for c in (8, 9) for n in (4, 8)]),
    "BERT-base": (models.bert, [("model.encoder.layer.6", count) for count in (2, 4, 8)]),
}

# Runs the rest of its command line, and saves that process's peak resident set.
_MEASURE_MEMORY = """
import os, pathlib, resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, close_fds=False)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
pathlib.Path("peak" + os.environ["OMPI_COMM_WORLD_RANK"]).write_text(str(peak))
"""


def _print_memory(staged: Baton) -> None:
    report = staged.run(["--output=out"], [*MPIRUN, sys.executable, "-c", _MEASURE_MEMORY])
    for rank, own in enumerate(report["peak_device_bytes"]):
        peak = int((staged.directory / f"peak{rank}").read_text())
        print(f"- Rank {rank}: peak resident {peak / 1e6:.0f} MB, ", end="")
        print(f"for {own / 1e6:.0f} MB of weights and tensors")


def run(directory: Path, rounds: int) -> None:
    for name, (factory, layouts) in PIPELINES.items():
        folder = directory / factory.__name__
        export(*factory(), folder)
        staged = race_pipelines(
            f"{name}, 2 cores", factory, folder, layouts=layouts, rounds=rounds, runs=1
        )
        _print_memory(staged)
