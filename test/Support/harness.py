"""Compiles and runs programs with the real tools, as a user would.

The words of the environment variable BATON_TEST_FLAGS are added to every compile. If
BATON_TEST_RECORD names a directory, `check` saves each small case there for the hardware check.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

# Pairs of stages and micro-batches.
LAYOUTS = ((1, 1), (2, 2), (3, 4))
UNSPLIT = ((1, 1), (3, 1))
ROOT = Path(__file__).parents[2]
ON_HOST = "--device=cuda" not in os.environ.get("BATON_TEST_FLAGS", "")
TINY_TRANSFORMER = ROOT / "examples/tiny-transformer"

_TOLERANCES = {"float16": 4e-3, "float32": 2e-5, "float64": 1e-12}
_RECORD_BYTES = 300_000
_scratch = tempfile.TemporaryDirectory(prefix="baton-test-")
_random = np.random.default_rng(0)


def new_directory():
    return Path(tempfile.mkdtemp(dir=_scratch.name))


def normal(*shape, dtype=np.float32):
    return np.asarray(_random.normal(size=shape)).astype(dtype)


def integers(low, high, *shape, dtype=np.int64):
    return np.asarray(_random.integers(low, high, shape, dtype=dtype))


def invoke(*command, status=0, timeout=300, **options):
    """Runs a command, which must exit with `status`."""
    words = list(map(str, command))
    done = subprocess.run(words, capture_output=True, text=True, timeout=timeout, **options)
    assert done.returncode == status, (
        f"{shlex.join(words)} exited with {done.returncode}, not {status}:\n{done.stderr[:3000]}"
    )
    return done


def assert_mentions(text, *fragments):
    for fragment in fragments:
        assert str(fragment) in text, f"expected {str(fragment)!r} in:\n{text}"


def _get_tolerance(array, given):
    if array.dtype.kind != "f":
        return 0
    return _TOLERANCES[array.dtype.name] if given is None else given


def assert_close(actual, expected, tolerance=None):
    """Floats may differ by `tolerance` times the largest expected one; all else is exact."""
    assert len(actual) == len(expected), f"{len(actual)} outputs, not {len(expected)}"
    for index, (got, wanted) in enumerate(zip(actual, map(np.asarray, expected), strict=True)):
        options = {"err_msg": f"output {index}", "strict": True}
        if wanted.dtype.kind != "f":
            np.testing.assert_array_equal(got, wanted, **options)
            continue
        largest = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
        allowed = _get_tolerance(wanted, tolerance)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=allowed * largest, **options)


def assert_captured(actual, expected):
    assert sorted(actual) == sorted(expected), f"captured {sorted(actual)}, not {sorted(expected)}"
    assert_close([actual[name] for name in expected], list(expected.values()))


def input_flags(inputs):
    """Saves those of `inputs` that are not files yet."""
    directory = new_directory()
    flags = []
    for index, given in enumerate(inputs):
        path = given if isinstance(given, Path) else directory / f"input{index}.npy"
        if path is not given:
            np.save(path, given)
        flags += ["--input", path]
    return flags


def read_outputs(directory):
    return [np.load(directory / f"{i}.npy") for i in range(len(list(directory.glob("*.npy"))))]


def save_source(source):
    if isinstance(source, Path):
        return source
    path = new_directory() / "model.mlir"
    path.write_text(source)
    return path


def _compile_command(source, artefact, stages, microbatches, flags):
    layout = [f"--microbatches={microbatches}", *([f"--stages={stages}"] if stages else [])]
    extra = shlex.split(os.environ.get("BATON_TEST_FLAGS", ""))
    return ["baton-compile", source, "-o", artefact, *layout, *flags, *extra]


class Model:
    """A compiled program. `source` is text or a file, and `weights` arrays by name or a file."""

    def __init__(self, source, stages=None, microbatches=1, *, weights=None, flags=()):
        self.path = new_directory() / "model.baton"
        invoke(*_compile_command(save_source(source), self.path, stages, microbatches, flags))
        self.weights = weights or None
        if isinstance(self.weights, dict):
            self.weights = self.path.with_name("weights.safetensors")
            save_file(weights, self.weights)

    @classmethod
    def at(cls, path, weights=None):
        """An artefact that something else compiles."""
        model = cls.__new__(cls)
        model.path, model.weights = path, weights
        return model

    @property
    def ranks(self):
        mesh = json.loads((self.path / "manifest.json").read_text())["mesh"]
        return mesh["stages"] * mesh["width"]

    def command(self, inputs, *flags, mpi=False):
        launcher = ["mpirun", "-n", self.ranks] if mpi else []
        weights = ["--weights", self.weights] if self.weights else []
        return [*launcher, "baton-run", self.path, *input_flags(inputs), *weights, *flags]

    def run(self, inputs, *flags, mpi=False):
        output = new_directory()
        invoke(*self.command(inputs, "--output", output, *flags, mpi=mpi))
        return read_outputs(output)

    def stream(self, batches, *flags, mpi=False):
        """Returns the outputs of each of the successive batches."""
        output, inputs = new_directory(), [each for batch in batches for each in batch]
        invoke(*self.command(inputs, "--stream", "--output", output, *flags, mpi=mpi))
        return [read_outputs(output / str(index)) for index in range(len(batches))]

    def capture(self, inputs, *flags, mpi=False):
        """Returns the outputs, and the captures by name."""
        path = new_directory() / "captures.safetensors"
        return self.run(inputs, "--captures", path, *flags, mpi=mpi), load_file(path)

    def report(self, inputs, *flags, mpi=False):
        """Returns the outputs, and the report."""
        path = new_directory() / "report.json"
        return self.run(inputs, "--report", path, *flags, mpi=mpi), json.loads(path.read_text())

    def fail(self, inputs, *flags, status, mpi=False):
        """Returns the message of a run that must fail and write nothing."""
        return run_failing(*self.command(inputs, *flags, mpi=mpi), status=status)


def run_failing(*command, status):
    place = new_directory()
    files = ["--output", place / "out", "--trace", place / "t.json", "--report", place / "r.json"]
    done = invoke(*command, *files, status=status)
    assert not list(place.iterdir()), f"a failed run left {list(place.iterdir())}"
    return done.stderr


def refuse(source, stages=None, microbatches=1, *, flags=(), status=1):
    """Returns the message of a compile that must fail and write nothing."""
    place = new_directory()
    command = _compile_command(save_source(source), place / "m.baton", stages, microbatches, flags)
    done = invoke(*command, status=status)
    assert not list(place.iterdir()), f"a failed compile left {list(place.iterdir())}"
    return done.stderr


def find_least_budget(source, stages=None, microbatches=1, flags=()):
    message = refuse(source, stages, microbatches, flags=[*flags, "--memory-budget=1"])
    return int(re.search(r"the least that would do is \w+ \((\d+) bytes\)", message)[1])


def record(model, inputs, expected, captures, tolerance):
    directory = os.environ.get("BATON_TEST_RECORD")
    weights = [model.weights] if model.weights else []
    if not directory or any(path.suffix != ".safetensors" for path in weights):
        return
    files = [*model.path.iterdir(), *weights, *input_flags(inputs)[1::2]]
    if sum(f.stat().st_size for f in files) + sum(e.nbytes for e in expected) > _RECORD_BYTES:
        return
    frames = [f for f in traceback.extract_stack() if f.name.startswith("test_")]
    name = frames[0].name if frames else Path(sys.argv[-1]).stem
    case = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=directory))
    shutil.copytree(model.path, case / "model.baton")
    for path in weights:
        shutil.copy(path, case / "weights.safetensors")
    for index, path in enumerate(input_flags(inputs)[1::2]):
        shutil.copy(path, case / f"input{index}.npy")
    for index, array in enumerate(expected):
        np.save(case / f"expected{index}.npy", np.array(array, order="C"))
    for index, array in enumerate(captures.values()):
        np.save(case / f"capture{index}.npy", np.array(array, order="C"))
    allowed = [_get_tolerance(array, tolerance) for array in expected]
    description = {"ranks": model.ranks, "inputs": len(inputs), "tolerances": allowed}
    description["captures"] = {k: _get_tolerance(v, tolerance) for k, v in captures.items()}
    (case / "case.json").write_text(json.dumps(description))


def check(
    source,
    inputs,
    expected,
    layouts=LAYOUTS,
    *,
    mpi=False,
    tolerance=None,
    captures=None,
    **options,
):
    """Compares each layout's outputs with `expected`; with `mpi`, the last also under mpirun."""
    for layout in layouts:
        try:
            model = Model(source, *layout, **options)
            if layout == layouts[-1]:
                record(model, inputs, list(map(np.asarray, expected)), captures or {}, tolerance)
            for launched in [False, True] if mpi and layout == layouts[-1] else [False]:
                if captures is None:
                    outputs = model.run(inputs, mpi=launched)
                else:
                    outputs, captured = model.capture(inputs, mpi=launched)
                    assert_captured(captured, captures)
                assert_close(outputs, expected, tolerance)
        except AssertionError as error:
            raise AssertionError(f"at (stages, micro-batches) = {layout}: {error}") from None


def run_cases(cases, selection):
    """Runs each named function, or those in `selection`, and exits with the verdict."""
    names = selection or list(cases)
    assert names, "there is nothing to test"
    failed = []
    for name in names:
        try:
            cases[name]()
        except Exception:
            print(f"FAILED: {name}\n{traceback.format_exc(limit=-3)}", file=sys.stderr)
            failed.append(name)
    sys.exit(f"{len(failed)} of {len(names)} failed: {' '.join(failed)}" if failed else 0)


def main():
    """Runs the calling script's functions named test_*."""
    script = vars(sys.modules["__main__"])
    run_cases({name: f for name, f in script.items() if name.startswith("test_")}, sys.argv[1:])
