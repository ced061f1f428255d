"""Times contenders in turns, so that a machine whose speed drifts is fair to all."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

# Warms up, then returns the seconds of so many runs.
Contender = Callable[[int], list[float]]

# Of a whole model in bf16 from the same in f32, over the largest output. PyTorch's SmolLM2 is
# 0.19 away.
BF16_TOLERANCE = 0.25

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2"]

# Runs the rest of its command line, and prints that process's peak resident set.
_MEASURE_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def over_link(rate: str | None, ranks: int = 2, burst: str = "256kb") -> list[str]:
    """An mpirun over TCP, on the loopback of a new network namespace that `tc` limits."""
    shape = f"rate {rate} burst {burst} latency 50ms"
    limit = f"tc qdisc add dev lo root tbf {shape}" if rate else "true"
    script = f'ip link set lo up && {limit} && exec "$@"'
    tcp = ["--mca", "pml", "ob1", "--mca", "btl", "tcp,self"]
    tcp += ["--mca", "btl_tcp_if_include", "lo", "--mca", "oob_tcp_if_include", "lo"]
    namespace = ["unshare", "--map-root-user", "--net", "sh", "-c", script, "sh"]
    return [*namespace, *MPIRUN[:-1], str(ranks), *tcp]


def measure_resident(command: Sequence[str], directory: Path) -> int:
    output = subprocess.check_output(
        [sys.executable, "-c", _MEASURE_MEMORY, *command], cwd=directory
    )
    return int(output.split()[-1])


def timed(function: Callable[[], object]) -> Contender:
    def measure(runs: int) -> list[float]:
        seconds = []
        for _ in range(runs + 1):
            start = time.perf_counter()
            function()
            seconds.append(time.perf_counter() - start)
        return seconds[1:]

    return measure


class Limits(NamedTuple):
    """In a second: flops in f32, and bytes read from main memory."""

    flops: float
    bytes: float


def measure_limits(threads: int) -> Limits:
    return Limits(*map(float, subprocess.check_output(["baton-limits", str(threads)]).split()))


def check(actual: np.ndarray, directory: Path, name: str, tolerance: float = 1e-3) -> None:
    """A fast wrong answer is no result."""
    expected = np.load(directory / "expected0.npy")
    error = np.abs(actual - expected).max() / np.abs(expected).max()
    if not error <= tolerance:
        raise SystemExit(f"{name} is wrong by {error:.1e} of the largest output")


class Baton:
    """Compiles the model that export.py wrote to `directory`, and checks its answer."""

    def __init__(
        self,
        directory: Path,
        *,
        stages: int = 1,
        microbatches: int | str = 1,
        flags: Sequence[str] = (),
        name: str = "model",
        tolerance: float = 1e-3,
    ) -> None:
        self.directory = directory
        self.artefact = f"{name}-s{stages}m{microbatches}{''.join(flags)}.baton"
        flags = [f"--stages={stages}", f"--microbatches={microbatches}", "--no-cache", *flags]
        start = time.perf_counter()
        self._execute(["baton-compile", "model.mlir", "-o", self.artefact, *flags])
        self.compile_seconds = time.perf_counter() - start
        self.peak_bytes = self.run(["--output=out"])["peak_device_bytes"][0]
        check(np.load(directory / "out" / "0.npy"), directory, self.artefact, tolerance)

    @property
    def launches(self) -> int:
        self._execute(["baton-compile", "model.mlir", "-o=counted.baton", "--report=report.json"])
        return int(json.loads((self.directory / "report.json").read_text())["launches"])

    def _execute(self, command: Sequence[str]) -> None:
        subprocess.run(command, cwd=self.directory, check=True, stdout=subprocess.DEVNULL)

    def command(self, flags: Sequence[str]) -> list[str]:
        files = ["--input=input0.npy", "--weights=weights.safetensors", "--report=report.json"]
        return ["baton-run", self.artefact, *files, *flags]

    def run(self, flags: Sequence[str], launcher: Sequence[str] = ()) -> dict[str, list[float]]:
        self._execute([*launcher, *self.command(flags)])
        return dict(json.loads((self.directory / "report.json").read_text()))

    def contender(
        self,
        *,
        threads: int = 1,
        mpi: bool = False,
        flags: Sequence[str] = (),
        launcher: Sequence[str] = (),
    ) -> Contender:
        return lambda runs: self.run(
            [f"--threads={threads}", f"--repeat={runs}", *flags], MPIRUN if mpi else launcher
        )["run_seconds"]


def race(
    title: str, contenders: dict[str, Contender], *, rounds: int, runs: int
) -> dict[str, list[float]]:
    """Prints and returns each contender's median of `runs` runs in each round."""
    medians: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            medians[name].append(statistics.median(contender(runs)))
    print(f"\n### {title}\n\n| | Median (ms) | Range (ms) |\n|---|---|---|")
    for name, seconds in medians.items():
        middle, low, high = (1e3 * f(seconds) for f in (statistics.median, min, max))
        print(f"| {name} | {middle:.4g} | {low:.4g} to {high:.4g} |")
    print(flush=True)
    return medians


def print_speedup(medians: dict[str, list[float]], ours: str, peer: str) -> float:
    ratios = [theirs / mine for mine, theirs in zip(medians[ours], medians[peer], strict=True)]
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"- {ours}: **{statistics.median(ratios):.2f}x** ({spread}) {peer}", flush=True)
    return statistics.median(ratios)
