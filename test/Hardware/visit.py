"""Builds the runtime, checks and measures it on this machine's GPUs, and writes one report.

A part that fails does not stop the others. The report has each part's whole output.
"""

import argparse
import contextlib
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

from check import MODES, SKIPPED

BUNDLE = Path(__file__).resolve().parent
MODELS = ("gpt2", "smollm2")
JOBS = str(len(os.sched_getaffinity(0)))
# Enough for a stack trace and a sanitizer's findings, from both ends of a part's output.
MOST_CHARACTERS = 200_000

DESCRIBE_MACHINE = """
nvidia-smi --query-gpu=name,driver_version,memory.total,compute_cap --format=csv
uname -srm; nproc; c++ --version | head -1; cmake --version | head -1; nvcc --version | tail -2
python3 --version; python3 -m pip list 2>/dev/null | grep -iE '^(nvidia|torch|transformers|numpy)'
env | grep -E '^(CUDA|NCCL|LD_LIBRARY_PATH|BATON)'; cat VERSION
"""


def list_parts(options):
    """Each part's name and commands."""
    python = [sys.executable, "-u"]
    configure = ["cmake", "-S", "runtime", "-B", "build", "-DCMAKE_BUILD_TYPE=Release"]
    configure += ["-DCMAKE_CXX_FLAGS_RELEASE=-O2", f"-DBATON_GTEST_SOURCE={BUNDLE / 'googletest'}"]
    configure += [
        f"-D{name}_INCLUDE_DIR={BUNDLE / 'include'}" for name in ("NLOHMANN_JSON", "DLPACK")
    ]
    build = ["cmake", "--build", "build", "--parallel", JOBS, "--target"]
    parts = {
        "machine": [["bash", "-c", DESCRIBE_MACHINE]],
        "build": [
            [*configure, *options.cmake],
            [*build, "baton-run", "baton-runtime", "baton-conformance-tests"],
        ],
        "conformance": [["baton-conformance-tests", "--gtest_brief=1", "--gtest_filter=*/cuda"]],
        "libraries": [
            [*build, "baton-cuda-library-tests"],
            ["baton-cuda-library-tests", "--gtest_brief=1"],
        ],
    }
    for mode in options.modes:
        parts[mode] = [[*python, "check.py", "cases", "--modes", mode, f"--every={options.every}"]]
    parts["nccl"] = [[*python, "nccl_pair.py", "cases"]]
    parts["offload"] = [[*python, "cuda_offload.py", "race", "offload"]]
    for name in MODELS:
        parts[name] = [[*python, "cuda_models.py", "check", name, name]]
        parts[f"{name}-speed"] = [[*python, "cuda_models.py", "race", name, name]]
    return parts


def run_command(command, log, deadline):
    """Returns the exit status, or None at the deadline. No process of it is left."""
    print("$", shlex.join(command), file=log, flush=True)
    try:
        process = subprocess.Popen(
            command, stdout=log, stderr=log, stdin=subprocess.DEVNULL, start_new_session=True
        )
    except OSError as error:
        print(error, file=log, flush=True)
        return 127
    try:
        return process.wait(max(deadline - time.monotonic(), 0))
    except subprocess.TimeoutExpired:
        return None
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def run_part(commands, limit):
    """Returns the verdict, and the output."""
    deadline, status = time.monotonic() + limit, 0
    with open("part.log", "w+", errors="replace") as log:
        for command in commands:
            if status == 0:
                status = run_command(command, log, deadline)
        log.seek(0)
        output = log.read()
    if len(output) > MOST_CHARACTERS:
        output = f"{output[: MOST_CHARACTERS // 2]}\n[...]\n{output[-MOST_CHARACTERS // 2 :]}"
    # GoogleTest succeeds when it has skipped everything.
    if status == 0 and "[  PASSED  ] 0 tests" in output:
        status = SKIPPED
    verdicts = {0: "passed", SKIPPED: "skipped", None: f"FAILED: no end within {limit:g} s"}
    return verdicts.get(status, f"FAILED with status {status}"), output


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", metavar="PART", help="run only these")
    parser.add_argument("--skip", nargs="+", default=[], metavar="PART", help="leave these out")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    parser.add_argument("--every", type=int, default=4, help="slow modes run every n-th case")
    parser.add_argument("--limit", type=float, default=570, help="the seconds that a part may take")
    parser.add_argument("--report", type=Path, default=BUNDLE / "report.md")
    parser.add_argument("--cmake", action="append", default=[], help="an argument for CMake")
    options = parser.parse_args()
    parts, report = list_parts(options), options.report.resolve()
    if unknown := {*(options.parts or []), *options.skip} - set(parts):
        parser.error(f"no part is named {', '.join(unknown)}; there are {', '.join(parts)}")
    os.chdir(BUNDLE)
    os.environ["PATH"] = f"{BUNDLE / 'build/bin'}{os.pathsep}{os.environ['PATH']}"
    os.environ["BATON_TEST_BUILD"] = str(BUNDLE / "build")
    os.environ.setdefault("NCCL_DEBUG", "WARN")

    table, sections = ["| Part | Result | Seconds |", "|---|---|---|"], []
    for name, commands in parts.items():
        if name in options.skip or name not in (options.parts or parts):
            continue
        start = time.monotonic()
        verdict, output = run_part(commands, options.limit)
        table.append(f"| {name} | {verdict} | {time.monotonic() - start:.0f} |")
        sections.append(f"\n## {name}: {verdict}\n\n````\n{output}````")
        print(table[-1], flush=True)
        # After every part, so that a visit that is cut short still leaves one.
        report.write_text("\n".join(["# Baton's hardware check\n", *table, *sections, ""]))
    print(f"The report is {report}.")
    sys.exit(any("FAILED" in row for row in table))


if __name__ == "__main__":
    main()
