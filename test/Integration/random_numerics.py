# RUN: %python %s
"""Seeded random programs over every element type, `?` sizes and flags keep the numerics' contract.

Each value is followed in long doubles, as the least and the most that the contract allows it to
be. Other seeds: random_numerics.py FROM TO
"""

import contextlib
import itertools
import re
import sys
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

import harness
from formats import FLOATS, INTEGERS, WIDE, file_type, round_to

np.seterr(all="ignore")
# The relative error of a function, and that of a sum against the sum of its terms' sizes.
FUNCTION_ERROR, SUM_ERROR = {"f32": 1e-6, "f64": 1e-14}, {"f32": 1e-5, "f64": 2e-14}
RISING = {"exp": np.exp, "tanh": np.tanh, "log": np.log, "log2": np.log2, "atan": np.arctan}
EXACTLY_RISING = {"floor": np.floor, "ceil": np.ceil, "roundeven": np.rint, "sqrt": np.sqrt}
FLOAT_OPS = {"addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide}
FLOAT_OPS |= {"maximumf": np.maximum, "minimumf": np.minimum, "maxnumf": np.fmax}
INTEGER_OPS = {"addi": np.add, "subi": np.subtract, "muli": np.multiply, "xori": np.bitwise_xor}
INTEGER_OPS |= {"maxsi": np.maximum, "minui": np.minimum, "divui": np.floor_divide}


class Unsuitable(Exception):
    """The step does not apply, or the contract leaves its result open."""


def require(holds):
    if not np.all(holds):
        raise Unsuitable


def listing(items):
    return ", ".join(map(str, items))


def unsigned(array):
    return array.view(f"u{array.itemsize}")


def count_bits(element):
    return int(re.search(r"\d+", element)[0])


def get_sum_type(element):
    return "f64" if element == "f64" else "f32"


@dataclass
class Value:
    """`sizes` has the name of each size that is a `?`, and None for the others."""

    name: str
    element: str
    sizes: tuple
    low: np.ndarray
    high: np.ndarray

    @property
    def type(self):
        sizes = (f"{'?' if s else n}x" for s, n in zip(self.sizes, self.low.shape, strict=True))
        return f"tensor<{''.join(sizes)}{self.element}>"

    @property
    def typed(self):
        return f"{self.name} : {self.type}"

    def moved(self, move, sizes):
        return Value("", self.element, tuple(sizes), move(self.low), move(self.high))


def bound(like, element, corners, slack=0):
    """A float between the `corners`, and up to `slack` beyond them before it is rounded."""
    require(np.isnan(corners).all(0) == np.isnan(corners).any(0))
    slack = np.nan_to_num(slack, posinf=0)
    low, high = (
        round_to(element, e) for e in (np.min(corners, 0) - slack, np.max(corners, 0) + slack)
    )
    require(
        (np.isfinite(low) & np.isfinite(high)) | (low == high) | (np.isnan(low) & np.isnan(high))
    )
    return Value("", element, like.sizes, low, high)


def combine(op, x, y):
    if op == "divf":
        require(~(y.low * y.high <= 0))
    pairs = itertools.product((x.low, x.high), (y.low, y.high))
    corners = np.array([FLOAT_OPS[op](a, b) for a, b in pairs])
    # A long double has too few bits to settle a tie in f64.
    return bound(x, x.element, corners, np.abs(corners).max(0) * 2.0**-62 * (x.element == "f64"))


def total(like, element, low, high, axis):
    size = np.maximum(np.abs(low), np.abs(high)).sum(axis)
    require(~np.isfinite(size) | (size < 1e37))
    slack = size * SUM_ERROR[get_sum_type(element)] + 1e-41 * (element != "f64")
    return bound(like, element, np.array([low.sum(axis), high.sum(axis)]), slack + 1e-320)


class Generator:
    """Each add_* method adds ops on `x`, whose first dimension is the batch."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.ops, self.arguments, self.inputs, self.weights = [], [], [], {}
        self.width = self.pick([1, 1, 1, 2, 3])
        lengths = [self.pick([1, 2, 3, 5, 17]), self.pick([1, 4, 7, 33, 300, 5000])]
        shape = [self.pick([1, 2, 5, 6]), *self.random.permutation(lengths)]
        sizes = tuple(f"%n{d}" if self.random.random() < 0.4 else None for d in range(3))
        first = self.argument(self.pick([*FLOATS, *FLOATS, *INTEGERS]), sizes, shape)
        for d, size in enumerate(sizes):
            if size:
                self.ops.append(f"%c{d} = arith.constant {d} : index")
                self.ops.append(f"{size} = tensor.dim %arg0, %c{d} : {first.type}")
        self.values = [first]

    def pick(self, choices):
        choices = list(choices)
        require(len(choices))
        return choices[self.random.integers(len(choices))]

    def argument(self, element, sizes, shape, weight=False):
        if element in FLOATS:
            data = self.random.normal(self.pick([0, 0, 1]), self.pick([0.1, 1, 8]), shape)
            if self.random.random() < 0.3:
                tiny = 2.0 ** (FLOATS[element][1] - 2)
                specials = [np.nan, np.inf, -np.inf, 0, -0.0, tiny, -tiny]
                data.flat[self.random.integers(data.size, size=7)] = specials
            data = round_to(element, data)
        else:
            bits = 2 if element == "i1" else self.pick([50, 2**63])
            data = self.random.integers(-bits, bits - 1, shape).astype(INTEGERS[element])
        name = f"arg{len(self.arguments)}"
        value = Value(f"%{name}", element, tuple(sizes), data, data)
        mark = f' {{baton.param = "{name}"}}' if weight else ""
        self.arguments.append(f"%{name}: {value.type}{mark}")
        array = np.ascontiguousarray(data.astype(file_type(element)))
        self.weights.update({name: array}) if weight else self.inputs.append(array)
        return value

    def emit(self, op, value=None):
        self.ops.append(f"{(name := f'%v{len(self.ops)}')} = {op}")
        return replace(value, name=name) if value else name

    def empty(self, like):
        return self.emit(f"tensor.empty({listing(filter(None, like.sizes))}) : {like.type}", like)

    def filled(self, like, number):
        scalar = self.emit(f"arith.constant {number} : {like.element}")
        outs = self.empty(like).typed
        return self.emit(
            f"linalg.fill ins({scalar} : {like.element}) outs({outs}) -> {like.type}", like
        )

    def partner(self, x):
        alike = [v for v in self.values if (v.type, v.sizes) == (x.type, x.sizes)]
        if self.random.random() < 0.6:
            return self.pick(alike)
        weight = not any(x.sizes) and self.random.random() < 0.5
        return self.argument(x.element, x.sizes, x.low.shape, weight)

    def inner_dim(self, x, static=False):
        return self.pick(d for d in range(1, x.low.ndim) if not (static and x.sizes[d]))

    def add_function(self, x):
        require(x.element in FLOATS)
        name = self.pick([*RISING, *EXACTLY_RISING])
        corners = (RISING | EXACTLY_RISING)[name](np.array([x.low, x.high]))
        wide = get_sum_type(x.element)
        slack = np.abs(corners).max(0) * FUNCTION_ERROR[wide] + 2.0 ** (
            FLOATS[wide][1] - FLOATS[wide][0]
        )
        y = bound(x, x.element, corners, slack * (name in RISING or name == "sqrt"))
        return self.emit(f"math.{name} {x.typed}", y)

    def add_arithmetic(self, x):
        require(x.element != "i1")
        y = self.partner(x)
        if x.element in FLOATS:
            result = combine(op := self.pick(FLOAT_OPS), x, y)
        else:
            a, b = x.low, y.low
            if (op := self.pick(INTEGER_OPS)).endswith("ui"):
                a, b = unsigned(a), unsigned(b)
            require(op != "divui" or b.all())
            data = INTEGER_OPS[op](a, b).view(x.low.dtype)
            result = replace(x, low=data, high=data)
        return self.emit(f"arith.{op} {x.name}, {y.typed}", result)

    add_more_arithmetic = add_arithmetic

    def add_conversion(self, x):
        to = self.pick([*FLOATS, *INTEGERS])
        grows = count_bits(to) > count_bits(x.element)
        signed = self.random.random() < 0.5 and x.element != "i1"
        data = x.low if signed or x.element in FLOATS else unsigned(x.low)
        if x.element in FLOATS and to in FLOATS:
            require(count_bits(to) != count_bits(x.element))
            op, y = "extf" if grows else "truncf", bound(x, to, np.array([x.low, x.high]))
        elif to in FLOATS:
            # A narrow float is reached through f32.
            corners = np.array([data, round_to(get_sum_type(to), data)], WIDE)
            op, y = "sitofp" if signed else "uitofp", bound(x, to, corners)
        else:
            require(to != "i1" and to != x.element)
            op = "trunci" if not grows else "extsi" if signed else "extui"
            if x.element in FLOATS:
                require((np.trunc(x.low) == np.trunc(x.high)) & (np.abs(x.low) < 127))
                op = "fptosi"
            y = Value("", to, x.sizes, *[data.astype(INTEGERS[to])] * 2)
        return self.emit(f"arith.{op} {x.typed} to {y.type}", y)

    add_another_conversion = add_conversion

    def add_selection(self, x):
        y = self.partner(x)
        less = x.high < y.low
        require(less | ~(x.low < y.high))
        test = "cmpf olt" if x.element in FLOATS else "cmpi slt"
        require(x.element != "i1")
        flags = self.emit(
            f"arith.{test}, {x.name}, {y.typed}", Value("", "i1", x.sizes, less, less)
        )
        result = replace(x, low=np.where(less, y.low, x.low), high=np.where(less, y.high, x.high))
        return self.emit(
            f"arith.select {flags.name}, {y.name}, {x.name} : {flags.type}, {x.type}", result
        )

    def add_reduction(self, x):
        require(x.element != "i1")
        dim = self.inner_dim(x)
        y = x.moved(lambda a: a.sum(dim, dtype=a.dtype), np.delete(np.array(x.sizes), dim))
        op, zero = "addi", 0
        if x.element in FLOATS and self.random.random() < 0.3:
            op, zero = "maximumf", 0.0
            y = x.moved(lambda a: np.maximum(a.max(dim), 0), y.sizes)
        elif x.element in FLOATS:
            op, zero, y = "addf", 0.0, total(y, x.element, x.low, x.high, dim)
        operands = f"ins({x.typed}) outs({self.filled(y, zero).typed})"
        return self.emit(f"linalg.reduce {{ arith.{op} }} {operands} dimensions = [{dim}]", y)

    def add_product(self, x):
        require(x.low.ndim > 1 and x.element != "i1")
        columns, rank = self.pick([1, 3, 8, 50]), x.low.ndim
        require(x.low.size * columns < 1e6)
        weight = not x.sizes[-1] and self.random.random() < 0.7
        w = self.argument(x.element, (x.sizes[-1], None), (x.low.shape[-1], columns), weight)
        y = x.moved(lambda a: a @ w.low, (*x.sizes[:-1], None))
        if x.element in FLOATS:
            terms = np.array([x.low[..., None] * w.low, x.high[..., None] * w.low])
            require(np.isnan(terms[0]) == np.isnan(terms[1]))
            y = total(y, x.element, terms.min(0), terms.max(0), -2)
        rows = listing(f"d{i}" for i in range(rank - 1))
        maps = listing(
            f"affine_map<({rows}, n, k) -> ({m})>" for m in (f"{rows}, k", "k, n", f"{rows}, n")
        )
        zeros = self.filled(y, 0.0 if x.element in FLOATS else 0)
        operands = f"ins({x.name}, {w.name} : {x.type}, {w.type}) outs({zeros.typed})"
        return self.emit(f"linalg.contract indexing_maps = [{maps}] {operands} -> {y.type}", y)

    def add_complex_product(self, x):
        require(x.element in ("f32", "f64"))
        y, part, number = self.partner(x), x.element, f"complex<{x.element}>"
        z = combine("subf", combine("mulf", x, x), combine("mulf", y, y))
        require(np.isfinite(z.low))
        like = replace(x, element=number)
        pairs = self.emit(
            f"""linalg.map ins({x.name}, {y.name} : {x.type}, {x.type})
            outs({self.empty(like).typed})
            (%a: {part}, %b: {part}, %out: {number}) {{
              %z = complex.create %a, %b : {number}
              %square = complex.mul %z, %z : {number}
              linalg.yield %square : {number} }}""",
            like,
        )
        operands = f"ins({self.add_cut(pairs).typed}) outs({self.empty(x).typed})"
        body = f"(%z: {number}, %out: {part})"
        body += f" {{ %a = complex.re %z : {number} linalg.yield %a : {part} }}"
        return self.emit(f"linalg.map {operands} {body}", z)

    def add_broadcast(self, x):
        require(x.low.ndim < 3 and x.low.size < 3000)
        count = self.pick([1, 2, 9, 600])
        y = x.moved(lambda a: np.repeat(a[..., None], count, -1), (*x.sizes, None))
        require(y.low.size < 1e5)
        operands = f"ins({x.typed}) outs({self.empty(y).typed})"
        return self.emit(f"linalg.broadcast {operands} dimensions = [{x.low.ndim}]", y)

    def add_transpose(self, x):
        require(x.low.ndim == 3)
        y = x.moved(lambda a: a.swapaxes(1, 2).copy(), [x.sizes[d] for d in (0, 2, 1)])
        operands = f"ins({x.typed}) outs({self.empty(y).typed})"
        return self.emit(f"linalg.transpose {operands} permutation = [0, 2, 1]", y)

    def add_concat(self, x):
        dim, count = self.inner_dim(x, static=True), self.pick([2, 14])
        require(x.low.size * count < 1e5)
        parts = [self.pick([x, other]) for other in [self.partner(x)] * count]
        ends = [np.concatenate([getattr(p, end) for p in parts], dim) for end in ("low", "high")]
        y = Value("", x.element, x.sizes, *ends)
        operands = f"{listing(p.name for p in parts)} : ({listing([x.type] * count)})"
        return self.emit(f"tensor.concat dim({dim}) {operands} -> {y.type}", y)

    def add_crop_and_pad(self, x):
        dim, rank = self.inner_dim(x, static=True), x.low.ndim
        require(x.low.shape[dim] > 1 and x.element != "i1")
        after = self.pick([0, 1, 3])
        widths = [(0, after * (d == dim)) for d in range(rank)]
        y = x.moved(lambda a: np.pad(np.delete(a, 0, dim), widths, constant_values=1), x.sizes)
        one = self.emit(f"arith.constant {1.0 if x.element in FLOATS else 1} : {x.element}")
        low, high = ([n * (d == dim) for d in range(rank)] for n in (-1, after))
        body = f"^bb0({listing(f'%i{d}: index' for d in range(rank))}):"
        body += f" tensor.yield {one} : {x.element}"
        return self.emit(
            f"tensor.pad {x.name} low{low} high{high} {{ {body} }} : {x.type} to {y.type}", y
        )

    def add_loop(self, x):
        require(x.element in FLOATS)
        y = x
        for _ in range(trips := self.pick([0, 1, 3])):
            y = combine("addf", y, x)
        body = f"%next = arith.addf %h, {x.typed} affine.yield %next : {x.type}"
        return self.emit(
            f"affine.for %i = 0 to {trips} iter_args(%h = {x.name}) -> {x.type} {{ {body} }}", y
        )

    def add_cut(self, x):
        return self.emit(f"baton.cut {x.typed}", x)

    def wait(self, post, value):
        return self.emit(f"baton.wait {self.emit(post)} : !baton.ticket<{value.type}>", value)

    def add_offload(self, x):
        key = f'"k{len(self.ops)}"'
        self.emit(f"baton.offload [{key}] {x.typed}")
        return self.wait(f"baton.reload {key} : {x.type}", x)

    def add_collective(self, x):
        """Every rank has the same `x`."""
        require(self.width > 1 and x.element != "i1" and not x.element.startswith("f8"))
        if self.random.random() < 0.3:
            return self.wait(f"baton.all_reduce max {x.typed}", x)
        terms = [np.stack([end] * self.width) for end in (x.low, x.high)]
        if x.element in FLOATS:
            y = total(x, x.element, *terms, 0)
        else:
            y = x.moved(lambda a: terms[0].sum(0, dtype=a.dtype), x.sizes)
        return self.wait(f"baton.all_reduce sum {x.typed}", y)

    def build(self):
        steps = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        while len(self.values) < 12:
            with contextlib.suppress(Unsuitable):
                self.values.append(self.pick(steps)(self.pick(self.values[-2:])))
        self.results = [*self.values[-2:], self.pick(self.values)]
        types = listing(v.type for v in self.results)
        head = f"func.func @main({listing(self.arguments)}) -> ({types}) {{"
        end = f"return {listing(v.name for v in self.results)} : {types}"
        return "\n".join([head, *self.ops, end, "}"])

    def choose_flags(self):
        first = self.values[0]
        flags = ["--chain=1", "--chain=3", "--prefetch=0", "--target-cpu=x86-64-v2"]
        flags += ["--memory-budget=1G", "--chain-streams=member"]
        flags += [f"--specialize={len(first.low)}"] * bool(first.sizes[0])
        chosen = {f.split("=")[0]: f for f in flags if self.random.random() < 0.2}
        if self.random.random() < 0.1:
            chosen = {"": "--no-overlap"}
        return [f"--width={self.width}", *chosen.values()]


def check_seed(seed):
    generator = Generator(seed)
    source, flags = generator.build(), generator.choose_flags()
    layout = generator.pick([1, 2, 3]), generator.pick([1, 2, 4, 6])
    try:
        model = harness.Model(source, *layout, weights=generator.weights, flags=flags)
        outputs = model.run(generator.inputs, f"--threads={generator.pick([1, 2])}")
        for got, value in zip(outputs, generator.results, strict=True):
            assert (got.shape, got.dtype) == (value.low.shape, file_type(value.element)), value.name
            right = ((value.low <= got) & (got <= value.high)) | (
                (got != got) & (value.low != value.low)
            )
            assert right.all(), (
                f"{value.name} has {got[~right][:3]}, and not from {value.low[~right][:3]} "
                f"to {value.high[~right][:3]}"
            )
    except AssertionError:
        print(f"// Seed {seed}, with {layout} and {flags}\n{source}")
        raise


if __name__ == "__main__":
    seeds = range(*map(int, sys.argv[1:] or [40]))
    harness.run_cases({f"seed{seed}": partial(check_seed, seed) for seed in seeds}, [])
