# RUN: %python %s
"""Seeded random programs agree with upstream's lowering. Other seeds: random_programs.py FROM TO"""

import math
import random
import sys
from dataclasses import dataclass
from functools import partial

import harness
from compare import compare

ROWS = 6
# Sizes that may be `?`. The program gets both from its first input.
BATCH, LENGTH = "%batch", "%length"


@dataclass
class Value:
    """Each dimension is a tuple of factors: numbers, LENGTH, and in one place BATCH."""

    name: str
    dims: list


def listing(items):
    return ", ".join(map(str, items))


class Generator:
    """Each add_* method adds ops that keep rows apart, if they suit `x`, and gives their result."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.dynamic = {size for size in (BATCH, LENGTH) if self.random.random() < 0.5}
        self.ops, self.arguments = [], []
        self.values = [self.argument([(BATCH,), (LENGTH,), *self.new_dims(1)])]
        self.ops += [
            "%c0 = arith.constant 0 : index",
            "%half = arith.constant 0.5 : f32",
            "%c1 = arith.constant 1 : index",
            f"%length = tensor.dim %arg0, %c1 : {self.type(self.values[0].dims)}",
            f"%batch = tensor.dim %arg0, %c0 : {self.type(self.values[0].dims)}",
        ]

    def new_dims(self, count):
        return [(self.random.choice([1, 2, 3, ROWS, 9]),) for _ in range(count)]

    def count(self, dim):
        return math.prod(ROWS if factor in (BATCH, LENGTH) else factor for factor in dim)

    def is_dynamic(self, dim):
        return not self.dynamic.isdisjoint(dim)

    def type(self, dims):
        sizes = "".join("?x" if self.is_dynamic(d) else f"{self.count(d)}x" for d in dims)
        return f"tensor<{sizes}f32>"

    def emit(self, op, dims=None):
        self.ops.append(f"%v{len(self.ops)} = {op}")
        return Value(f"%v{len(self.ops) - 1}", dims)

    def size(self, dim):
        if not self.is_dynamic(dim):
            return self.count(dim)
        size = "%c1"
        for factor in dim:
            if isinstance(factor, int):
                factor = self.emit(f"arith.constant {factor} : index").name
            size = self.emit(f"arith.muli {size}, {factor} : index").name
        return size

    def argument(self, dims, weight=False):
        name = f"arg{len(self.arguments)}"
        mark = f' {{baton.param = "{name}"}}' if weight else ""
        self.arguments.append(f"%{name}: {self.type(dims)}{mark}")
        return Value(f"%{name}", dims)

    def typed(self, *values):
        return f"{listing(v.name for v in values)} : {listing(self.type(v.dims) for v in values)}"

    def filled(self, dims):
        sizes = listing(self.size(d) for d in dims if self.is_dynamic(d))
        empty = self.emit(f"tensor.empty({sizes}) : {self.type(dims)}", dims)
        fill = f"linalg.fill ins(%half : f32) outs({self.typed(empty)}) -> {self.type(dims)}"
        return self.emit(fill, dims)

    def generic(self, loops, inputs, out_loops, body):
        """`inputs` pairs values with the loops that index them; the body makes %r."""
        out = self.filled([loops[i] for i in out_loops])
        domain = listing(f"d{i}" for i in range(len(loops)))
        maps = [used for _, used in inputs] + [out_loops]
        maps = listing(f"affine_map<({domain}) -> ({listing(f'd{i}' for i in m)})>" for m in maps)
        kinds = listing(
            '"parallel"' if i in out_loops else '"reduction"' for i in range(len(loops))
        )
        elements = listing(f"%{name}: f32" for name in [*"ab"[: len(inputs)], "out"])
        return self.emit(
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
            f" ins({self.typed(*(v for v, _ in inputs))}) outs({self.typed(out)})"
            f" {{ ^bb0({elements}): {body} linalg.yield %r : f32 }} -> {self.type(out.dims)}",
            out.dims,
        )

    def shuffled(self, items):
        return self.random.sample(list(items), len(items))

    def free_dim(self, x):
        return self.random.choice([i for i, d in enumerate(x.dims) if BATCH not in d] or [None])

    def static_dim(self, x):
        dim = self.free_dim(x)
        return None if dim is None or self.is_dynamic(x.dims[dim]) else dim

    def add_binary(self, x):
        other = self.random.choice([v for v in self.values if v.dims == x.dims])
        op = self.random.choice(["addf", "subf", "maximumf"])
        return self.emit(f"arith.{op} {x.name}, {other.name} : {self.type(x.dims)}", x.dims)

    def add_operand(self, x):
        """Another input or a weight, along some of the dimensions in any order."""
        loops = range(len(x.dims))
        used = self.shuffled([i for i in loops if self.random.random() < 0.6])
        dims = [x.dims[i] for i in used]
        if any(self.is_dynamic(d) and self.count(d) != ROWS for d in dims):
            return None
        weight = self.random.random() < 0.5 and not any(map(self.is_dynamic, dims))
        inputs = [(x, loops), (self.argument(dims, weight), used)]
        return self.generic(x.dims, inputs, loops, "%r = arith.addf %a, %b : f32")

    def add_position(self, x):
        loops = range(len(x.dims))
        body = f"""%i = linalg.index {self.random.choice(loops)} : index
            %j = arith.addi %i, %batch : index
            %n = arith.index_cast %j : index to i32
            %f = arith.sitofp %n : i32 to f32
            %s = math.sin %f : f32
            %r = arith.addf %a, %s : f32"""
        return self.generic(x.dims, [(x, loops)], loops, body)

    def add_transpose_or_broadcast(self, x):
        loops = x.dims + self.new_dims(self.random.randint(0, 1))
        body = self.random.choice(["arith.bitcast %a : f32 to f32", "math.tanh %a : f32"])
        order = self.shuffled(range(len(loops)))
        return self.generic(loops, [(x, range(len(x.dims)))], order, f"%r = {body}")

    def add_reduction(self, x):
        loops, gone = range(len(x.dims)), self.free_dim(x)
        body = f"%r = arith.{self.random.choice(['addf', 'maximumf'])} %a, %out : f32"
        return self.generic(x.dims, [(x, loops)], [i for i in loops if i != gone], body)

    def add_contraction(self, x):
        if (k := self.free_dim(x)) is None:
            return None
        n, own = len(x.dims), range(len(x.dims))
        if self.random.random() < 0.3 and (m := self.free_dim(x)) != k:
            loops, other, used = [*x.dims, x.dims[m]], x, [n if i == m else i for i in own]
        else:
            loops, used = x.dims + self.new_dims(1), self.shuffled([k, n])
            if self.is_dynamic(loops[k]):
                return None
            other = self.argument([loops[i] for i in used], self.random.random() < 0.7)
        out = [i for i in range(n + 1) if i != k]
        out = self.shuffled(out) if self.random.random() < 0.3 else out
        body = "%p = arith.mulf %a, %b : f32 %r = arith.addf %out, %p : f32"
        y = self.generic(loops, [(x, own), (other, used)], out, body)
        return self.emit(f"math.atan {self.typed(y)}", y.dims)

    def groups(self, rank, pair):
        return [[i, i + 1] if i == pair else [i + (i > pair)] for i in range(rank)]

    def add_collapse(self, x):
        if len(x.dims) < 2:
            return None
        i = self.random.randrange(len(x.dims) - 1)
        dims = [*x.dims[:i], x.dims[i] + x.dims[i + 1], *x.dims[i + 2 :]]
        types = f"{self.type(x.dims)} into {self.type(dims)}"
        return self.emit(
            f"tensor.collapse_shape {x.name} {self.groups(len(dims), i)} : {types}", dims
        )

    def add_expand(self, x):
        i = self.random.randrange(len(x.dims))
        at = self.random.randint(0, len(x.dims[i]))
        dims = [*x.dims[:i], x.dims[i][:at], x.dims[i][at:], *x.dims[i + 1 :]]
        shape = f"{self.groups(len(x.dims), i)} output_shape [{listing(map(self.size, dims))}]"
        types = f"{self.type(x.dims)} into {self.type(dims)}"
        return self.emit(f"tensor.expand_shape {x.name} {shape} : {types}", dims)

    def resized(self, x, dim, size):
        return [(size,) if i == dim else d for i, d in enumerate(x.dims)]

    def add_slice(self, x):
        if (dim := self.static_dim(x)) is None:
            return None
        offset, stride = self.random.randrange(self.count(x.dims[dim])), self.random.randint(1, 2)
        dims = self.resized(x, dim, len(range(offset, self.count(x.dims[dim]), stride)))
        offsets = [offset * (i == dim) for i in range(len(dims))]
        strides = [stride if i == dim else 1 for i in range(len(dims))]
        place = f"{offsets} [{listing(map(self.size, dims))}] {strides}"
        whole, small = self.type(x.dims), self.type(dims)
        part = self.emit(f"tensor.extract_slice {x.name}{place} : {whole} to {small}", dims)
        if self.random.random() < 0.5:
            return part
        part = self.emit(f"math.cos {self.typed(part)}")
        insert = f"tensor.insert_slice {part.name} into {x.name}{place} : {small} into {whole}"
        return self.emit(insert, x.dims)

    def add_pad_or_concat(self, x):
        if (dim := self.static_dim(x)) is None:
            return None
        size, rank, source = self.count(x.dims[dim]), len(x.dims), self.type(x.dims)
        dims = self.resized(x, dim, 2 * size)
        if self.random.random() < 0.5:
            other = self.random.choice([self.filled(x.dims), x])
            operands = f"{other.name}, {x.name} : ({source}, {source})"
            return self.emit(f"tensor.concat dim({dim}) {operands} -> {self.type(dims)}", dims)
        low, high = ([n * (i == dim) for i in range(rank)] for n in (1, size - 1))
        body = f"^bb0({listing(f'%i{i}: index' for i in range(rank))}): tensor.yield %half : f32"
        pad = f"tensor.pad {x.name} low{low} high{high} {{ {body} }}"
        return self.emit(f"{pad} : {source} to {self.type(dims)}", dims)

    def add_loop(self, x):
        kind, start = self.type(x.dims), self.random.choice([x, self.filled(x.dims)])
        trips = self.random.randint(0, 3)
        return self.emit(
            f"""affine.for %i = 0 to {trips} iter_args(%h = {start.name}) -> {kind} {{
              %sum = arith.addf %h, {x.name} : {kind}
              %next = math.sin %sum : {kind}
              affine.yield %next : {kind} }}""",
            x.dims,
        )

    def add_cut(self, x):
        return self.emit(f"baton.cut {self.typed(x)}", x.dims)

    def build(self):
        steps = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        while len(self.values) < 14:
            x = self.random.choice(self.values[-2:])
            y = self.random.choice(steps)(x)
            if y and len(y.dims) <= 5 and math.prod(map(self.count, y.dims)) < 5000:
                self.values.append(y)
        results = [*self.values[-2:], self.random.choice(self.values)]
        types = listing(self.type(v.dims) for v in results)
        head = f"func.func @main({listing(self.arguments)}) -> ({types}) {{"
        return "\n".join([head, *self.ops, f"return {self.typed(*results)}", "}"])


def check_seed(seed):
    generator = Generator(seed)
    source = generator.build()
    layout = generator.random.randint(1, 3), generator.random.randint(1, 4)
    try:
        compare(source, [layout], ROWS, tolerance=1e-4)
    except AssertionError:
        print(source)
        raise


if __name__ == "__main__":
    seeds = range(*map(int, sys.argv[1:] or [20]))
    harness.run_cases({f"seed{seed}": partial(check_seed, seed) for seed in seeds}, [])
