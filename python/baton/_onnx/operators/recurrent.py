"""Recurrent layers."""

import functools
import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..builder import Builder
from ..elements import I64, widen
from ..scalars import Scalar
from ..tensors import Value
from .control import repeat
from .elementwise import ACTIVATIONS
from .indexing import check_lengths, reverse_sequences
from .layout import cut, expand, permute, select, stack, take, unsqueeze
from .products import contract
from .table import choose, lowers, require_equal


@dataclass
class _Layer:
    """What one direction needs besides the input's share of the gates."""

    b: Builder
    weights: Value
    bias: Value
    peepholes: Value | None
    functions: Sequence[Callable[[Scalar], Scalar]]
    #: `input_forget` or `linear_before_reset`.
    variant: int

    def part(self, x: Value, first: int, count: int = 1, dim: int = 0) -> Value:
        size = self.weights.shape[1]
        return take(self.b, x, dim, first * size, count * size)

    def project(self, hidden: Value, first: int, count: int) -> Value:
        b, weights = self.b, self.part(self.weights, first, count)
        shape = hidden.shape[0], weights.shape[0]
        product = contract(b, shape, (hidden, [0, 2]), (weights, [1, 2]))
        return b.map(hidden.dtype, operator.add, product, self.part(self.bias, first, count))


def _step_plain(layer: _Layer, x: Value, hidden: Value) -> list[Value]:
    (f,) = layer.functions
    return [layer.b.map(x.dtype, lambda p, q: f(p + q), x, layer.project(hidden, 0, 1))]


def _step_gated(layer: _Layer, x: Value, hidden: Value) -> list[Value]:
    b, dtype, (f, g) = layer.b, x.dtype, layer.functions
    gates = b.map(dtype, lambda p, q: f(p + q), layer.part(x, 0, 2, 1), layer.project(hidden, 0, 2))
    update, reset = layer.part(gates, 0, dim=1), layer.part(gates, 1, dim=1)
    if layer.variant:
        kept = b.map(dtype, operator.mul, reset, layer.project(hidden, 2, 1))
    else:
        kept = layer.project(b.map(dtype, operator.mul, reset, hidden), 2, 1)
    operands = update, layer.part(x, 2, dim=1), kept, hidden
    return [b.map(dtype, lambda z, p, q, h: (1 - z) * g(p + q) + z * h, *operands)]


def _step_memory(layer: _Layer, x: Value, hidden: Value, cell: Value) -> list[Value]:
    b, dtype, (f, g, h) = layer.b, x.dtype, layer.functions
    gates = b.map(dtype, operator.add, x, layer.project(hidden, 0, 4))
    enter, leave, forget, new = (layer.part(gates, gate, dim=1) for gate in range(4))

    def peep(gate: Value, number: int, cell: Value) -> Value:
        if not layer.peepholes:
            return gate
        return b.map(
            dtype, lambda e, p, c: e + p * c, gate, layer.part(layer.peepholes, number), cell
        )

    def remember(enter: Scalar, forget: Scalar, new: Scalar, old: Scalar) -> Any:
        return (1 - f(enter) if layer.variant else f(forget)) * old + f(enter) * g(new)

    cell = b.map(dtype, remember, peep(enter, 0, cell), peep(forget, 2, cell), new, cell)
    return [b.map(dtype, lambda o, c: f(o) * h(c), peep(leave, 1, cell), cell), cell]


def _make_function(name: str, settings: dict[str, Iterator[float]], clip: float | None) -> Any:
    function = choose("activations", name.lower(), {k.lower(): f for k, f in ACTIVATIONS.items()})
    wanted = [key for key in inspect.signature(function).parameters if key in settings]
    given = {key: value for key in wanted if (value := next(settings[key], None)) is not None}
    return lambda x: function(x.maximum(-clip).minimum(clip) if clip else x, **given)


def _run_layer(
    layer: _Layer, step: Any, shares: Value, lengths: Value | None, states: Sequence[Value]
) -> list[Value]:
    """Gives the last states, and then the outputs of all steps."""
    b = layer.b

    def turn(number: Scalar, *old: Value) -> list[Value]:
        new = step(layer, select(b, shares, 0, number), *old)
        if not lengths:
            return [*new, new[0]]
        is_within = b.map(I64, lambda length: number < length, unsqueeze(b, lengths, [1]))
        pairs = [*zip(new, old, strict=True), (new[0], b.literal(0.0, shares.dtype))]
        return [
            b.map(shares.dtype, lambda w, x, y: w.ne(0).where(x, y), is_within, *p) for p in pairs
        ]

    if lengths:
        # As in ONNX Runtime, an empty sequence ends in zeros.
        column = unsqueeze(b, lengths, [1])
        states = [b.map(x.dtype, lambda n, e: (n > 0).where(e, 0), column, x) for x in states]
    return repeat(b, shares.shape[0], states, turn)


def _recur(
    step: Any,
    defaults: Sequence[str],
    b: Builder,
    x: Value,
    weights: Value,
    recurrence: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    cell: Value | None = None,
    peepholes: Value | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> list[Value]:
    ways = choose("direction", direction, {"forward": [0], "reverse": [1], "bidirectional": [0, 1]})
    dtype, wide = x.dtype, widen(x.dtype)

    def swap(tensor: Value) -> Value:
        return permute(b, tensor, [1, 0, 2]) if layout else tensor

    def pick(tensor: Value, way: int) -> Value:
        return b.convert(select(b, tensor, 0, way), wide)

    def turn_around(tensor: Value) -> Value:
        steps = tensor.shape[0]
        return (
            reverse_sequences(b, tensor, lengths)
            if lengths
            else take(b, tensor, 0, steps - 1, steps, -1)
        )

    x, (_, gates, size) = b.convert(swap(x), wide), recurrence.shape
    require_equal(b, weights.shape, [len(ways), gates, x.shape[2]])
    if lengths:
        require_equal(b, lengths.shape, [x.shape[1]])
        lengths = check_lengths(b, lengths, x.shape[0])
    names = iter(activations or [*defaults] * len(ways))
    settings = {"alpha": iter(activation_alpha), "beta": iter(activation_beta)}
    results = []
    for way, is_backwards in enumerate(ways):
        biases = cut(b, pick(bias, way) if bias else b.full(wide, [2 * gates], 0), 0, [gates] * 2)
        # The third is for the cell, which ONNX Runtime does not clip.
        functions = [
            _make_function(next(names), settings, c) for c in [clip, clip, None][: len(defaults)]
        ]
        variant, holes = input_forget or linear_before_reset, peepholes and pick(peepholes, way)
        layer = _Layer(b, pick(recurrence, way), biases[1], holes, functions, variant)
        source = turn_around(x) if is_backwards else x
        shares = contract(
            b, (*x.shape[:2], gates), (source, [0, 1, 3]), (pick(weights, way), [2, 3])
        )
        shares, states = b.map(wide, operator.add, shares, biases[0]), []
        for given in [hidden, cell][: 1 + (step is _step_memory)]:
            state = pick(swap(given), way) if given else b.literal(0.0, wide)
            states.append(expand(b, state, b.join_shapes(state.shape, [x.shape[1], size])))
        *last, outputs = _run_layer(layer, step, shares, lengths, states)
        results.append([turn_around(outputs) if is_backwards else outputs, *last])
    steps, *ends = zip(*results, strict=True)
    outputs = permute(b, stack(b, steps, 1), [2, 0, 1, 3] if layout else range(4))
    return [b.convert(each, dtype) for each in (outputs, *(swap(stack(b, e, 0)) for e in ends))]


lowers("RNN")(functools.partial(_recur, _step_plain, ["Tanh"]))
lowers("GRU")(functools.partial(_recur, _step_gated, ["Sigmoid", "Tanh"]))
lowers("LSTM")(functools.partial(_recur, _step_memory, ["Sigmoid", "Tanh", "Tanh"]))
