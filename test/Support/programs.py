"""Small programs that several tests use."""

import numpy as np

from harness import normal

COPIED = """!t = tensor<?x8xf32>
func.func private @copy(!t) -> !t attributes {baton.rowwise}
func.func @main(%x: !t) -> !t {
  %y = call @copy(%x) : (!t) -> !t
  return %y : !t
}"""
# Adds the sum of all shards to each.
SHARDED = """!t = tensor<4x3xf32>
func.func @main(%x: !t {baton.shard = 1}) -> (!t {baton.shard = 1}) {
  %ticket = baton.all_reduce sum %x : !t
  %sum = baton.wait %ticket : !baton.ticket<!t>
  %y = arith.addf %x, %sum : !t
  return %y : !t
}"""


def dense(name, x, weight, rows, inner, columns):
    """Ops that compute `%name = tanh(x @ weight)`."""
    left, out = f"tensor<{rows}x{inner}xf32>", f"tensor<{rows}x{columns}xf32>"
    size = f"%{name}_rows" if rows == "?" else ""
    return f"""
  %{name}_c0 = arith.constant 0 : index
  %{name}_zero = arith.constant 0.0 : f32
  %{name}_rows = tensor.dim {x}, %{name}_c0 : {left}
  %{name}_empty = tensor.empty({size}) : {out}
  %{name}_init = linalg.fill ins(%{name}_zero : f32) outs(%{name}_empty : {out}) -> {out}
  %{name}_sum = linalg.matmul ins({x}, {weight} : {left}, tensor<{inner}x{columns}xf32>)
                              outs(%{name}_init : {out}) -> {out}
  %{name} = math.tanh %{name}_sum : {out}"""


class Mlp:
    """Dense layers on weights w0, w1, ..., with a cut after each layer in `cuts`."""

    def __init__(self, rows=6, width=8, layers=3, cuts=()):
        self.weights = {f"w{i}": normal(width, width) / width**0.5 for i in range(layers)}
        matrix, value = f"tensor<{width}x{width}xf32>", f"tensor<{rows}x{width}xf32>"
        params = "".join(f', %{w}: {matrix} {{baton.param = "{w}"}}' for w in self.weights)
        self.source = f"func.func @main(%x: {value}{params}) -> {value} {{"
        last = "%x"
        for i in range(layers):
            self.source += dense(f"h{i}", last, f"%w{i}", rows, width, width)
            last = f"%h{i}"
            if i in cuts:
                self.source += f"\n  %cut{i} = baton.cut {last} : {value}"
                last = f"%cut{i}"
        self.source += f"\n  return {last} : {value}\n}}\n"

    def __call__(self, x):
        for weight in self.weights.values():
            x = np.tanh(x @ weight)
        return [x]


class Hourglass:
    """A U-Net's shape: each layer on the way down is added to its mirror on the way up."""

    def __init__(self, rows=64, width=8, depth=8):
        self.depth = depth
        self.weights = {f"w{i}": normal(width, width) / width**0.5 for i in range(2 * depth)}
        matrix, value = f"tensor<{width}x{width}xf32>", f"tensor<{rows}x{width}xf32>"
        params = "".join(f', %{w}: {matrix} {{baton.param = "{w}"}}' for w in self.weights)
        self.source = f"func.func @main(%x: {value}{params}) -> {value} {{"
        last = "%x"
        for i in range(2 * depth):
            self.source += dense(f"h{i}", last, f"%w{i}", rows, width, width)
            last = f"%h{i}"
            if i >= depth:
                self.source += f"\n  %s{i} = arith.addf {last}, %h{2 * depth - 1 - i} : {value}"
                last = f"%s{i}"
        self.source += f"\n  return {last} : {value}\n}}\n"

    def __call__(self, x):
        down = []
        for i, weight in enumerate(self.weights.values()):
            x = np.tanh(x @ weight)
            if i < self.depth:
                down.append(x)
            else:
                x = x + down.pop()
        return [x]
