"""Runs the benchmarks, and prints their tables as Markdown."""

import argparse
import importlib
import os
from pathlib import Path

SUITES = [
    "cache",
    "encodings",
    "gemm",
    "generation",
    "launches",
    "long",
    "memory",
    "mlp",
    "models",
    "overlap",
    "pipelines",
    "planner",
    "python",
    "rows",
    "runs",
    "sharding",
    "verify",
]
# These can be run without the rest of their suite.
PARTS = ["generation.stages", "generation.threads", "sharding.plan", "sharding.pytorch"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = sorted(SUITES + PARTS)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(names)}")
    parser.add_argument("--rounds", type=int, default=7, help="turns that each contender gets")
    parser.add_argument("--directory", type=Path, required=True, help="where the models go")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(names):
        parser.error(f"no such suite: {', '.join(unknown)}")

    # Every contender, and every process that it starts, gets the same two cores.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    for name in options.suites or SUITES:
        suite, _, part = name.partition(".")
        directory = options.directory.resolve() / suite
        directory.mkdir(parents=True, exist_ok=True)
        module = importlib.import_module(f"suite_{suite}")
        getattr(module, f"run_{part}" if part else "run")(directory, options.rounds)


if __name__ == "__main__":
    main()
