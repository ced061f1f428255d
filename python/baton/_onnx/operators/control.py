"""Branches, loops, and the sequences and optionals that they use."""

from collections.abc import Callable, Sequence
from typing import Any

from ..._errors import Error
from ..._text import list_typed
from ..builder import Builder
from ..elements import BOOL, I64, Unsupported
from ..scalars import Scalar
from ..sizes import are_equal
from ..tensors import DependsOnInputs, NeedsValue, Value, read_numbers, read_sizes
from .layout import concatenate, cut, permute, put, reshape, select, stack, take, unsqueeze
from .table import Body, lowers, require_equal, wrap

Tensors = tuple[Value, ...]

#: A loop whose shapes change from turn to turn is written out, up to this many times.
_MAX_UNROLLED = 256


class _ShapesDiffer(Unsupported):
    def __init__(self) -> None:
        super().__init__("changes the shape of a state; keep it fixed")


def _require_alike(first: Sequence[Any], second: Sequence[Any]) -> None:
    for x, y in zip(first, second, strict=True):
        is_alike = isinstance(x, Value) and isinstance(y, Value) and x.type == y.type
        if not is_alike or not all(map(are_equal, x.shape, y.shape)):
            raise _ShapesDiffer


def _carry(b: Builder, states: Sequence[Value], results: Sequence[Any]) -> list[Value]:
    """The new values of a loop's states, whose sizes are taken to stay the same."""
    for state, x in zip(states, results, strict=True):
        is_alike = isinstance(x, Value) and (x.dtype, x.rank) == (state.dtype, state.rank)
        if not is_alike or not all(map(b.sizes.equate, state.shape, x.shape)):
            raise _ShapesDiffer
    return [b.cast(x, state.shape) for state, x in zip(states, results, strict=True)]


def _read_one(b: Builder, x: Value) -> Scalar:
    return b.read(x, [0] * x.rank)


@lowers("If")
def _branch(b: Builder, condition: Value, *, then_branch: Body, else_branch: Body) -> list[Any]:
    if condition.known is not None:
        return (then_branch if b.sizes.decide(*read_sizes(condition)) else else_branch).run()
    try:
        with b.writing_to([]) as yes:
            first = then_branch.run()
        with b.writing_to([]) as no:
            second = else_branch.run()
        _require_alike(first, second)
    except _ShapesDiffer:
        raise NeedsValue(condition) from None
    except Error as error:
        # The branch that does not fit these sizes may be the one that is not taken.
        raise NeedsValue(condition, error) from None
    for lines, results in ((yes, first), (no, second)):
        lines.append(f"scf.yield {list_typed(results)}")
    head = f"scf.if {_read_one(b, condition).name} -> ({', '.join(x.type for x in first)}) {{"
    return b.make_like("\n".join([head, *yes, "} else {", *no, "}"]), first)


def repeat(
    b: Builder, count: Any, states: Sequence[Value], turn: Callable[..., Sequence[Value]]
) -> list[Value]:
    """`turn` takes its number and the states, and gives their new values and then any others.

    The result has the last states, and each of the others stacked along a new first dimension.
    """
    counter, own = b.make_name(), [Value(x.dtype, x.shape, b.make_name()) for x in states]
    with b.writing_to([]) as lines:
        number = b.from_index(counter)
        results = list(turn(number, *own))
        results[: len(own)] = _carry(b, own, results[: len(own)])
        parts = [unsqueeze(b, part, [0]) for part in results[len(own) :]]
        stacks = [Value(x.dtype, (count, *x.shape[1:]), b.make_name()) for x in parts]
        results[len(own) :] = [put(b, s, x, 0, number) for s, x in zip(stacks, parts, strict=True)]
        b.state(f"scf.yield {list_typed(results)}")
    starts = [*states, *(b.full(x.dtype, x.shape, 0) for x in stacks)]
    pairs = ", ".join(f"{x.name} = {s.name}" for x, s in zip(own + stacks, starts, strict=True))
    head = (
        f"scf.for {counter} = {b.index(0)} to {b.index(count)} step {b.index(1)} "
        f"iter_args({pairs}) -> ({', '.join(x.type for x in starts)}) {{"
    )
    return b.make_like("\n".join([head, *lines, "}"]), starts)


def _repeat_while(
    b: Builder, limit: Value | None, condition: Value | None, states: list[Value], body: Body
) -> list[Value]:
    """Without a first condition, the body's is ignored."""
    states = [b.literal(0), reshape(b, condition or b.literal(True, BOOL), ()), *states]
    before, after = ([Value(x.dtype, x.shape, b.make_name()) for x in states] for _ in range(2))
    with b.writing_to([]) as test:
        goes_on = _read_one(b, before[1])
        if limit:
            goes_on &= _read_one(b, before[0]) < _read_one(b, limit)
        b.state(f"scf.condition({goes_on.name}) {list_typed(before)}")
    with b.writing_to([]) as lines:
        again, *rest = body.run(*after)[: len(states) - 1]
        again = reshape(b, again, ()) if condition else after[1]
        results = [b.map(I64, lambda n: n + 1, after[0]), again, *rest]
        results = _carry(b, states, results)
        b.state(f"scf.yield {list_typed(results)}")
    pairs = ", ".join(f"{x.name} = {s.name}" for x, s in zip(before, states, strict=True))
    header = ", ".join(f"{x.name}: {x.type}" for x in after)
    types = f"({', '.join(x.type for x in states)})"
    head = f"scf.while ({pairs}) : {types} -> {types} {{"
    text = "\n".join([head, *test, f"}} do {{\n^bb0({header}):", *lines, "}"])
    return b.make_like(text, states)[2:]


def _unroll(
    b: Builder, limit: Value | None, condition: Value | None, states: list[Any], body: Body
) -> list[Any]:
    turns: list[list[Value]] = []
    most = read_numbers(limit)[0] if limit else _MAX_UNROLLED + 1
    while len(turns) < most and (not condition or read_numbers(condition)[0]):
        if len(turns) == _MAX_UNROLLED:
            raise Unsupported(f"changes shapes in more than {_MAX_UNROLLED} turns; keep them fixed")
        goes_on, *results = body.run(b.literal(len(turns)), b.literal(True, BOOL), *states)
        condition, states = condition and goes_on, results[: len(states)]
        turns.append(results[len(states) :])
    if not turns and b.results > len(states):
        raise Unsupported("stacks the results of no turns; put an If around it")
    return [*states, *(stack(b, parts, 0) for parts in zip(*turns, strict=True))]


@lowers("Loop")
def _loop(
    b: Builder, limit: Value | None = None, condition: Any = None, *states: Any, body: Body
) -> list[Any]:
    always = b.literal(True, BOOL)

    def turn(number: Scalar, *own: Value) -> list[Value]:
        goes_on, *results = body.run(b.full(I64, (), number), always, *own)
        if condition and (goes_on.known is None or read_sizes(goes_on) != [True]):
            raise _ShapesDiffer
        return results

    try:
        if not all(isinstance(state, Value) for state in states):
            raise _ShapesDiffer
        if b.results <= len(states) and (condition or (limit and limit.known is None)):
            return _repeat_while(b, limit, condition, list(states), body)
        if condition and read_numbers(condition) == [False]:
            limit, condition = b.literal(0), None
        if not limit or (condition and read_numbers(condition) != [True]):
            raise _ShapesDiffer
        (count,) = read_sizes(limit)
        return repeat(b, count if b.sizes.decide(count > 0, True) else 0, states, turn)
    except (_ShapesDiffer, DependsOnInputs):
        return _unroll(b, limit, condition, list(states), body)


def _flip(b: Builder, x: Value, is_backwards: int) -> Value:
    return take(b, x, 0, x.shape[0] - 1, x.shape[0], -1) if is_backwards else x


@lowers("Scan")
def _scan(
    b: Builder,
    *inputs: Value,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Value]:
    if b.opset < 9:
        raise Unsupported("is of opset 8; convert the model with onnx.version_converter")
    kept, lines = len(inputs) - num_scan_inputs, []
    for index, x in enumerate(inputs[kept:]):
        dim = wrap(scan_input_axes[index], x.rank) if scan_input_axes else 0
        x = permute(b, x, [dim, *(other for other in range(x.rank) if other != dim)])
        lines.append(_flip(b, x, scan_input_directions[index] if scan_input_directions else 0))
        require_equal(b, x.shape[:1], lines[0].shape[:1])

    def turn(number: Scalar, *states: Value) -> list[Value]:
        return body.run(*states, *(select(b, x, 0, number) for x in lines))

    results = repeat(b, lines[0].shape[0], inputs[:kept], turn)
    for index, x in enumerate(results[kept:]):
        x = _flip(b, x, scan_output_directions[index] if scan_output_directions else 0)
        dim = wrap(scan_output_axes[index], x.rank) if scan_output_axes else 0
        results[kept + index] = permute(b, x, [*range(1, dim + 1), 0, *range(dim + 1, x.rank)])
    return results


def _read_place(place: Value | None, tensors: Tensors, beyond: int = 0) -> int:
    """By default it is the last. An insertion may be one place `beyond` the end."""
    count = len(tensors)
    index: int = read_numbers(place)[0] if place else count + beyond - 1
    if not -count <= index < count + beyond:
        raise Unsupported(f"names place {index} in a sequence of {count}; check the inputs")
    return index + count if index < 0 else index


lowers("SequenceEmpty")(lambda b, dtype=1: ())
lowers("SequenceConstruct")(lambda b, *tensors: tensors)
lowers("SequenceLength")(lambda b, tensors: b.literal(len(tensors)))
lowers("SequenceAt")(lambda b, tensors, place: tensors[_read_place(place, tensors)])
lowers("Optional")(lambda b, x=None, type=None: x)
lowers("OptionalHasElement")(lambda b, x=None: b.literal(x is not None, BOOL))
lowers("OptionalGetElement")(lambda b, x: x)


@lowers("SequenceInsert")
def _insert(b: Builder, tensors: Tensors, x: Value, place: Value | None = None) -> Tensors:
    index = _read_place(place, tensors, beyond=1)
    return (*tensors[:index], x, *tensors[index:])


@lowers("SequenceErase")
def _erase(b: Builder, tensors: Tensors, place: Value | None = None) -> Tensors:
    index = _read_place(place, tensors)
    return tensors[:index] + tensors[index + 1 :]


@lowers("ConcatFromSequence")
def _join(b: Builder, tensors: Tensors, *, axis: int, new_axis: int = 0) -> Value:
    return stack(b, tensors, axis) if new_axis else concatenate(b, *tensors, axis=axis)


@lowers("SplitToSequence")
def _split(
    b: Builder, x: Value, split: Value | None = None, *, axis: int = 0, keepdims: int = 1
) -> Tensors:
    dim = wrap(axis, x.rank)
    if split and split.rank:
        return tuple(cut(b, x, dim, read_sizes(split)))
    size = b.fix(x.shape[dim])
    if not split and not keepdims:
        return tuple(select(b, x, dim, index) for index in range(size))
    each = read_numbers(split)[0] if split else 1
    if each < 1:
        raise Unsupported(f"cuts parts of {each} elements; correct the model")
    return tuple(cut(b, x, dim, [min(each, size - start) for start in range(0, size, each)]))
