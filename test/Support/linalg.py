"""Writes a program of linalg ops, and keeps the arrays that it is run on."""

import json
import re
from dataclasses import dataclass

import numpy as np

import harness

_ELEMENTS = {"bool": "i1", "uint8": "i8", "int8": "i8", "int32": "i32", "int64": "i64"}
_ELEMENTS |= {"float16": "f16", "float32": "f32", "float64": "f64"}


def round_to_bf16(array):
    bits = np.ascontiguousarray(array, np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


def softmax(scores):
    with np.errstate(invalid="ignore"):
        powers = np.exp(scores - scores.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)


@dataclass
class Tensor:
    name: str
    #: A size of `?` is the name of its value.
    sizes: tuple
    element: str

    @property
    def type(self):
        sizes = ("?" if isinstance(size, str) else size for size in self.sizes)
        return f"tensor<{''.join(f'{size}x' for size in sizes)}{self.element}>"


def typed(*tensors):
    return f"{', '.join(t.name for t in tensors)} : {', '.join(t.type for t in tensors)}"


class Program:
    def __init__(self):
        self.arguments, self.lines, self.inputs, self.weights = [], [], [], {}

    def add(self, text, sizes, element):
        """`text` may name the result's type as TYPE."""
        made = Tensor(f"%t{len(self.lines)}", tuple(sizes), element)
        self.lines.append(f"{made.name} = {text.replace('TYPE', made.type)}")
        return made

    def input(self, array, *unknown):
        """The dimensions `unknown` are `?`."""
        name = f"%in{len(self.inputs)}"
        sizes = [f"{name}d{d}" if d in unknown else n for d, n in enumerate(array.shape)]
        made = Tensor(name, tuple(sizes), _ELEMENTS[array.dtype.name])
        for dim in unknown:
            self.lines.append(f"{name}c{dim} = arith.constant {dim} : index")
            self.lines.append(f"{name}d{dim} = tensor.dim {name}, {name}c{dim} : {made.type}")
        self.arguments.append(f"{name}: {made.type}")
        self.inputs.append(array)
        return made

    def weight(self, array, element=None):
        name = f"w{len(self.weights)}"
        made = Tensor(f"%{name}", array.shape, element or _ELEMENTS[array.dtype.name])
        self.arguments.append(f'%{name}: {made.type} {{baton.param = "{name}"}}')
        self.weights[name] = np.ascontiguousarray(array)
        return made

    def empty(self, sizes, element):
        unknown = ", ".join(size for size in sizes if isinstance(size, str))
        return self.add(f"tensor.empty({unknown}) : TYPE", sizes, element)

    def fill(self, sizes, element, value):
        scalar = self.add(f"arith.constant {value} : {element}", (), element).name
        room = typed(self.empty(sizes, element))
        return self.add(
            f"linalg.fill ins({scalar} : {element}) outs({room}) -> TYPE", sizes, element
        )

    def loop(self, spec, inputs, element, body="", start=None, **sizes):
        """A linalg.generic. `spec` is as for einsum, with any other index in brackets.

        The body has %a, %b, ... and %out, and gives %r; without one, it copies.
        """
        *reads, written = (re.findall(r"\[.*?\]|\w", part) for part in re.split(",|->", spec))
        reads = reads if inputs else []
        for indices, tensor in zip(reads, inputs, strict=True):
            sizes = dict(zip(indices, tensor.sizes, strict=True)) | sizes
        loops = list(dict.fromkeys([*written, *(i for r in reads for i in r if len(i) == 1)]))
        maps = ", ".join(
            f"affine_map<({', '.join(loops)}) -> ({', '.join(i.strip('[]') for i in indices)})>"
            for indices in (*reads, written)
        )
        kinds = json.dumps(["parallel" if loop in written else "reduction" for loop in loops])
        shape = [sizes[loop] for loop in written]
        out = self.empty(shape, element) if start is None else self.fill(shape, element, start)
        elements = [f"%{name}: {t.element}" for name, t in zip("abcdefg", inputs, strict=False)]
        return self.add(
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = {kinds}}} "
            f"{f'ins({typed(*inputs)})' if inputs else ''} outs({typed(out)}) {{\n"
            f"^bb0({', '.join([*elements, f'%out: {element}'])}):\n{body}\n"
            f"linalg.yield {'%r' if body else '%a'} : {element}\n}} -> TYPE",
            shape,
            element,
        )

    def map(self, op, *inputs, element=None):
        """One op on the elements of tensors, whose last dimensions are lined up."""
        loops = "ijklmn"[: max(len(tensor.sizes) for tensor in inputs)]
        spec = ",".join(loops[len(loops) - len(tensor.sizes) :] for tensor in inputs)
        types = inputs[-1].element + (f" to {element}" if element else "")
        body = f"%r = {op} {', '.join('%' + name for name in 'abc'[: len(inputs)])} : {types}"
        return self.loop(f"{spec}->{loops}", inputs, element or inputs[-1].element, body)

    def contract(self, spec, x, y, element="f32", **sizes):
        kind, zero = ("i", "0") if element.startswith("i") else ("f", "0.0")
        lines, names = [], []
        for name, tensor in (("%a", x), ("%b", y)):
            if tensor.element != element:
                widen = "extsi" if kind == "i" else "extf"
                lines.append(f"{name}w = arith.{widen} {name} : {tensor.element} to {element}")
            names.append(name + "w" * (tensor.element != element))
        lines.append(f"%p = arith.mul{kind} {', '.join(names)} : {element}")
        lines.append(f"%r = arith.add{kind} %out, %p : {element}")
        return self.loop(spec, [x, y], element, "\n".join(lines), zero, **sizes)

    def softmax(self, x):
        room = typed(self.empty(x.sizes, x.element))
        text = f"linalg.softmax dimension({len(x.sizes) - 1}) ins({typed(x)}) outs({room}) -> TYPE"
        return self.add(text, x.sizes, x.element)

    def route(self, x, matrices, routes):
        out = self.empty((x.sizes[0], matrices.sizes[1]), x.element)
        operands = typed(x, matrices, self.input(routes, *[0] * isinstance(x.sizes[0], str)))
        text = f"baton_ext.routed_matmul ins({operands}) outs({typed(out)})"
        return self.add(text, out.sizes, out.element)

    def collapse(self, x, groups):
        sizes = [int(np.prod([x.sizes[dim] for dim in group])) for group in groups]
        return self.add(
            f"tensor.collapse_shape {x.name} {groups} : {x.type} into TYPE", sizes, x.element
        )

    def finish(self, *results):
        head = f"func.func @main({', '.join(self.arguments)})"
        types = ", ".join(result.type for result in results)
        return "\n".join([f"{head} -> ({types}) {{", *self.lines, f"return {typed(*results)}", "}"])

    def check(self, results, expected, *, layout=(1, 1), flags=(), tolerance=None):
        """Also on three threads. Gives the compile's report and the run's, as one."""
        source, path = self.finish(*results), harness.new_directory() / "report.json"
        expected = [e.astype(np.float32) if e.dtype == np.float64 else e for e in expected]
        flags = [*flags, "--report", path]
        model = harness.Model(source, *layout, weights=self.weights, flags=flags)
        harness.record(model, self.inputs, expected, {}, tolerance)
        for threads in (3, 1) if harness.ON_HOST else (1,):
            outputs, report = model.report(self.inputs, "--threads", threads)
            harness.assert_close(outputs, expected, tolerance)
        return json.loads(path.read_text()) | report
