# RUN: %python %s
"""Attention over pages gives what NumPy does over each whole sequence."""

from dataclasses import dataclass

import numpy as np

import harness
from harness import Model, assert_close, assert_mentions, normal

PAGES = 48


@dataclass
class Layer:
    heads: int = 6
    shared: int = 2
    depth: int = 8
    features: int = 8
    window: int = 0
    cap: float = 0
    sinks: bool = False
    stored: str = "f32"

    @property
    def source(self):
        def kind(heads, features):
            return f"tensor<?x?x{heads}x{features}xf32>"

        q, k = kind(self.heads, self.depth), kind(self.shared, self.depth)
        v, y = kind(self.shared, self.features), kind(self.heads, self.features)
        pages = f"tensor<{PAGES}x{self.shared}x{self.depth + self.features}x16x{self.stored}>"
        settings = f", window = {self.window}" * bool(self.window)
        settings += f", cap = {self.cap}" * bool(self.cap)
        sinks, at = f"tensor<{self.heads}xf32>", "tensor<?x?xi32>"
        nan = {"f32": "0x7FC00000", "f16": "0x7E00"}[self.stored]
        return f"""ml_program.global private mutable @pages(dense<{nan}> : {pages}) : {pages}
        func.func @main(%q: {q}, %k: {k}, %v: {v}, %at: {at}, %starts: {at},
                        %table: tensor<?xi32>, %sinks: {sinks}) -> {y} {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %rows = tensor.dim %q, %c0 : {q}
          %columns = tensor.dim %q, %c1 : {q}
          %empty = tensor.empty(%rows, %columns) : {y}
          %turned = baton.yield(%q) : {q}
          %pages = ml_program.global_load @pages : {pages}
          %new, %y = baton_ext.paged_attention {{scale = 0.3{settings}}}
            ins(%turned, %k, %v : {q}, {k}, {v})
            at(%at, %starts, %table : {at}, {at}, tensor<?xi32>)
            {f"sinks(%sinks : {sinks})" * self.sinks}
            outs(%pages, %empty : {pages}, {y}) -> {pages}, {y}
          ml_program.global_store @pages = %new : {pages}
          return %y : {y}
        }}"""

    def attend(self, q, k, v, sinks):
        """Of one whole sequence."""
        stored = np.dtype(self.stored.replace("f", "float"))
        k, v = (
            np.repeat(x.astype(stored).astype(float), self.heads // self.shared, 1) for x in (k, v)
        )
        scores = 0.3 * np.einsum("qhd,khd->hqk", q, k)
        scores = self.cap * np.tanh(scores / self.cap) if self.cap else scores
        back = np.arange(len(q))[:, None] - np.arange(len(q))
        weights = np.exp(scores) * ((back >= 0) & (back < (self.window or len(q))))
        totals = weights.sum(-1, keepdims=True) + self.sinks * np.exp(sinks)[:, None, None]
        return np.einsum("hqk,khf->qhf", weights / totals, v).astype(np.float32)


def check(layer, lengths, rows, columns, microbatches=1):
    """Deals the sequences' tokens out to steps in seeded stretches, with padding between them."""
    random = np.random.default_rng(0)
    table, sinks = random.permutation(PAGES).astype(np.int32), normal(layer.heads)
    starts = np.cumsum([0, *(-(-length // 16) for length in lengths)])
    sizes = (layer.heads, layer.depth), (layer.shared, layer.depth), (layer.shared, layer.features)
    sequences = [[normal(length, *size) for size in sizes] for length in lengths]
    answers = [layer.attend(*sequence, sinks) for sequence in sequences]
    done, tokens = [0] * len(lengths), []
    while done != list(lengths) or len(tokens) % (rows * columns):
        own = random.integers(len(lengths))
        end = min(done[own] + random.choice([1, 1, 2, 7, 30]), lengths[own])
        tokens += [(own, position) for position in range(done[own], end)] or [(own, -1)]
        done[own] = end
    batches, expected = [], []
    for step in np.reshape(tokens, (-1, rows, columns, 2)):

        def gather(get, step=step):
            return np.array([[get(own, position) for own, position in row] for row in step])

        factors = [gather(lambda own, at, i=i: sequences[own][i][at]) for i in range(3)]
        places = [step[..., 1].astype(np.int32), starts[step[..., 0]].astype(np.int32)]
        batches.append([*factors, *places, table, sinks])
        expected.append([gather(lambda own, at: answers[own][at] * (at >= 0))])
    model = Model(layer.source, 1, microbatches)
    for got, wanted in zip(model.stream(batches), expected, strict=True):
        assert_close(got, wanted)
    return model, batches[0]


def test_groups_of_heads():
    for heads, shared in [(2, 2), (6, 2), (14, 1), (8, 1)][: 4 if harness.ON_HOST else 2]:
        check(Layer(heads, shared), [37, 1, 18], 1, 19)


def test_features():
    for depth, features in [(1, 1), (6, 24), (64, 64), (24, 100), (8, 300)]:
        check(Layer(2, 1, depth, features), [20, 3], 1, 13)


def test_long_sequences():
    for window in (0, 1, 5, 140):
        check(Layer(1, 1, 4, 4, window), [290 if window != 5 else 40, 9], 2, 50)


def test_caps_sinks_and_narrow_pages():
    check(Layer(cap=0.7, sinks=True, window=17), [40, 5], 1, 23)
    check(Layer(stored="f16"), [40, 5], 1, 23)


def test_microbatches_in_a_chain_see_the_rows_before_them():
    check(Layer(2, 1), [50, 21], 5, 7, microbatches=3)


def test_pages_that_do_not_exist():
    model, inputs = check(Layer(2, 1), [20], 1, 20)
    for index, change, words in [
        (5, PAGES, "the table names a page that does not exist"),
        (5, -PAGES, "the table names a page that does not exist"),
        (4, PAGES, "a position lies outside the table of pages"),
        (4, -1, "a position lies outside the table of pages"),
    ]:
        wrong = [each + np.int32(change) if i == index else each for i, each in enumerate(inputs)]
        assert_mentions(model.fail(wrong, status=3), "model.mlir:11:", words)
    assert_mentions(model.fail([*inputs[:3], inputs[3][:, 1:], *inputs[4:]], status=1), "19")


harness.main()
