"""Writes the text of one MLIR function, op by op."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch

from .._text import Indices, Writer, broadcast, list_typed, quote, spell_generic
from .places import Place
from .scalars import Operand, Scalar, Unsupported, spell, widen
from .sizes import Size, TensorType, compute, tidy


def read_bytes(tensor: torch.Tensor) -> bytes:
    dense = tensor.detach().cpu().resolve_conj().resolve_neg()
    dense = dense.clone(memory_format=torch.contiguous_format)
    return ctypes.string_at(dense.data_ptr(), dense.nbytes) if dense.nbytes else b""


def spell_tensor(shape: Sequence[Size], element: str) -> str:
    return (
        "tensor<" + "".join(f"{s}x" if isinstance(s, int) else "?x" for s in shape) + element + ">"
    )


@dataclass(frozen=True)
class Value(TensorType):
    name: str

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def type(self) -> str:
        return spell_tensor(self.shape, spell(self.dtype))


class Builder(Writer):
    def __init__(self, place: Place) -> None:
        super().__init__()
        self.place = place
        self.globals: list[str] = []
        self.locations: dict[Place, str] = {}
        #: What each symbol stands for. Those of sizes are in the prologue, and those of data not.
        self.sizes: dict[Any, Scalar] = {}
        self.data: dict[Any, Scalar] = {}
        self._known: dict[Any, Any] = {}

    def locate(self) -> str:
        return f"loc({self.locations.setdefault(self.place, f'#l{len(self.locations)}')})"

    def state(self, text: str) -> None:
        self.lines.append(f"{text} {self.locate()}")

    def make(self, text: str, dtype: torch.dtype, shape: Sequence[Size]) -> Value:
        """Emits an op that gives a tensor, whose type is what `{type}` stands for."""
        shape = tuple(map(tidy, shape))
        text = text.replace("{type}", spell_tensor(shape, spell(dtype)))
        return Value(dtype, shape, self.emit(text))

    def make_like(self, text: str, models: Sequence[TensorType]) -> list[Value]:
        name = self.emit(text, len(models))
        return [Value(m.dtype, m.shape, f"{name}#{index}") for index, m in enumerate(models)]

    def _once(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self._known:
            with self.writing_to(self.prologue):
                self._known[key] = make()
        return self._known[key]

    def _constant(self, value: Any, dtype: torch.dtype) -> Scalar:
        if dtype.is_complex:
            return self.scalar(value.real, dtype.to_real()).pair(value.imag)
        if widen(dtype) != dtype:
            return self.scalar(value, torch.float32).to(dtype)
        if dtype == torch.float32:
            text = "0x" + struct.pack(">f", ctypes.c_float(value).value).hex()
        elif dtype == torch.float64:
            text = "0x" + struct.pack(">d", value).hex()
        elif dtype == torch.bool:
            text = str(int(bool(value)))
        else:
            half = 1 << (8 * dtype.itemsize - 1)
            text = str((int(value) + half) % (2 * half) - half)
        return Scalar(self, self.emit(f"arith.constant {text} : {spell(dtype)}"), dtype)

    def scalar(self, value: Operand, dtype: torch.dtype | None = None) -> Scalar:
        """A number, an expression or a scalar, as a scalar."""
        value = tidy(value)
        if isinstance(value, sympy.Basic):
            known = self.sizes.get(value, self.data.get(value))
            if known is not None:
                value = known
            elif value.is_Symbol:
                raise Unsupported("needs a size that depends on data; pad to a size that does not")
            elif value.free_symbols <= self.sizes.keys():
                value = self._once(value, lambda: compute(value, self.scalar))
            else:
                value = compute(value, self.scalar)
        if isinstance(value, Scalar):
            return value.to(dtype) if dtype else value
        dtype = dtype or {bool: torch.bool, int: torch.int64}.get(type(value), torch.float64)
        constant: Scalar = self._once((dtype, repr(value)), lambda: self._constant(value, dtype))
        return constant

    def index(self, value: Operand) -> str:
        value = tidy(value)
        if isinstance(value, int):
            return str(self._once(value, lambda: self.emit(f"arith.constant {value} : index")))

        def cast() -> str:
            scalar = self.scalar(value, torch.int64)
            return self.emit(f"arith.index_cast {scalar.name} : i64 to index")

        is_size = isinstance(value, sympy.Basic) and value.free_symbols <= self.sizes.keys()
        return str(self._once(("index", value), cast)) if is_size else cast()

    def from_index(self, text: str) -> Scalar:
        name = self.emit(f"arith.index_cast {self.emit(text)} : index to i64")
        return Scalar(self, name, torch.int64)

    def list_sizes(self, sizes: Sequence[Operand]) -> str:
        parts = [str(s) if isinstance(s, int) else self.index(s) for s in map(tidy, sizes)]
        return f"[{', '.join(parts)}]"

    def require(self, condition: Scalar, message: str) -> None:
        self.state(f"cf.assert {condition.name}, {quote(message)}")

    def empty(self, dtype: torch.dtype, shape: Sequence[Size]) -> Value:
        sizes = ", ".join(self.index(s) for s in map(tidy, shape) if not isinstance(s, int))
        return self.make(f"tensor.empty({sizes}) : {{type}}", dtype, shape)

    def full(self, dtype: torch.dtype, shape: Sequence[Size], value: Operand) -> Value:
        scalar, empty = self.scalar(value, dtype), self.empty(dtype, shape)
        text = f"linalg.fill ins({scalar.name} : {spell(dtype)}) outs({list_typed([empty])})"
        return self.make(text + " -> {type}", dtype, shape)

    def literal(self, tensor: torch.Tensor) -> Value:
        if tensor.numel() == 0:
            return self.empty(tensor.dtype, tensor.shape)
        is_bool = tensor.dtype == torch.bool
        data = read_bytes(tensor).hex()
        text = f'arith.constant dense<"0x{data}"> : {{type}}'
        with self.writing_to(self.prologue):
            value = self.make(text, torch.uint8 if is_bool else tensor.dtype, tensor.shape)
        return self.convert(value, tensor.dtype)

    def read(self, tensor: Value, indices: Sequence[Operand]) -> Scalar:
        place = ", ".join(map(self.index, indices))
        name = self.emit(f"tensor.extract {tensor.name}[{place}] : {tensor.type}")
        return Scalar(self, name, tensor.dtype)

    def counter(self, loop: int) -> Scalar:
        return self.from_index(f"linalg.index {loop} : index")

    def region(
        self, dtypes: Sequence[torch.dtype], body: Callable[..., Scalar], terminator: str
    ) -> str:
        arguments = [Scalar(self, self.make_name(), dtype) for dtype in dtypes]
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
        accesses = [*inputs, output]
        result = output[0]
        region = self.region(
            [tensor.dtype for tensor, _ in accesses],
            lambda *elements: self.scalar(body(*elements), result.dtype),
            "linalg.yield",
        )
        return Value(result.dtype, result.shape, self.emit(spell_generic(accesses, region)))

    def map(self, kind: TensorType, operands: Sequence[Any], body: Callable[..., Operand]) -> Value:
        """Applies `body` to each element. Tensors are broadcast, and all else passes as it is."""
        rank = len(kind.shape)
        tensors = [operand for operand in operands if isinstance(operand, Value)]
        inputs = [(t, broadcast(t.shape, kind.shape, rank - t.rank)) for t in tensors]

        def apply(*elements: Scalar) -> Operand:
            each = iter(elements)
            return body(*(next(each) if isinstance(o, Value) else o for o in operands))

        return self.loop(inputs, (self.empty(kind.dtype, kind.shape), range(rank)), apply)

    def generate(self, kind: TensorType, body: Callable[..., Operand], *operands: Value) -> Value:
        """Like `map`, and `body` first takes the list of the element's indices."""
        rank = len(kind.shape)
        return self.map(kind, operands, lambda *xs: body(list(map(self.counter, range(rank))), *xs))

    def convert(self, tensor: Value, dtype: torch.dtype) -> Value:
        if spell(tensor.dtype) == spell(dtype):
            return Value(dtype, tensor.shape, tensor.name)
        return self.map(TensorType(dtype, tensor.shape), [tensor], lambda x: x)

    def cast(self, tensor: Value, shape: Sequence[Size]) -> Value:
        """Gives a tensor another spelling of the shape that it has."""
        wanted = Value(tensor.dtype, tuple(map(tidy, shape)), tensor.name)
        if wanted.type == tensor.type:
            return wanted
        return self.make(f"tensor.cast {list_typed([tensor])} to {{type}}", tensor.dtype, shape)
