"""GPT-2 at batch 8 x 64: speed, compile time and each rank's memory."""

import sys
from pathlib import Path

import models
from export import export
from harness import MPIRUN, Baton
from torch_peers import compare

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
    export(*models.gpt2(), directory)
    staged = compare(
        "GPT-2, batch 8 x 64, in 4 micro-batches when staged",
        models.gpt2,
        directory,
        cuts=[f"model.transformer.h.{block}" for block in (8, 9)],
        microbatches=4,
        rounds=rounds,
        runs=2,
    )
    print(f"- Cold compile of the 2 stages: {staged.compile_seconds:.1f} s")
    _print_memory(staged)
