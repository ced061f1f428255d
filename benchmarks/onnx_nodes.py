"""Runs ONNX's own node tests through baton.load, and counts what passes, is refused or is wrong."""

import argparse
import re
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx.backend.test.loader import load_model_tests

import baton


def list_cases() -> list[Any]:
    with warnings.catch_warnings():
        # Some compute their answers from overflows on purpose.
        warnings.simplefilter("ignore")
        return sorted(load_model_tests(kind="node"), key=lambda case: case.name)


def _to_array(given: Any) -> Any:
    return onnx.numpy_helper.to_array(given) if isinstance(given, onnx.TensorProto) else given


def _is_foreign(array: Any) -> bool:
    """NumPy has no bf16 or f8 of its own, and so cannot hand them over."""
    return "float" in array.dtype.name and array.dtype.type.__module__ != "numpy"


def _hand_over(array: Any) -> Any:
    if not _is_foreign(array):
        return array
    bits = torch.from_numpy(np.array(array).view(f"i{array.dtype.itemsize}"))
    return bits.view(getattr(torch, array.dtype.name))


def _compare(actual: Any, expected: Any, case: Any) -> None:
    """By the tolerances of ONNX's own runner."""
    rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
    if _is_foreign(expected):
        actual = actual.float() if isinstance(actual, torch.Tensor) else actual
        expected = expected.astype(np.float32)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(np.asarray(actual), expected, rtol, case.atol, strict=True)
    else:
        np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)


def run_case(case: Any) -> tuple[str, str]:
    """The verdict, and its cause. A refusal counts only if it names an operator or an input."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        onnx.save(case.model, path)
        try:
            program = baton.load(path, timeout=30, no_cache=True)
            for inputs, expected in case.data_sets:
                outputs = program(*(_hand_over(_to_array(each)) for each in inputs))
                for actual, wanted in zip(outputs, expected, strict=True):
                    _compare(actual, np.asarray(_to_array(wanted)), case)
        except baton.Error as error:
            cause = str(error).removeprefix(f"{path}: ")
            operators = re.findall(r'op_type: "(\w+)"', str(case.model.graph))
            names = [
                *(f"{name})" for name in operators),
                *(repr(i.name) for i in case.model.graph.input),
            ]
            return "refused" if any(name in cause for name in names) else "unnamed", cause
        except AssertionError as error:
            return "wrong", str(error)
    return "passed", ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run only the names that match")
    pattern, counts = parser.parse_args().pattern, Counter[str]()
    for case in list_cases():
        if re.search(pattern, case.name):
            verdict, cause = run_case(case)
            counts[verdict] += 1
            print(case.name, verdict, " ".join(cause.split())[:400], flush=True)
    print(f"of {counts.total()}:", ", ".join(f"{n} {verdict}" for verdict, n in counts.items()))
    sys.exit(bool(counts["wrong"] + counts["unnamed"]))


if __name__ == "__main__":
    main()
