"""The independent answer: runs a program as naive loops, with upstream MLIR's tools alone."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness import invoke

_DTYPES = {"i1": "?", "i8": "i1", "i16": "i2", "i32": "i4", "i64": "i8", "index": "i8"}
_DTYPES |= {"f16": "f2", "f32": "f4", "f64": "f8"}
_LOWERING = """builtin.module(
  func.func(tosa-optional-decompositions, tosa-to-scf, tosa-to-linalg-named, tosa-to-linalg,
            tosa-to-arith{include-apply-rescale=true}, tosa-to-tensor, lower-affine,
            convert-elementwise-to-linalg),
  canonicalize, empty-tensor-to-alloc-tensor,
  one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops},
  scf-forall-to-for, convert-linalg-to-loops, expand-strided-metadata, lower-affine, arith-expand,
  convert-math-to-funcs, convert-scf-to-cf, convert-math-to-llvm, convert-math-to-libm,
  convert-to-llvm, reconcile-unrealized-casts)"""


@dataclass
class Port:
    """An argument or a result. A size of None is a `?`."""

    shape: list
    element: str
    param: str | None

    @property
    def dtype(self):
        return np.dtype(_DTYPES[self.element])

    def spell(self, kind="tensor", shape=None):
        sizes = ["?" if size is None else size for size in shape or self.shape]
        return f"{kind}<{'x'.join(map(str, [*sizes, self.element]))}>"


def _parse_ports(text):
    pattern = r'tensor<((?:[\d?]+x)*)(\w+)>(?: \{baton\.param = "([^"]*)"\})?'
    return [
        Port([None if s == "?" else int(s) for s in sizes.split("x")[:-1]], element, param or None)
        for sizes, element, param in re.findall(pattern, text)
    ]


def _literal(array):
    if array.dtype == bool and array.size:
        return str(array.tolist()).lower()
    return f'"0x{array.tobytes().hex()}"' if array.size else ""


def _write_result(port, n):
    """Ops that send result `n`'s sizes, and then its bytes, to standard output."""
    buffer = port.spell("memref")
    ops = [f"%bytes{n}_0 = arith.constant {port.dtype.itemsize} : index"]
    for d in range(len(port.shape)):
        ops += [
            f"%dim{n}_{d} = arith.constant {d} : index",
            f"%size{n}_{d} = tensor.dim %r{n}, %dim{n}_{d} : {port.spell()}",
            f"%bytes{n}_{d + 1} = arith.muli %bytes{n}_{d}, %size{n}_{d} : index",
            f"call @write_size(%size{n}_{d}) : (index) -> ()",
        ]
    dynamic = ", ".join(f"%size{n}_{d}" for d, size in enumerate(port.shape) if size is None)
    return [
        *ops,
        f"%buffer{n} = memref.alloc({dynamic}) : {buffer}",
        f"bufferization.materialize_in_destination %r{n} in writable %buffer{n}"
        f" : ({port.spell()}, {buffer}) -> ()",
        f"%at{n} = memref.extract_aligned_pointer_as_index %buffer{n} : {buffer} -> index",
        f"call @write_bytes(%at{n}, %bytes{n}_{len(port.shape)}) : (index, index) -> ()",
    ]


_WRITERS = """
func.func private @write(i32, index, index) -> index
func.func private @write_bytes(%at: index, %count: index) {
  %stdout = arith.constant 1 : i32
  %written = call @write(%stdout, %at, %count) : (i32, index, index) -> index
  return
}
func.func private @write_size(%size: index) {
  %cell = memref.alloc() : memref<index>
  memref.store %size, %cell[] : memref<index>
  %at = memref.extract_aligned_pointer_as_index %cell : memref<index> -> index
  %count = arith.constant 8 : index
  call @write_bytes(%at, %count) : (index, index) -> ()
  return
}
"""


class Reference:
    """The function @main of `source`, with each baton.cut as the identity."""

    def __init__(self, source):
        self._source = re.sub(r"baton\.cut (\S+) : (\S+)", r"tensor.cast \1 : \2 to \2", source)
        printed = invoke("mlir-opt", input=self._source).stdout
        arguments, results = re.search(r"func\.func @main\((.*?)\) -> (.*)", printed).groups()
        self.arguments = _parse_ports(arguments)
        self._results = _parse_ports(results)

    def _build_caller(self, arrays):
        ops = []
        for n, (port, array) in enumerate(zip(self.arguments, arrays, strict=True)):
            static = port.spell(shape=array.shape)
            ops += [
                f"%data{n} = arith.constant dense<{_literal(array)}> : {static}",
                f"%a{n} = tensor.cast %data{n} : {static} to {port.spell()}",
            ]
        results = ", ".join(f"%r{n}" for n in range(len(self._results)))
        operands = ", ".join(f"%a{n}" for n in range(len(arrays)))
        takes, gives = (", ".join(map(Port.spell, p)) for p in (self.arguments, self._results))
        ops.append(f"{results} = call @main({operands}) : ({takes}) -> ({gives})")
        for n, port in enumerate(self._results):
            ops += _write_result(port, n)
        return "\n".join(["func.func @caller() {", *ops, "return }", _WRITERS])

    def run(self, arrays):
        """`arrays` has one for each argument, weights included."""
        program = self._source + self._build_caller(arrays)
        pipeline = "--pass-pipeline=" + " ".join(_LOWERING.split())
        lowered = invoke("mlir-opt", pipeline, input=program).stdout
        runner = Path(shutil.which("mlir-runner")).resolve()
        library = min(runner.parents[1].glob("lib/libmlir_c_runner_utils.so*"))
        command = [runner, "-e", "caller", "--entry-point-result=void", f"--shared-libs={library}"]
        raw = subprocess.check_output(command, input=lowered.encode(), timeout=300)
        outputs = []
        for port in self._results:
            shape = np.frombuffer(raw, np.int64, len(port.shape))
            outputs.append(
                np.frombuffer(raw, port.dtype, shape.prod(), shape.nbytes).reshape(shape)
            )
            raw = raw[shape.nbytes + outputs[-1].nbytes :]
        return outputs
