"""Runs recorded cases with baton-run and compares the outputs, using only the standard library."""

import argparse
import ast
import json
import math
import os
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

# The status of a part that could not run, as CTest and Automake have it.
SKIPPED = 77
FORMATS = {"b1": "?", "i1": "b", "i2": "h", "i4": "i", "i8": "q", "f2": "e", "f4": "f", "f8": "d"}
FORMATS |= {"u1": "B", "u2": "H", "u4": "I", "u8": "Q"}


def read_array(path):
    raw = path.read_bytes()
    start = 10 + int.from_bytes(raw[8:10], "little")
    header = ast.literal_eval(raw[10:start].decode())
    layout = f"<{math.prod(header['shape'])}{FORMATS[header['descr'][1:]]}"
    return (header["descr"][1:], header["shape"]), struct.unpack(layout, raw[start:])


def read_capture(path, name):
    raw = path.read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    entry = json.loads(raw[8:start])[name]
    dtype, shape = entry["dtype"], tuple(entry["shape"])
    code = "b1" if dtype == "BOOL" else f"{dtype[0].lower()}{int(dtype[1:]) // 8}"
    layout = f"<{math.prod(shape)}{FORMATS[code]}"
    return (code, shape), struct.unpack_from(layout, raw, start + entry["data_offsets"][0])


def compare(array, expected_path, tolerance):
    actual_type, actual = array
    expected_type, expected = read_array(expected_path)
    if actual_type != expected_type:
        return f"its type is {actual_type}, not {expected_type}"
    allowed = tolerance * max((abs(x) for x in expected if math.isfinite(x)), default=0)
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        both_nan = math.isnan(got) and math.isnan(wanted)
        if not (got == wanted or both_nan or abs(got - wanted) <= allowed):
            return f"element {index} is {got}, not {wanted}"
    return None


def run_case(launch, case):
    """Returns what went wrong, if anything did."""
    description = json.loads((case / "case.json").read_text())
    command = [*launch(description["ranks"]), "baton-run", "model.baton", "--repeat=1"]
    command += [f"--input=input{index}.npy" for index in range(description["inputs"])]
    command += [f"--weights={path.name}" for path in case.glob("*.safetensors")]
    with tempfile.TemporaryDirectory() as output:
        captures = Path(output, "captures.safetensors")
        command += ["--timeout=60", f"--output={output}", f"--captures={captures}"]
        try:
            done = subprocess.run(command, cwd=case, capture_output=True, text=True, timeout=120)
        except subprocess.TimeoutExpired as hang:
            return f"{hang}\n{hang.stderr}"
        if done.returncode != 0:
            printed = (done.stdout + done.stderr)[:4000]
            return f"{shlex.join(command)} ended with status {done.returncode}\n{printed}"
        for n, tolerance in enumerate(description["tolerances"]):
            actual = read_array(Path(output, f"{n}.npy"))
            if problem := compare(actual, case / f"expected{n}.npy", tolerance):
                return f"output {n}: {problem}"
        for n, (name, tolerance) in enumerate(description["captures"].items()):
            if problem := compare(
                read_capture(captures, name), case / f"capture{n}.npy", tolerance
            ):
                return f"capture {name}: {problem}"
    return None


# How to start a run of so many ranks, and whether every case is run that way.
MODES = {
    "threads": (lambda ranks: [], True),
    "one hardware queue": (lambda ranks: ["env", "CUDA_DEVICE_MAX_CONNECTIONS=1"], False),
    "mpirun": (
        lambda ranks: ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", str(ranks)],
        False,
    ),
    "compute-sanitizer": (lambda ranks: ["compute-sanitizer", "--error-exitcode=70"], False),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    parser.add_argument("--every", type=int, default=4, help="slow modes run every n-th case")
    options = parser.parse_args()
    cases = sorted(options.cases.iterdir())
    assert cases, f"{options.cases} has no cases"
    passed = failed = 0
    for mode in options.modes:
        launch, everything = MODES[mode]
        if launch(1) and not shutil.which(launch(1)[0]):
            print(f"{mode}: skipped, since it is not installed")
            continue
        chosen = cases if everything else cases[:: options.every]
        print(f"{mode}: {len(chosen)} cases", flush=True)
        problems = []
        with ThreadPoolExecutor(min(os.cpu_count(), 8)) as pool:
            for case, problem in zip(
                chosen, pool.map(partial(run_case, launch), chosen), strict=True
            ):
                problems.append(problem)
                if problem:
                    print(f"FAILED: {case.name}: {problem}", flush=True)
        passed += problems.count(None)
        failed += len(problems) - problems.count(None)
    print(f"{passed} passed, {failed} failed")
    sys.exit(1 if failed else 0 if passed else SKIPPED)


if __name__ == "__main__":
    main()
