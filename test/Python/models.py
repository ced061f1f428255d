# RUN: %torch %s
"""baton.compile takes what models do, and refuses the rest by its line."""

import dataclasses
import inspect
from concurrent.futures import ThreadPoolExecutor

import torch
import transformers
from safetensors.torch import save_file
from torch import nn

import baton
import baton._torch.exporter
import harness
from harness import new_directory
from torch_models import Function, assert_agrees, check, mlp, refuse

torch.manual_seed(0)


def locate(function):
    return f"{__file__}:{inspect.getsourcelines(function)[1] + 1}"


@dataclasses.dataclass
class Pair:
    first: torch.Tensor
    rest: dict


def test_structures():
    def call(pair, *, scale, flag=False, nothing=None):
        total = pair.first * scale + pair.rest["x"][1]
        return {"pair": Pair(total, {"n": total.shape[0]}), "same": pair.first, "flag": flag}

    fast = baton.compile(Function(call), microbatches=2)
    for rows, scale, compiles in [(4, 2.0, 1), (5, 2.0, 1), (4, 3.0, 2)]:
        x, y = torch.randn(rows, 3), torch.randn(3, rows).T
        result = fast(Pair(x, {"x": (None, y)}), scale=scale, flag=True)
        assert_agrees([result["pair"].first, result["same"]], [x * scale + y, x])
        assert result["pair"].rest == {"n": rows} and result["flag"] is True
        assert fast.report["compiles"] == compiles


def test_a_size_compiles_again_only_where_python_branches():
    def call(x):
        return x * 2 if x.shape[0] == 1 else x + x.shape[1] ** 0.5 if x.shape[1] < 8 else -x

    model = Function(call)
    fast = baton.compile(model)
    for shape, compiles in [((3, 4), 1), ((2, 7), 1), ((1, 4), 2), ((3, 9), 3), ((5, 2), 3)]:
        check(fast, model, torch.randn(shape))
        assert fast.report["compiles"] == compiles, shape
    model = mlp()
    fast = baton.compile(model, stages=2, microbatches=4)
    for rows in (1, 7, 2):
        check(fast, model, torch.randn(rows, 8))
    assert fast.report["compiles"] == 1
    check(fast, model, torch.randn(0, 8))


def test_sizes_of_one_squeeze_and_broadcast():
    model = Function(lambda x, y: (x + y).squeeze())
    for shapes in ([(4, 4), (1, 1), (4, 1)], [(1, 1), (1, 4), (4, 4)]):
        fast = baton.compile(model, microbatches=2 if shapes[0] == (4, 4) else 1)
        for rows, others in shapes:
            check(fast, model, torch.randn(rows, 3), torch.randn(others, 3))


def test_a_weight_may_lie_anywhere():
    model = mlp()
    memory = bytearray(b"." + model[0].bias.detach().numpy().tobytes())
    model[0].bias.data = torch.frombuffer(memory, dtype=torch.float32, offset=1)
    check(baton.compile(model), model, torch.randn(2, 8))


def test_one_tensor_given_twice():
    model = Function(lambda x, y: x - 2 * y)
    fast, x = baton.compile(model), torch.randn(3, 2)
    check(fast, model, x, x)
    check(fast, model, x, torch.randn(3, 2))


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x):
        x[:, 0] *= 2
        self.total.add_(x.sum(0))
        return x + self.total


def test_changes_in_place():
    ours, theirs = Counter().eval(), Counter().eval()
    fast = baton.compile(ours, stages=2)
    for _ in range(3):
        x = torch.randn(4, 3)
        y = x.clone()
        assert_agrees([fast(x), x, ours.total], [theirs(y), y, theirs.total])
    assert fast.report["compiles"] == 1


def test_a_buffer_that_counts_calls():
    def add(self, x):
        return x + self.count.add_(1)

    def assign(self, x):
        old, self.count = self.count, self.count + 1
        return x + old + 1

    for forward in (add, assign):
        counter = type("Counter", (nn.Module,), {"forward": forward})()
        counter.register_buffer("count", torch.zeros(1))
        fast = baton.compile(nn.Sequential(counter).eval())
        assert [fast(torch.zeros(1)).item() for _ in range(3)] == [1, 2, 3] and counter.count == 3


def test_views_that_are_written_to_and_slices_by_size():
    def call(x):
        y, z = x + 1, x * 2
        y.diagonal(1).zero_()
        return y, z.fill_diagonal_(7), (x * torch.inf) ** 0.5

    model = Function(call)
    check(baton.compile(model), model, torch.randn(4, 4))
    model = Function(lambda x: x[:, x.shape[1] - 3 :])
    fast = baton.compile(model)
    for size in (4, 6):
        check(fast, model, torch.randn(size, size))
    assert fast.report["compiles"] == 1


def test_pytorchs_modes():
    model, x = mlp(layers=1), torch.randn(4, 8)
    fast = baton.compile(model)
    with torch.autocast("cpu"):
        result = fast(x)
        assert_agrees(result, model(x), 2e-2)
    check(fast, model, x)


def test_first_calls_on_several_threads():
    models = [mlp(width) for width in (3, 4, 5)]
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(lambda m: check(baton.compile(m), m, torch.randn(2, m[0].in_features)), models)
        )


def test_control_flow():
    layer = nn.Linear(3, 3)

    def call(x, count):
        y = torch.cond(x.sum() > 0, layer, torch.cos, (x,))
        loop = torch._higher_order_ops.while_loop
        return loop(lambda i, _: i < count, lambda i, y: (i + 1, y * 2), (count * 0, y))[1]

    fast = baton.compile(Function(call, layer=layer))
    x = torch.rand(4, 3)
    assert_agrees(fast(x, torch.tensor(2)), layer(x).detach() * 4)
    assert_agrees(fast(-x, torch.tensor(3)), x.cos() * 8)
    assert fast.report["compiles"] == 1
    model = Function(lambda x, n: x * n.item() + x.max().item())
    check(baton.compile(model), model, x, torch.tensor(3))


def test_weights_that_change_are_read_again():
    model, x = mlp(), torch.randn(4, 8)
    model[2].weight = model[0].weight
    fast = baton.compile(model, stages=2)
    check(fast, model, x)
    model.load_state_dict(mlp().state_dict())
    check(fast, model, x)
    model[4].bias = nn.Parameter(torch.randn(8))
    check(fast, model, x)
    model(x).sum().backward()
    torch.optim.AdamW(model.parameters(), lr=0.5, fused=True).step()
    check(fast, model, x)
    assert fast.report["compiles"] == 1
    for bias in (None, nn.Parameter(torch.randn(8))):
        model[4].bias = bias
        check(fast, model, x)
    model.double()
    check(fast, model, x.double())
    model.train()
    refuse(lambda: fast(x.double()), "training mode")


class Scaled(nn.Module):
    def __init__(self, scale, limit, table):
        super().__init__()
        self.scale, self.limit, self.table = scale, limit, table
        self.layer = nn.Linear(3, 3)

    def forward(self, x):
        return self.layer(x) * self.table * (self.scale if x.shape[0] < self.limit else 0)


def test_an_export_is_reused_and_never_stale():
    cache, trace = new_directory(), baton._torch.exporter.trace
    traces = []
    baton._torch.exporter.trace = lambda *args: traces.append(1) or trace(*args)
    for scale, limit, table, count in [
        (2, 9, 1.0, 1),
        (2, 9, 1.0, 0),
        (3, 9, 1.0, 1),
        (2, 9, 5.0, 1),
    ]:
        traces.clear()
        model = Scaled(scale, limit, torch.full((3,), table)).eval()
        fast = baton.compile(model, cache_dir=cache)
        check(fast, model, torch.randn(4, 3))
        assert len(traces) == count and (count or fast.report["cache"]["misses"] == 0)
    baton._torch.exporter.trace = trace
    # It does the same at the first shape, and not at the second.
    model = Scaled(2, 5, torch.ones(3)).eval()
    fast = baton.compile(model, cache_dir=cache)
    for rows in (4, 6):
        check(fast, model, torch.randn(rows, 3))
    for entry in cache.glob("??/*"):
        entry.write_bytes(entry.read_bytes()[:-1])
    check(baton.compile(model, cache_dir=cache), model, torch.randn(4, 3))


def test_markers_and_captures():
    layers = mlp(layers=2)

    def call(x):
        hidden = baton.offload("hidden", layers[:2](x))
        return layers[2:](baton.yield_(baton.cut(hidden), schedule="default"))

    model, x = Function(call, layers=layers), torch.randn(6, 8)
    fast = baton.compile(model, microbatches=3, captures=["layers.1"])
    check(fast, model, x)
    assert fast.report["ranks"] == 2
    assert_agrees(
        [fast.captures[key] for key in ("layers.1", "hidden")], [layers[0](x), layers[:2](x)]
    )
    assert "<svg" in fast.timeline()._repr_svg_() and "rank 1" in fast.timeline()
    refuse(lambda: baton.compile(model, captures=["1"]), "no submodule '1'", "layers.1")


def test_a_model_on_the_meta_device_reads_a_checkpoint():
    sizes = dict(hidden_size=16, intermediate_size=24, num_attention_heads=2, vocab_size=50)
    config = transformers.LlamaConfig(**sizes, num_hidden_layers=2, tie_word_embeddings=True)
    real, folder = transformers.LlamaForCausalLM(config).eval(), new_directory()
    real.save_pretrained(folder, max_shard_size="8KB")
    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(config).eval()
    ids = torch.randint(50, (4, 6))
    result = baton.compile(model, weights=folder, stages=2, microbatches=2)(ids)
    assert_agrees(result.logits, real(ids).logits)
    assert result.past_key_values is None and all(b.is_meta for b in model.buffers())
    refuse(lambda: baton.compile(model)(ids), "meta device", "weights=")


class Experts(nn.Module):
    """Sorts its rows as a mixture of experts does; `between` may or may not treat each alone."""

    def __init__(self, between):
        super().__init__()
        self.between, self.matrices = between, nn.Parameter(torch.randn(4, 8, 8).bfloat16())

    def forward(self, x, routes):
        keys, order = routes.sort(stable=True)
        ends = torch.histc(keys.float(), 4, 0, 3).cumsum(0, dtype=torch.int32)
        rows = torch._grouped_mm(x[order], self.matrices, ends)
        return self.between(rows)[order.argsort()]


def test_a_checkpoint_with_tensorflows_names():
    norm, folder = nn.LayerNorm(3), new_directory()
    stored = {"LayerNorm.gamma": torch.randn(3), "LayerNorm.beta": torch.randn(3)}
    save_file(stored, folder / "model.safetensors")
    model, x = Function(lambda x: norm(x), LayerNorm=norm), torch.randn(2, 3)
    expected = nn.functional.layer_norm(x, [3], *stored.values())
    assert_agrees(baton.compile(model, weights=folder)(x), expected)


def test_sorted_rows():
    x, routes = torch.randn(6, 8).bfloat16(), torch.tensor([3, 0, 3, 1, 0, 3])
    model = Experts(lambda rows: rows.softmax(-1)).eval()
    check(baton.compile(model, microbatches=2), model, x, routes, tolerance=2e-2)
    for between in (lambda rows: rows.cumsum(0), lambda rows: rows * torch.arange(6)[:, None]):
        model = Experts(between).eval()
        check(baton.compile(model), model, x, routes, tolerance=2e-2)
        refuse(lambda m=model: baton.compile(m, microbatches=2)(x, routes), "mixes rows")


def test_refusals_name_the_line_and_the_submodule():
    def branches(self, x):
        return x if x.sum() > 0 else -x

    def selects(self, x):
        return x[x > 0]

    def lacks(self, x):
        return torch.linalg.eigvalsh(x)

    def draws(self, x):
        return x + torch.rand_like(x)

    def mixes(self, x):
        return x - x.mean(0)

    def misses(self, x):
        return x.gather(1, (x * 0 + 9).long())

    x = torch.randn(4, 4)
    for function, *cause in [
        (branches, "depends on a tensor's data", "torch.cond"),
        (selects, "shape that depends on data"),
        (lacks, "eigh", "not among Baton's operators"),
        (draws, "random numbers"),
        (mixes, "mixes rows", "one micro-batch"),
        (misses, "out of range"),
    ]:
        model = nn.Sequential(
            nn.Tanh(), type("Layer", (nn.Module,), {"forward": function})()
        ).eval()
        fast = baton.compile(model, microbatches=2)
        refuse(lambda fast=fast: fast(x), locate(function), "(in 1)", *cause)


def test_bad_calls():
    model = mlp()
    refuse(lambda: baton.compile(nn.Sequential(nn.Dropout()))(torch.ones(2)), ".eval()")
    refuse(lambda: baton.compile(model)(torch.ones(2, 8).double()), "torch.float64", "(in 0)")
    refuse(lambda: baton.compile(model)(torch.ones(2, 7)), "cannot be traced", "(in 0)")
    refuse(lambda: baton.compile(model)(object()), "argument 0 is a object")
    refuse(lambda: baton.compile(model, stage=2), "stage=", "stages")
    refuse(lambda: baton.compile(model, stages=0)(torch.ones(2, 8)), "stages= takes")
    refuse(lambda: baton.compile(model, threads="all"), "threads= takes a number")
    refuse(lambda: baton.compile(model, weights={}), "weights= must be a path")
    refuse(lambda: baton.compile(torch.relu), "torch.nn.Module")
    fast = baton.compile(model)
    refuse(lambda: fast.report, "call it first")
    check(fast, model, torch.ones(2, 8))
    refuse(lambda: fast(torch.ones(8)), "argument 0", "rank 1", "rank 2")
    refuse(lambda: fast(torch.ones(2, 8).long()), "argument 0", "torch.int64")
    check(fast, model, torch.ones(3, 8))


def test_torch_compile():
    model = mlp()
    fast = torch.compile(model, backend="baton", options={"stages": 2, "microbatches": 2})
    for rows in (4, 6, 9):
        check(fast, model, torch.randn(rows, 8))
    other = mlp()
    compiled = torch.compile(other, backend="baton", options={"stages": 2, "microbatches": 2})
    check(compiled, other, torch.randn(4, 8))

    def branches(x):
        return x.exp() if x.sum() > 0 else -x

    x = torch.rand(3)
    refuse(
        lambda: torch.compile(branches, backend="baton")(x), locate(branches), "breaks the graph"
    )
    torch.compiler.reset()
    assert_agrees(
        torch.compile(branches, backend="baton", options={"graph_breaks": True})(x), x.exp()
    )


harness.main()
