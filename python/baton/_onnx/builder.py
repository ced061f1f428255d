"""Writes the text of one MLIR function, op by op."""

import functools
import operator
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import sympy

from .._text import Indices, Writer, broadcast, list_typed, quote, spell_generic
from .elements import BOOL, F32, I64, DType, Unsupported, is_float, spell, widen
from .scalars import Operand, Scalar, round_to
from .sizes import Assumptions, NotKnown, Size, is_symbolic, tidy
from .tensors import Value, is_small, position, read_numbers, spell_tensor

Shape = Sequence[Size]

_FUNCTIONS: dict[Any, Callable[[Scalar, Scalar], Scalar]] = {
    sympy.Add: operator.add,
    sympy.Mul: operator.mul,
    sympy.Max: Scalar.maximum,
    sympy.Min: Scalar.minimum,
    sympy.And: operator.and_,
    sympy.Or: operator.or_,
}
_RELATIONS = {"==": Scalar.eq, "!=": Scalar.ne, "<": operator.lt, "<=": operator.le}
_RELATIONS |= {">": operator.gt, ">=": operator.ge}


class Builder(Writer):
    def __init__(self, sizes: Assumptions, splits_batch: bool) -> None:
        super().__init__()
        self.sizes = sizes
        #: Whether the program may be cut into micro-batches.
        self.splits_batch = splits_batch
        self.location = "loc(unknown)"
        #: Of the node in hand: the version of its operator, and how many outputs it has.
        self.opset = self.results = 0
        self._names: dict[Any, str] = {}
        self._only_folds = False

    def state(self, text: str) -> None:
        if self._only_folds:
            raise NotKnown
        self.lines.append(f"{text} {self.location}")

    def make(self, text: str, dtype: DType, shape: Shape) -> Value:
        """Emits an op that gives a tensor, whose type is what `{type}` stands for."""
        shape = tuple(map(tidy, shape))
        text = text.replace("{type}", spell_tensor(shape, spell(dtype)))
        return Value(dtype, shape, self.emit(text))

    def make_like(self, text: str, models: Sequence[Value]) -> list[Value]:
        name = self.emit(text, len(models))
        return [Value(m.dtype, m.shape, f"{name}#{index}") for index, m in enumerate(models)]

    @contextmanager
    def _folding(self) -> Iterator[None]:
        """Leaves the block at the first op that would have to be emitted."""
        outer, self._only_folds = self._only_folds, True
        try:
            with suppress(NotKnown):
                yield
        finally:
            self._only_folds = outer

    def _once(self, key: Any, make: Callable[[], str]) -> str:
        if key not in self._names:
            with self.writing_to(self.prologue):
                self._names[key] = make()
        return self._names[key]

    def define(self, symbol: sympy.Symbol, size: Scalar) -> None:
        self._names[I64, symbol] = size.name
        self.sizes.symbols.add(symbol)

    def _spell_number(self, number: Any, dtype: DType) -> str:
        if widen(dtype) != dtype:
            return self.scalar(number, F32).convert("truncf", dtype).name
        if is_float(dtype):
            text = "0x" + struct.pack(">f" if dtype == F32 else ">d", number).hex()
        else:
            half = 1 << (8 * dtype.itemsize - 1)
            text = str((int(number) + half) % (2 * half) - half)
        return self.emit(f"arith.constant {text} : {spell(dtype)}")

    def _spell_size(self, size: Any, dtype: DType) -> str:
        def opaque(part: Any, dtype: DType = I64) -> Scalar:
            return Scalar(self, dtype, self.scalar(part, dtype).name)

        if size.is_Relational:
            gap = sympy.together(size.lhs - size.rhs).as_numer_denom()
            return str(_RELATIONS[size.rel_op](opaque(gap[0]) * opaque(gap[1]), 0).name)
        if isinstance(size, sympy.Not):
            return (~opaque(size.args[0], BOOL)).name
        inner = size.args[0] if isinstance(size, sympy.floor) else size
        above, below = (size, 1) if dtype == BOOL else sympy.together(inner).as_numer_denom()
        if is_float(dtype):
            above, below = (above, below) if inner is size else (size, 1)
            return (opaque(above).to(dtype) / opaque(below).to(dtype)).name
        if dtype not in (I64, BOOL):
            return opaque(size).to(dtype).name
        if below != 1 or inner is not size:
            return opaque(above).call("", "arith.floordivsi", opaque(below)).name
        if isinstance(size, sympy.Abs):
            return abs(opaque(size.args[0])).name
        if size.is_Pow:
            return (opaque(size.base) * opaque(size / size.base)).name
        if size.func not in _FUNCTIONS:
            raise Unsupported(f"needs the size {size}, which Baton cannot compute; fix the sizes")
        return functools.reduce(_FUNCTIONS[size.func], [opaque(a, dtype) for a in size.args]).name

    def spell_known(self, known: Any, dtype: DType) -> str:
        if self._only_folds:
            raise NotKnown
        if is_symbolic(known):
            return self._once((dtype, known), lambda: self._spell_size(known, dtype))
        return self._once((dtype, repr(known)), lambda: self._spell_number(known, dtype))

    def scalar(self, value: Operand, dtype: DType = I64) -> Scalar:
        """A number, a size or a scalar, as a scalar of this type."""
        if isinstance(value, Scalar):
            return value.to(dtype)
        value = tidy(value)
        return Scalar(self, dtype, known=value if is_symbolic(value) else round_to(value, dtype))

    def index(self, value: Operand) -> str:
        scalar = self.scalar(value)
        if isinstance(scalar.known, int):
            text = f"arith.constant {scalar.known} : index"
        else:
            text = f"arith.index_cast {scalar.name} : i64 to index"
        return (
            self.emit(text) if scalar.known is None else self._once(text, lambda: self.emit(text))
        )

    def from_index(self, name: str) -> Scalar:
        return Scalar(self, I64, self.emit(f"arith.index_cast {name} : index to i64"))

    def list_sizes(self, sizes: Sequence[Operand]) -> str:
        parts = [str(s) if isinstance(s, int) else self.index(s) for s in map(tidy, sizes)]
        return f"[{', '.join(parts)}]"

    def require(self, condition: Scalar, message: str) -> None:
        self.state(f"cf.assert {condition.name}, {quote(message)}")

    def empty(self, dtype: DType, shape: Shape) -> Value:
        sizes = ", ".join(self.index(s) for s in map(tidy, shape) if not isinstance(s, int))
        result = self.make(f"tensor.empty({sizes}) : {{type}}", dtype, shape)
        result.known = np.empty(result.shape, object) if 0 in result.shape and not sizes else None
        return result

    def full(self, dtype: DType, shape: Shape, value: Operand) -> Value:
        scalar, empty = self.scalar(value, dtype), self.empty(dtype, shape)
        text = f"linalg.fill ins({scalar.name} : {spell(dtype)}) outs({list_typed([empty])})"
        return self.make(text + " -> {type}", dtype, shape)

    def literal(self, elements: Any, dtype: DType = I64) -> Value:
        """A small tensor of numbers or sizes."""
        known = np.array(elements, object)

        def write() -> str:
            with self.writing_to(self.prologue):
                if not known.size:
                    return self.empty(dtype, known.shape).name
                names = [self.scalar(each, dtype).name for each in known.flat]
                if len(set(names)) == 1:
                    return self.full(dtype, known.shape, known.flat[0]).name
                text = f"tensor.from_elements {', '.join(names)} : {{type}}"
                return self.make(text, dtype, known.shape).name

        return Value(dtype, known.shape, write, known)

    def fix(self, size: Size) -> int:
        """A size that must be a number, so that the program is only for the call's sizes."""
        return int(read_numbers(self.literal(size))[0])

    def read(self, tensor: Value, indices: Sequence[Operand]) -> Scalar:
        at = [self.scalar(index).known for index in indices]
        if tensor.known is not None and all(isinstance(index, int) for index in at):
            if not all(0 <= i < size for i, size in zip(at, tensor.shape, strict=True)):
                raise Unsupported(f"reads element {at} of {list(tensor.shape)}; correct the index")
            return self.scalar(tensor.known[tuple(at)], tensor.dtype)
        if self._only_folds:
            raise NotKnown
        place = ", ".join(map(self.index, indices))
        name = self.emit(f"tensor.extract {tensor.name}[{place}] : {tensor.type}")
        return Scalar(self, tensor.dtype, name)

    def counter(self, loop: int) -> Scalar:
        return self.from_index(self.emit(f"linalg.index {loop} : index"))

    def region(self, dtypes: Sequence[DType], body: Callable[..., Scalar], terminator: str) -> str:
        arguments = [Scalar(self, dtype, self.make_name()) for dtype in dtypes]
        with self.writing_to([]) as lines:
            result = body(*arguments)
            self.state(f"{terminator} {result.name} : {spell(result.dtype)}")
        header = ", ".join(f"{a.name}: {spell(a.dtype)}" for a in arguments)
        return "\n  ".join([f"{{\n^bb0({header}):", *lines]) + "\n}"

    def loop(
        self,
        inputs: Sequence[tuple[Value, Indices]],
        output: tuple[Value, Indices],
        body: Callable[..., Operand],
    ) -> Value:
        """A linalg.generic. `body` takes the elements of the inputs, and then the output's."""
        accesses, result = [*inputs, output], output[0]
        if any(0 in tensor.shape for tensor, _ in accesses):
            return result
        region = self.region(
            [tensor.dtype for tensor, _ in accesses],
            lambda *elements: self.scalar(body(*elements), result.dtype),
            "linalg.yield",
        )
        return Value(result.dtype, result.shape, self.emit(spell_generic(accesses, region)))

    def join_shapes(self, *shapes: Shape) -> tuple[Size, ...]:
        """The shape to which these are broadcast."""

        def join(a: Size, b: Size) -> Size:
            if a == 1 or b == 1:
                return b if a == 1 else a
            if self.sizes.equate(a, b):
                return b if isinstance(b, int) else a
            for one, other in ((a, b), (b, a)):
                if self.sizes.equate(one, 1):
                    return other
            listed = " and ".join(str(list(shape)) for shape in shapes)
            raise Unsupported(f"cannot broadcast {listed}; check the sizes of the inputs")

        rank = max(map(len, shapes))
        columns = zip(*((1,) * (rank - len(s)) + tuple(s) for s in shapes), strict=True)
        return tuple(functools.reduce(join, column) for column in columns)

    def fit(self, x: Value, whole: Shape) -> Value:
        """Makes plain which sizes of `x` are those at the end of `whole`, and which are 1."""
        ends = zip(x.shape, whole[len(whole) - x.rank :], strict=True)
        shape = [w if s != 1 and self.sizes.equate(s, w) else 1 for s, w in ends]
        if not all(map(self.sizes.equate, x.shape, shape)):
            raise Unsupported(f"cannot broadcast {list(x.shape)} to {list(whole)}; check the sizes")
        return self.cast(x, shape)

    def generate(
        self, dtype: DType, shape: Shape, body: Callable[..., Operand], *operands: Value
    ) -> Value:
        """`body` takes a function from a dimension to the index along it, and then elements."""
        shape, rank = tuple(map(tidy, shape)), len(shape)
        tensors = [self.fit(x, shape) for x in operands]
        maps = [broadcast(x.shape, shape, rank - x.rank) for x in tensors]

        def fold(at: Sequence[Size]) -> Any:
            places = [[at[i] if isinstance(i, int) else 0 for i in each] for each in maps]
            elements = map(self._recall, tensors, places)
            return self.scalar(body(lambda dim: self.scalar(at[dim]), *elements), dtype).known

        formula = None
        if dtype in (I64, np.int32):
            with self._folding():
                formula = fold([0 if s == 1 else position(dim) for dim, s in enumerate(shape)])
        if is_small(shape):
            with self._folding():
                elements = [fold(at) for at in np.ndindex(shape)]
                result = self.literal(np.array(elements, object).reshape(shape), dtype)
                result.formula = formula
                return result
        is_one = [x.known is not None and x.known.size == 1 for x in tensors]
        inputs = [(x, at) for x, at, one in zip(tensors, maps, is_one, strict=True) if not one]

        def compute(*elements: Scalar) -> Operand:
            each = iter(elements)
            pairs = zip(tensors, is_one, strict=True)
            given = [self.read(x, [0] * x.rank) if one else next(each) for x, one in pairs]
            return body(self.counter, *given)

        result = self.loop(inputs, (self.empty(dtype, shape), range(rank)), compute)
        result.formula = formula
        return result

    def _recall(self, x: Value, at: Sequence[Size]) -> Scalar:
        if x.formula is None or (x.known is not None and not any(map(is_symbolic, at))):
            return self.read(x, at)
        places = {position(dim): sympy.sympify(index) for dim, index in enumerate(at)}
        return self.scalar(sympy.sympify(x.formula).xreplace(places), x.dtype)

    def map(self, dtype: DType, body: Callable[..., Operand], *operands: Value) -> Value:
        """Applies `body` to the elements of tensors that are broadcast together."""
        shape = self.join_shapes(*(x.shape for x in operands))
        return self.generate(dtype, shape, lambda _, *elements: body(*elements), *operands)

    def convert(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype == dtype else self.map(dtype, lambda element: element, x)

    def cast(self, x: Value, shape: Shape) -> Value:
        """Gives a tensor another spelling of the shape that it has."""
        shape = tuple(map(tidy, shape))
        if shape == x.shape:
            return x
        if spell_tensor(shape, spell(x.dtype)) == x.type:
            return Value(x.dtype, shape, x.name, formula=x.formula)
        return self.make(f"tensor.cast {list_typed([x])} to {{type}}", x.dtype, shape)
