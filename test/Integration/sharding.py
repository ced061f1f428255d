# RUN: %python %s
"""Plain programs give NumPy's answer when the compiler splits them over ranks."""

import json
import re

import numpy as np

import harness
from harness import Model, assert_close, assert_mentions, integers, invoke, new_directory, normal
from linalg import Program, typed
from programs import dense


class Network:
    """A seeded graph of products, slices, gates and sums, with sizes that seldom divide."""

    def __init__(self, seed, rows):
        self.random, self.rows = np.random.default_rng(seed), rows
        self.lines, self.ports, self.weights = [], [], {}
        self.x = normal(6, self.pick_size())
        self.values = [("%x", self.x)]
        for step in range(8):
            name = f"v{step}"
            make = self.random.choice([self.product] * 4 + [self.stretch, self.gate, self.cosine])
            source = self.values[
                -1 if self.random.random() < 0.7 else self.random.integers(step + 1)
            ]
            self.values.append((f"%{name}", make(name, *source)))

    def pick_size(self):
        return int(self.random.choice([2, 7, 12, 16, 30, 33]))

    def kind(self, array):
        return f"tensor<{self.rows}x{array.shape[1]}xf32>"

    def product(self, name, x, value):
        weight = (normal(value.shape[1], self.pick_size()) / 3).round(3)
        kind = f"tensor<{weight.shape[0]}x{weight.shape[1]}xf32>"
        if self.random.random() < 0.3:
            self.lines.append(f"%w{name} = arith.constant dense<{weight.tolist()}> : {kind}")
        else:
            self.ports.append(f', %w{name}: {kind} {{baton.param = "{name}"}}')
            self.weights[name] = weight
        text = dense(name, x, f"%w{name}", self.rows, *weight.shape)
        start = self.random.choice([0.0, 0.5])
        op, apply = (
            ("math.tanh", np.tanh) if self.random.random() < 0.6 else ("arith.negf", np.negative)
        )
        self.lines.append(
            text.replace("constant 0.0", f"constant {start}").replace("math.tanh", op)
        )
        return apply(value @ weight + np.float32(start))

    def stretch(self, name, x, value):
        first = self.random.integers(value.shape[1])
        part = value[:, first : first + self.pick_size()]
        rows = "%rows" if self.rows == "?" else self.rows
        self.lines.append(
            f"%{name} = tensor.extract_slice {x}[0, {first}] [{rows}, {part.shape[1]}] [1, 1] "
            f": {self.kind(value)} to {self.kind(part)}"
        )
        return part

    def gate(self, name, x, value):
        other, its = next(each for each in self.values if each[1].shape == value.shape)
        self.lines.append(f"%{name} = arith.addf {x}, {other} : {self.kind(value)}")
        return value + its

    def cosine(self, name, x, value):
        """It is not zero where its operand is."""
        self.lines.append(f"%{name} = math.cos {x} : {self.kind(value)}")
        return np.cos(value)

    def check(self, width, layout, flags=()):
        results = [self.values[-1], self.values[self.random.integers(1, 9)]]
        kinds = ", ".join(self.kind(value) for _, value in results)
        body = "\n".join(self.lines)
        source = f"""func.func @main(%x: {self.kind(self.x)}{"".join(self.ports)}) -> ({kinds}) {{
          %c0 = arith.constant 0 : index
          %rows = tensor.dim %x, %c0 : {self.kind(self.x)}
          {body}
          return {", ".join(name for name, _ in results)} : {kinds}
        }}"""
        expected, flags = [value for _, value in results], [f"--width={width}", *flags]
        harness.check(source, [self.x], expected, [layout], weights=self.weights, flags=flags)


def test_random_networks():
    for seed in range(24 if harness.ON_HOST else 6):
        flags = ["--memory-budget=48K"] * (seed % 5 == 4) + ["--split-rows=always"] * (seed % 8 > 3)
        Network(seed, "?" if seed % 2 else 6).check(
            2 + seed % 3, (1 + seed % 4 // 2, 1 + seed % 7 // 3), flags
        )


def compile_and_report(source, *flags, **options):
    path = new_directory() / "report.json"
    model = Model(source, flags=[*flags, f"--report={path}"], **options)
    return model, json.loads(path.read_text())


TABLE = """func.func @main(%ids: tensor<4xi64>, %table: tensor<7x8xf32> {baton.param = "t"})
    -> tensor<4x8xf32> {
  %empty = tensor.empty() : tensor<4x8xf32>
  %y = linalg.generic {
      indexing_maps = [affine_map<(r, c) -> (r)>, affine_map<(r, c) -> (r, c)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<4xi64>) outs(%empty : tensor<4x8xf32>) {
  ^bb0(%id: i64, %unused: f32):
    %row = arith.index_cast %id : i64 to index
    %column = linalg.index 1 : index
    %element = tensor.extract %table[%row, %column] : tensor<7x8xf32>
    linalg.yield %element : f32
  } -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}"""


def test_a_table_is_split_by_rows_and_still_checks_them():
    table, ids = normal(7, 8), np.int64([6, 0, 3, 5])
    table[3, 1] = -0.0
    model, report = compile_and_report(TABLE, "--width=3", weights={"t": table})
    assert report["weights"] == [{"name": "t", "dim": 0, "share": 3 / 7, "padded": True}]
    assert model.run([ids], mpi=True)[0].tobytes() == table[ids].tobytes()
    for wrong in (7, -1):
        message = model.fail([np.int64([0, 1, 2, wrong])], status=3)
        assert_mentions(message, "model.mlir:11:", "an index is out of range")


def test_experts_need_one_collective_whatever_the_routes():
    source = """!x = tensor<6x8xf32>
    !h = tensor<6x12xf32>
    !up = tensor<5x12x8xf32>
    !down = tensor<5x8x12xf32>
    func.func @main(%x: !x, %routes: tensor<6xi32>, %up: !up {baton.param = "up"},
                    %down: !down {baton.param = "down"}) -> !x {
      %empty = tensor.empty() : !h
      %a = baton_ext.routed_matmul ins(%x, %up, %routes : !x, !up, tensor<6xi32>) outs(%empty : !h)
      %b = math.cos %a : !h
      %y = baton_ext.routed_matmul ins(%b, %down, %routes : !h, !down, tensor<6xi32>) outs(%x : !x)
      return %y : !x
    }"""
    weights, x = {"up": normal(5, 12, 8), "down": normal(5, 8, 12)}, normal(6, 8)
    for width in (2, 4):
        model, report = compile_and_report(
            source, f"--width={width}", weights=weights, microbatches=2
        )
        assert [each["kind"] for each in report["collectives"]] == ["all_reduce"]
        for routes in (
            integers(0, 5, 6, dtype=np.int32),
            np.int32([4] * 6),
            np.int32([5, -1, 0, 7, 1, 2]),
        ):
            up, down = (weights[name][routes % 5] for name in weights)
            wanted = np.einsum("rk,rnk->rn", np.cos(np.einsum("rk,rnk->rn", x, up)), down)
            assert_close(model.run([x, routes]), [wanted * (routes % 5 == routes)[:, None]])


def mixture(rows):
    """Each row goes to one of five experts, whose answer is weighed."""
    p, count = Program(), rows or 1
    unknown = [0] * (rows is None)
    x, gates = p.input(normal(count, 8), *unknown), p.input(normal(count), *unknown)
    routes = p.input(np.zeros(count, np.int64), *unknown)
    up, down = normal(5, 12, 8), normal(5, 8, 12)

    def route(given, matrices):
        out = p.empty((x.sizes[0], matrices.shape[1]), "f32")
        operands = typed(given, p.weight(matrices), routes)
        return p.add(
            f"baton_ext.routed_matmul ins({operands}) outs({typed(out)})", out.sizes, "f32"
        )

    def answer(x, gates, routes):
        hidden = np.cos(np.einsum("rk,rnk->rn", x, up[routes % 5]))
        weighed = gates * (routes % 5 == routes)
        return np.tanh(np.einsum("rk,rnk->rn", hidden, down[routes % 5])) * weighed[:, None]

    y = p.map("math.tanh", route(p.map("math.cos", route(x, up)), down))
    y = p.loop("rk,r->rk", [y, gates], "f32", "%r = arith.mulf %a, %b : f32")
    return p.finish(y), p.weights, answer


def test_rows_go_to_their_experts_and_none_is_dropped():
    for width, rows, microbatches in [(2, 12, 2), (3, None, 2), (4, 7, 1)]:
        source, weights, answer = mixture(rows)
        flags = [f"--width={width}", "--split-rows=always"]
        model, report = compile_and_report(
            source, *flags, weights=weights, microbatches=microbatches
        )
        kinds = [each["kind"] for each in report["collectives"]]
        assert kinds == ["all_gather", *["all_to_all"] * 3, "all_gather"], kinds
        # Then all go to one rank, and then some go nowhere.
        counts = [rows] * 3 if rows else [33, 1, 6]
        for count, (least, end) in zip(counts, [(0, 5), (4, 5), (-2, 8)], strict=True):
            inputs = [normal(count, 8), normal(count), integers(least, end, count, dtype=np.int64)]
            assert_close(model.run(inputs, mpi=least == 4), [answer(*inputs)])


def test_a_user_says_how_to_split():
    p = Program()
    x, up, down = normal(64, 16), normal(16, 128) / 4, normal(128, 16) / 8
    hidden = p.map("math.tanh", p.contract("mk,kn->mn", p.input(x), p.weight(up)))
    source = p.finish(p.contract("mk,kn->mn", hidden, p.weight(down)))
    first, second = p.weights
    for asked, dims in [
        ([], (1, 0)),
        ([f"{second}=1"], (1, 1)),
        ([f"{first}=0", f"{second}=0"], (0, 0)),
        (["*=whole", f"{first}=0"], (0, None)),
    ]:
        flags = ["--width=2", *(f"--shard={each}" for each in asked)]
        model, report = compile_and_report(source, *flags, weights=p.weights)
        assert {w["name"]: w["dim"] for w in report["weights"]} == dict(
            zip(p.weights, dims, strict=True)
        )
        assert_close(model.run([x]), [np.tanh(x @ up) @ down])


def test_the_output_of_the_pass_compiles():
    source, weights, answer = mixture(6)
    split = invoke("baton-opt", harness.save_source(source), "--baton-shard=width=2").stdout
    inputs = [normal(6, 8), normal(6), integers(0, 5, 6, dtype=np.int64)]
    assert_close(Model(split, 2, 2, weights=weights).run(inputs), [answer(*inputs)])


def test_the_planner_chooses_from_the_ranks_alone():
    def plan(rows, bytes_per_second):
        place, kind = new_directory(), f"tensor<{rows}x2048xf32>"
        ports = "".join(
            f', %w{i}: tensor<2048x2048xf32> {{baton.param = "w{i}"}}' for i in range(8)
        )
        layers = "".join(dense(f"h{i + 1}", f"%h{i}", f"%w{i}", rows, 2048, 2048) for i in range(8))
        source = f"func.func @main(%h0: {kind}{ports}) -> {kind} {{{layers}\nreturn %h8 : {kind} }}"
        profile = {"flops_per_second": 1e11, "memory_bytes_per_second": 2e10}
        profile["network_bytes_per_second"] = bytes_per_second
        (place / "profile.json").write_text(json.dumps(profile))
        command = [
            "baton-compile",
            harness.save_source(source),
            "-o",
            place / "m.baton",
            "--ranks=4",
        ]
        printed = invoke(*command, "--profile", place / "profile.json").stdout
        return tuple(map(int, re.search(r"--stages (\d) --width (\d)", printed).groups())), printed

    # One row cannot fill a pipeline, and a slow link cannot carry the collectives.
    mesh, printed = plan(1, 1e10)
    assert mesh == (1, 4)
    assert_mentions(printed, "4  dim 0            25%  wN", "4  all_reduce ")
    assert plan(1024, 2e7)[0] == (4, 1)
    message = harness.refuse(TABLE, 3, flags=["--ranks=4"], status=2)
    assert_mentions(message, "--ranks 4 is not a multiple of --stages")


harness.main()
