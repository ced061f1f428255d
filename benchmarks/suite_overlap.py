"""How much of a slow link's time is hidden, and what a yield costs.

The link is TCP over the loopback of a new network namespace, limited to 1 Gbit/s by `tc`.
"""

import json
import statistics
import subprocess
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from harness import MPIRUN, Contender, over_link, print_speedup, race

_WIDTH = 1024


def _write_model(directory: Path, rows: int, steps: list[str]) -> None:
    """Each step is a `product`, a `cut`, an `all_reduce`, a `tanh`, an `abs` or a `yield`."""
    ops = []
    for n, step in enumerate(steps):
        given, made = f"%v{n}", f"%v{n + 1}"
        ops += {
            "product": [f"{made} = linalg.matmul ins({given}, %w : !t, !w) outs(%zero : !t) -> !t"],
            "tanh": [f"{made} = math.tanh {given} : !t"],
            "abs": [f"{made} = math.absf {given} : !t"],
            "cut": [f"{made} = baton.cut {given} : !t"],
            "yield": [f"{made} = baton.yield({given}) : !t"],
            "all_reduce": [
                f"%t{n} = baton.all_reduce sum {given} : !t",
                f"{made} = baton.wait %t{n} : !baton.ticket<!t>",
            ],
        }[step]
    body = "\n".join(ops)
    directory.mkdir(exist_ok=True)
    (directory / "model.mlir").write_text(f"""
        !t = tensor<{rows}x{_WIDTH}xf32>
        !w = tensor<{_WIDTH}x{_WIDTH}xf32>
        func.func @main(%v0: !t, %w: !w {{baton.param = "w"}}) -> !t {{
          %zero = arith.constant dense<0.0> : !t
          {body}
          return %v{len(steps)} : !t
        }}""")
    weight = np.random.default_rng(0).standard_normal((_WIDTH, _WIDTH), np.float32)
    save_file({"w": weight / np.float32(_WIDTH**0.5)}, directory / "weights.safetensors")


def _contender(directory: Path, flags: list[str], launcher: list[str]) -> Contender:
    def measure(runs: int) -> list[float]:
        command = [*launcher, "baton-run", "model.mlir", "--random-inputs", "--threads=1", *flags]
        command += ["--weights=weights.safetensors", f"--repeat={runs}", "--report=report.json"]
        subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL)
        return list(json.loads((directory / "report.json").read_text())["run_seconds"])

    return measure


def _race_link(
    title: str, directory: Path, rows: int, steps: list[str], flags: list[str], *, rounds: int
) -> None:
    """No run can beat the longer of the compute alone and the link alone."""
    _write_model(directory, rows, steps)
    _write_model(directory / "link", rows, [s.replace("product", "abs") for s in steps])
    contenders = {
        "default": _contender(directory, flags, over_link("1gbit")),
        "--no-overlap": _contender(directory, [*flags, "--no-overlap"], over_link("1gbit")),
        "unlimited link": _contender(directory, flags, over_link(None)),
        "without the products": _contender(directory / "link", flags, over_link("1gbit")),
    }
    # On any CPU, the compute should take about as long as the link.
    compute, link = (min(contenders[n](3)) for n in ("unlimited link", "without the products"))
    products = ["product"] * max(round(link / compute), 1)
    steps = [part for step in steps for part in (products if step == "product" else [step])]
    _write_model(directory, rows, steps)

    medians = race(title, contenders, rounds=rounds, runs=2)
    default, serial, compute, link = map(statistics.median, medians.values())
    print(f"- Hidden: **{(serial - default) / (serial - max(compute, link)):.0%}**", flush=True)


def _race_yields(directory: Path, rounds: int) -> None:
    _write_model(directory, 16, ["product", "yield"] * 8)
    flags = ["--microbatches=4"]
    contenders = {
        "chain of 2": _contender(directory, flags, []),
        "no chain": _contender(directory, [*flags, "--chain=1"], []),
    }
    medians = race("Static yields", contenders, rounds=rounds, runs=30)
    print_speedup(medians, "chain of 2", "no chain")
    lines = [subprocess.check_output(["baton-yields"]).split() for _ in range(rounds)]
    fiber, thread = (1e9 * statistics.median(map(float, c)) for c in zip(*lines, strict=True))
    print(f"- A fiber yield: {fiber:.0f} ns; a hand-off between threads: {thread:.0f} ns")


def run(directory: Path, rounds: int) -> None:
    steps, flags = ["product", "cut", "product"], ["--microbatches=64"]
    _race_link("Pipeline sends", directory / "sends", 8192, steps, flags, rounds=rounds)
    steps, flags = ["product", "product", "all_reduce"] * 8, ["--microbatches=8", "--width=2"]
    _race_link("Collectives", directory / "sums", 1024, steps, flags, rounds=rounds)

    for name, steps, mesh in (
        ("sends", ["tanh", "cut", "tanh"], "--stages=2"),
        ("collectives", ["tanh", "all_reduce"] * 4, "--width=2"),
    ):
        _write_model(directory / "small", 4, steps)
        for transport, launcher in (("threads", []), ("MPI", MPIRUN)):
            flags = ["--microbatches=4", mesh]
            contenders = {
                "default": _contender(directory / "small", flags, launcher),
                "--no-overlap": _contender(directory / "small", [*flags, "--no-overlap"], launcher),
            }
            medians = race(f"Small {name} on {transport}", contenders, rounds=rounds, runs=2000)
            print_speedup(medians, "default", "--no-overlap")
    _race_yields(directory / "yields", rounds)
