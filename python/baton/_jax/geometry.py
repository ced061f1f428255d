"""Reads the windows of a convolution or a pooling, from its attributes or its operands."""

from dataclasses import dataclass

from .ops import Op, read_ints
from .sizes import ONE, ZERO, Size, evaluate


@dataclass
class Window:
    """Along one dimension."""

    size: Size = ONE
    stride: Size = ONE
    #: The distance between the operand's elements, and between the window's.
    spacing: Size = ONE
    dilation: Size = ONE
    low: Size = ZERO
    high: Size = ZERO


def _read_sizes(op: Op, name: str, default: list[int]) -> list[Size]:
    return list(map(Size, read_ints(op, name, default)))


def read_pooling(op: Op) -> list[Window]:
    """One for each dimension."""
    rank = op.operands[0].type.rank
    if len(op.regions):
        names = ("window_dimensions", "window_strides", "base_dilations", "window_dilations")
        lists = [_read_sizes(op, name, [1] * rank) for name in names]
        padding = _read_sizes(op, "padding", [0, 0] * rank)
    else:
        *lists, padding = map(evaluate, op.operands[-5:])
    return list(map(Window, *lists, padding[::2], padding[1::2]))


def read_convolution(op: Op) -> list[Window]:
    """One for each spatial dimension. Their sizes are left to the kernel."""
    count = op.operands[0].type.rank - 2
    names = ("window_strides", "lhs_dilation", "rhs_dilation")
    lists = [_read_sizes(op, name, [1] * count) for name in names]
    padding = _read_sizes(op, "padding", [0, 0] * count)
    padding = evaluate(op.operands[2]) if op.operands[2:] else padding
    return list(map(Window, [ONE] * count, *lists, padding[::2], padding[1::2]))
