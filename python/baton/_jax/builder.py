"""Writes a function in Baton's dialects, and has the program call it in place of an op.

jaxlib can neither build nor parse these dialects, so its module holds only a declaration.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func

from .extents import Extents
from .ops import Op, Value, find_line, get_element, get_shape, is_float
from .sizes import Atom, Size, get_size

#: A constant, or the name of a value of type index.
Index = int | str

_ARITHMETIC = {
    "multiply": "muli",
    "divide": "divsi",
    "remainder": "remsi",
    "maximum": "maxsi",
    "minimum": "minsi",
    "and": "andi",
    "or": "ori",
}


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: Sequence[Index]
    element: str
    is_unsigned: bool = False

    @property
    def type(self) -> str:
        sizes = "".join(f"{size}x" if isinstance(size, int) else "?x" for size in self.shape)
        return f"tensor<{sizes}{self.element}>"

    @property
    def dims(self) -> range:
        return range(len(self.shape))


@dataclass
class Library:
    """The functions that are added to a module."""

    module: Any
    extents: Extents
    texts: dict[str, str] = field(default_factory=dict)
    #: The names of those that stand for an op's region.
    bodies: list[str] = field(default_factory=list)

    def declare(self, name: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        where = ir.InsertionPoint(self.module.body)
        return func.FuncOp(name, (list(inputs), list(outputs)), visibility="private", ip=where)


def join(items: Any) -> str:
    return ", ".join(map(str, items))


def drop_sign(type: object) -> str:
    return str(type).replace("ui", "i")


def _list_operands(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> str:
    return " ".join(
        f"{word}({join(t.name for t in group)} : {join(t.type for t in group)})"
        for word, group in (("ins", inputs), ("outs", outputs))
        if group
    )


class Builder:
    def __init__(self, library: Library, op: Op) -> None:
        self.library = library
        self.op = op
        line = find_line(op.location)
        self._location = "loc(unknown)" if line is None else str(line)
        self._taken: dict[Value, Tensor] = {}
        self._opening: list[str] = []
        self._lines: list[str] = []
        self._count = itertools.count()

    def name(self) -> str:
        return f"%v{next(self._count)}"

    def write(self, text: str) -> None:
        self._lines.append(f"{text} {self._location}")

    def emit(self, text: str) -> str:
        name = self.name()
        self.write(f"{name} = {text}")
        return name

    def tensor(self, text: str, like: Tensor, **changes: Any) -> Tensor:
        """Emits `text`, which the type of its result completes."""
        result = replace(like, **changes)
        return replace(result, name=self.emit(f"{text} {result.type}"))

    def take(self, value: Value) -> Tensor:
        """Makes a value of the program an argument. Its integers lose their sign, as arith's do."""
        if value not in self._taken:
            lines, self._lines = self._lines, self._opening
            name, type = f"%a{len(self._taken)}", drop_sign(value.type)
            if is_unsigned := type != str(value.type):
                name = self.emit(f"tensor.bitcast {name} : {value.type} to {type}")
            shape = [
                self.emit(f"tensor.dim {name}, {self.index(dim)} : {type}")
                if size is None
                else size
                for dim, size in enumerate(get_shape(value))
            ]
            self._taken[value] = Tensor(name, shape, drop_sign(get_element(value)), is_unsigned)
            self._lines = lines
        return self._taken[value]

    def index(self, index: Index) -> str:
        return index if isinstance(index, str) else self.emit(f"arith.constant {index} : index")

    def arith(self, name: str, left: Index, right: Index) -> str:
        return self.emit(f"arith.{name} {self.index(left)}, {self.index(right)} : index")

    def add(self, left: Index, right: Index) -> Index:
        if isinstance(left, int) and isinstance(right, int):
            return left + right
        return right if left == 0 else left if right == 0 else self.arith("addi", left, right)

    def multiply(self, left: Index, right: Index) -> Index:
        if isinstance(left, int) and isinstance(right, int):
            return left * right
        return right if left == 1 else left if right == 1 else self.arith("muli", left, right)

    def product(self, sizes: Iterable[Index]) -> Index:
        total: Index = 1
        for size in sizes:
            total = self.multiply(total, size)
        return total

    def subtract(self, left: Index, right: Index) -> Index:
        return 0 if left == right else self.add(left, self.multiply(right, -1))

    def clamp(self, index: Index, last: Index) -> Index:
        if index == 0 or last == 0:
            return 0
        if isinstance(index, int) and isinstance(last, int):
            return min(max(index, 0), last)
        return self.arith("minsi", self.arith("maxsi", index, 0), last)

    def may_span(self, size: Size, value: Value, dim: int) -> bool:
        return self.library.extents.may_be_equal(size, get_size(value, dim))

    def require_equal(self, left: Index, right: Index, message: str) -> None:
        if left != right:
            self.write(f'cf.assert {self.arith("cmpi eq,", left, right)}, "{message}"')

    def extract(self, tensor: Tensor, indices: Sequence[Index] = ()) -> str:
        place = join(map(self.index, indices))
        return self.emit(f"tensor.extract {tensor.name}[{place}] : {tensor.type}")

    def extract_index(self, tensor: Tensor, indices: Sequence[Index]) -> str:
        is_unsigned = tensor.is_unsigned or tensor.element == "i1"
        number = self.extract(tensor, indices)
        if is_unsigned and tensor.element == "i64":
            number = self.emit(
                f"arith.minui {number}, {self.emit(f'arith.constant {2**62} : i64')} : i64"
            )
        cast = "index_castui" if is_unsigned else "index_cast"
        return self.emit(f"arith.{cast} {number} : {tensor.element} to index")

    def _emit_atom(self, atom: Atom) -> Index:
        kind, *parts = atom
        if kind == "dim":
            return self.take(parts[0]).shape[int(parts[1])]
        if kind == "element":
            place = np.unravel_index(parts[1], parts[0].type.shape)
            return self.extract_index(self.take(parts[0]), list(map(int, place)))
        first, second, *rest = (self.index(self.size(part)) for part in parts)
        if kind == "select":
            test = self.arith("cmpi ne,", first, 0)
            return self.emit(f"arith.select {test}, {second}, {rest[0]} : index")
        if kind in _ARITHMETIC:
            return self.arith(_ARITHMETIC[kind], first, second)
        test = self.arith(f"cmpi {kind if kind in ('eq', 'ne') else 's' + kind},", first, second)
        return self.emit(f"arith.index_castui {test} : i1 to index")

    def size(self, size: Size) -> Index:
        total: Index = size.constant
        for atom, count in size.terms:
            total = self.add(total, self.multiply(self._emit_atom(atom), count))
        return total

    def zero(self, element: str) -> str:
        if element.startswith("complex"):
            zero = f"0.0 : {element[8:-1]}"
            return self.emit(f"complex.constant [{zero}, {zero}] : {element}")
        return self.emit(f"arith.constant {0.0 if is_float(element) else 0} : {element}")

    def empty(self, shape: Sequence[Index], element: str) -> Tensor:
        sizes = join(size for size in shape if isinstance(size, str))
        return self.tensor(f"tensor.empty({sizes}) :", Tensor("", shape, element))

    def fill(self, shape: Sequence[Index], element: str, scalar: str) -> Tensor:
        empty = self.empty(shape, element)
        return self.tensor(
            f"linalg.fill ins({scalar} : {element}) outs({empty.name} : {empty.type}) ->", empty
        )

    def region(self, elements: Sequence[str], body: Callable[..., None]) -> str:
        """The text of a region, which `body` writes, given the names of its arguments."""
        lines, self._lines = self._lines, []
        names = [self.name() for _ in elements]
        body(*names)
        arguments = join(f"{n}: {type}" for n, type in zip(names, elements, strict=True))
        text = "\n".join([f"{{\n^bb0({arguments}):", *self._lines, "}"])
        self._lines = lines
        return text

    def generics(
        self,
        inputs: Sequence[tuple[Tensor, Sequence[Index]]],
        outputs: Sequence[Tensor],
        body: Callable[..., Sequence[str]],
        reductions: int = 0,
    ) -> list[Tensor]:
        """Each input has, for each dimension, a loop's number or an affine expression.

        The outputs' loops come first. `body` takes an element of each input, and of each output.
        """
        rank = len(outputs[0].shape)
        loops = join(f"d{loop}" for loop in range(rank + reductions))
        operands = [*inputs, *((output, output.dims) for output in outputs)]
        indices = (join(f"d{e}" if isinstance(e, int) else e for e in m) for _, m in operands)
        maps = join(f"affine_map<({loops}) -> ({each})>" for each in indices)
        kinds = join(['"parallel"'] * rank + ['"reduction"'] * reductions)
        elements = join(output.element for output in outputs)
        region = self.region(
            [tensor.element for tensor, _ in operands],
            lambda *names: self.write(f"linalg.yield {join(body(*names))} : {elements}"),
        )
        results = [replace(output, name=self.name()) for output in outputs]
        self.write(
            f"{join(result.name for result in results)} = linalg.generic "
            f"{{indexing_maps = [{maps}], iterator_types = [{kinds}]}} "
            f"{_list_operands([tensor for tensor, _ in inputs], outputs)} {region} "
            f"-> ({join(result.type for result in results)})"
        )
        return results

    def generic(
        self,
        inputs: Sequence[tuple[Tensor, Sequence[Index]]],
        output: Tensor,
        body: Callable[..., str],
        reductions: int = 0,
    ) -> Tensor:
        return self.generics(inputs, [output], lambda *names: [body(*names)], reductions)[0]

    def generate(
        self, shape: Sequence[Index], element: str, body: Callable[[list[str]], str]
    ) -> Tensor:
        """`body` makes an element from its place."""
        return self.generic(
            [],
            self.empty(shape, element),
            lambda _: body([self.emit(f"linalg.index {d} : index") for d in range(len(shape))]),
        )

    def map(self, tensor: Tensor, element: str, body: Callable[[str], str]) -> Tensor:
        output = self.empty(tensor.shape, element)
        return self.generic([(tensor, tensor.dims)], output, lambda x, _: body(x))

    def extension(
        self,
        name: str,
        dimension: int,
        operands: tuple[Sequence[Tensor], Sequence[Tensor]],
        elements: Sequence[str],
        body: Callable[..., str],
    ) -> list[Tensor]:
        """An op of baton_ext, on its inputs and its destinations."""
        element = "i1" if name in ("sort", "topk") else elements[0]
        region = self.region(
            elements, lambda *names: self.write(f"baton_ext.yield {body(*names)} : {element}")
        )
        groups = _list_operands(*operands)
        results = [replace(output, name=self.name()) for output in operands[1]]
        names = join(result.name for result in results)
        self.write(f"{names} = baton_ext.{name} dimension({dimension}) {groups} {region}")
        return results

    def cast(self, tensor: Tensor, type: Any) -> str:
        name, signless = tensor.name, drop_sign(type)
        if tensor.type != signless:
            name = self.emit(f"tensor.cast {name} : {tensor.type} to {signless}")
        if signless != str(type):
            name = self.emit(f"tensor.bitcast {name} : {signless} to {type}")
        return name

    def call(self, names: Sequence[str], types: Sequence[Any], *scalars: Value) -> list[Value]:
        """Ends the function, and calls it. It knows `scalars` as %s0, %s1 and so on."""
        name = f"baton_op{len(self.library.texts)}"
        arguments = [f"%a{index}: {value.type}" for index, value in enumerate(self._taken)]
        arguments += [f"%s{index}: {value.type}" for index, value in enumerate(scalars)]
        self.write(f"return {join(names)} : {join(types)}" if names else "return")
        head = f"func.func private @{name}({join(arguments)}) -> ({join(types)}) {{"
        self.library.texts[name] = "\n".join([head, *self._opening, *self._lines, "}"])
        operands = [*self._taken, *scalars]
        self.library.declare(name, [value.type for value in operands], types)
        return list(func.CallOp(list(types), name, operands).results)

    def finish(self, *tensors: Tensor) -> list[Value]:
        """Gives the values that replace the op's results."""
        types = [result.type for result in self.op.results]
        return self.call(list(map(self.cast, tensors, types)), types)
