"""The programs that one model becomes. Most models need just one, for all sizes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
import sympy
from numpy.typing import NDArray

from .._errors import Error
from .elements import Unsupported, find_dtype, is_packed
from .files import ModelFile, may_decide_shapes
from .importer import Imported, Input, import_model
from .sizes import Assumptions, is_symbolic, tidy
from .support import check_operators, describe_tensor
from .tensors import DependsOnInputs

Shapes = tuple[tuple[int, ...], ...]


@dataclass(eq=False)
class Version:
    """A program, and the inputs that it is for."""

    program: Imported
    inputs: Sequence[Input]
    conditions: Sequence[sympy.Basic]
    _verdicts: dict[Shapes, bool] = field(default_factory=dict)

    def _takes_shapes(self, shapes: Shapes) -> bool:
        if [len(each.shape) for each in self.inputs] != list(map(len, shapes)):
            return False
        spelled = [size for each in self.inputs for size in each.shape]
        pairs = list(zip(spelled, sum(shapes, ()), strict=True))
        if any(is_symbolic(own) and size == 0 for own, size in pairs):
            return False
        known = {own: sympy.Integer(size) for own, size in pairs if isinstance(own, sympy.Symbol)}
        return all(sympy.sympify(own).xreplace(known) == size for own, size in pairs) and all(
            condition.xreplace(known) for condition in self.conditions
        )

    def takes(self, shapes: Shapes, elements: Mapping[str, NDArray[Any]]) -> bool:
        if shapes not in self._verdicts:
            self._verdicts[shapes] = self._takes_shapes(shapes)
        return self._verdicts[shapes] and all(
            each.elements is None
            or np.array_equal(each.elements, elements[each.name], equal_nan=True)
            for each in self.inputs
        )


def _read_input(file: ModelFile, port: onnx.ValueInfoProto) -> Input:
    """Its sizes are numbers or names."""
    kind = port.type.tensor_type
    try:
        if not port.type.HasField("tensor_type"):
            raise Unsupported("is a sequence, a map or an optional; make it a tensor")
        dtype = find_dtype(kind.elem_type)
        if is_packed(dtype):
            raise Unsupported(f"has elements of {dtype}, which only weights may have; widen them")
    except Unsupported as cause:
        about = describe_tensor(file.model.graph, port.name)
        raise Error(f"{file.path}: the input {about} {cause}") from None
    except KeyError:
        raise file.damaged(f"the input {port.name!r} has no type") from None
    shape = [
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else dim.dim_param.strip("?") or f"{port.name}[{index}]"
        for index, dim in enumerate(kind.shape.dim)
    ]
    return Input(port.name, dtype, tuple(shape))


def _make_symbol(name: str) -> sympy.Symbol:
    return sympy.Symbol(name, integer=True, positive=True)


class Versions:
    def __init__(self, file: ModelFile, splits_batch: bool) -> None:
        check_operators(file)
        graph = file.model.graph
        weights = {tensor.name for tensor in graph.initializer}
        ports = [port for port in graph.input if port.name not in weights]
        self.inputs = [_read_input(file, port) for port in ports]
        #: The inputs on whose elements a shape depends.
        self._deciding: set[str] = set()
        self._file, self._splits_batch = file, splits_batch
        self._unranked = {p.name for p in ports if not p.type.tensor_type.HasField("shape")}
        self._has_fixed_sizes = self._has_guessed = False
        self._versions: list[Version] = []

    def _import(self, inputs: Sequence[Input], examples: Mapping[Any, int]) -> Version:
        """Starts again whenever sizes turn out to be equal, so that each has one spelling."""
        while True:
            sizes = Assumptions(examples)
            try:
                program = import_model(self._file, inputs, sizes, self._splits_batch)
            finally:
                self._has_guessed |= bool(sizes.conditions)
            if not sizes.replacements:
                self._versions.append(Version(program, inputs, list(sizes.conditions)))
                return self._versions[-1]
            inputs = [
                replace(
                    each,
                    shape=tuple(
                        tidy(sympy.sympify(s).xreplace(sizes.replacements)) for s in each.shape
                    ),
                )
                for each in inputs
            ]

    def _learn(self, need: DependsOnInputs, inputs: Sequence[Input]) -> None:
        """Notes what a call must supply for the import to get further."""
        for each in inputs:
            # A list whose length is symbolic may still be a short one.
            shape = (1,) if len(each.shape) == 1 and is_symbolic(each.shape[0]) else each.shape
            is_short = not any(map(is_symbolic, shape)) and may_decide_shapes(each.dtype, shape)
            if each.name in need.names and not is_short:
                raise need.refusal from None
        if need.names - self._deciding:
            self._deciding |= need.names
        elif not self._has_fixed_sizes and any(is_symbolic(s) for i in inputs for s in i.shape):
            self._has_fixed_sizes = True
        else:
            raise need.refusal from None

    def import_ahead(self) -> Version | None:
        """The program for the sizes that are likely, unless that needs a call's inputs."""
        if self._unranked:
            return None
        inputs = [
            replace(i, shape=tuple(_make_symbol(s) if isinstance(s, str) else s for s in i.shape))
            for i in self.inputs
        ]
        try:
            return self._import(inputs, {})
        except DependsOnInputs as need:
            self._learn(need, inputs)
        except Error:
            # The fault may lie in a guess about the sizes, which the first call replaces.
            if not self._has_guessed:
                raise
        return None

    def _check_shapes(self, shapes: Shapes) -> None:
        for each, shape in zip(self.inputs, shapes, strict=True):
            if each.name not in self._unranked and (
                len(shape) != len(each.shape)
                or any(
                    isinstance(a, int) and a != b for a, b in zip(each.shape, shape, strict=True)
                )
            ):
                raise Error(
                    f"{self._file.path}: the input {each.name!r} has the shape {list(shape)}, but "
                    f"the model takes {list(each.shape)}; supply that, or export the model for this"
                )

    def find(self, shapes: Shapes, read: Callable[[str], NDArray[Any]]) -> Version:
        """The program for a call. `read` gives the elements of the input of some name."""
        self._check_shapes(shapes)
        while True:
            elements = {name: read(name) for name in self._deciding}
            if found := next((v for v in self._versions if v.takes(shapes, elements)), None):
                return found
            inputs, examples = self._describe_call(shapes, elements)
            try:
                return self._import(inputs, examples)
            except DependsOnInputs as need:
                self._learn(need, inputs)
            except Error as error:
                sizes = ", ".join(f"{symbol} = {size}" for symbol, size in examples.items())
                raise Error(f"{error} (here {sizes})" if sizes else str(error)) from error.__cause__

    def _describe_call(
        self, shapes: Shapes, elements: Mapping[str, NDArray[Any]]
    ) -> tuple[list[Input], dict[sympy.Symbol, int]]:
        inputs: list[Input] = []
        examples: dict[sympy.Symbol, int] = {}

        def name_size(name: str, size: int) -> sympy.Symbol:
            # ONNX Runtime lets sizes of one name differ, and there are models that count on it.
            while examples.setdefault(_make_symbol(name), size) != size:
                name += "'"
            return _make_symbol(name)

        for each, shape in zip(self.inputs, shapes, strict=True):
            if each.name in elements and not may_decide_shapes(each.dtype, shape):
                raise Error(
                    f"{self._file.path}: a shape depends on the data in {each.name!r}; export the "
                    "model so that shapes follow from those of the inputs"
                )
            names = each.shape or [f"{each.name}[{dim}]" for dim in range(len(shape))]
            is_fixed = self._has_fixed_sizes or each.name in elements
            sizes = [
                name_size(name, size) if isinstance(name, str) and size and not is_fixed else size
                for name, size in zip(names, shape, strict=True)
            ]
            inputs.append(Input(each.name, each.dtype, tuple(sizes), elements.get(each.name)))
        return inputs, examples
