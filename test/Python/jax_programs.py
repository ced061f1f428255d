# RUN: %torch %s
"""Exported functions as pipelines: their weights, their trees, their files and their refusals."""

import contextlib
import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
from jax_checks import assert_agrees, export, refuse
from jax_models import make_transformer, scanned_transformer, transformer
from safetensors.numpy import load_file, save_file

import baton
import harness
from harness import ROOT, integers, new_directory, normal

PIPELINE = {"stages": 2, "microbatches": 4}
PARAMS, IDS, X = make_transformer(0), integers(0, 96, 8, 12, dtype=np.int32), normal(8, 5)
REFERENCE = jax.jit(transformer)
OTHERS = """func.func @main(%x: tensor<8x5xf32>) -> tensor<8x1xf32> {
  %w = stablehlo.constant dense_resource<ones> : tensor<5x1xf32>
  %y = stablehlo.dot %x, %w : (tensor<8x5xf32>, tensor<5x1xf32>) -> tensor<8x1xf32>
  %c = stablehlo.constant dense<3.0> : tensor<1xf32>
  %z = "stablehlo.batch_norm_inference"(%y, %c, %c, %c, %c) {epsilon = 1.0 : f32, feature_index = 1}
      : (tensor<8x1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>)
      -> tensor<8x1xf32>
  return %z : tensor<8x1xf32>
}
{-# dialect_resources: {builtin: {ones: "0x040000000000803f0000803f0000803f0000803f0000803f"}} #-}
"""


def test_a_transformer_of_any_batch_and_length():
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, length"), np.int32)
    program = baton.load(jax.export.export(REFERENCE)(PARAMS, spec), weights=PARAMS, **PIPELINE)
    for ids in (IDS[:3, :1], IDS):
        assert_agrees(logits := program(ids), REFERENCE(PARAMS, ids))
    assert isinstance(logits, np.ndarray) and isinstance(program(jnp.asarray(IDS)), jax.Array)
    assert [program.report[key] for key in ("ranks", "microbatches", "compiles")] == [2, 4, 1]
    refuse(lambda: program(PARAMS, IDS), "transformer takes (*)", "leave out the weights")
    refuse(lambda: program(ids=IDS), "was given (ids=*); pass an array for each star")
    refuse(lambda: jax.jit(program)(IDS), "args[0] is being traced")
    refuse(lambda: program(IDS[0]), "not exported for these shapes")
    refuse(lambda: program(IDS * 0.5), "args[0] has elements of float64", "int32")
    refuse(lambda: program(2**40), "which int32 cannot hold")
    refuse(lambda: program("ids"), "args[0] is a str")


def test_symbols_stay_apart_and_an_artefact_keeps_their_constraints():
    @jax.jit
    def function(x, cache):
        rows, places = (jnp.arange(size) for size in x.shape)
        window, padding = (1, x.shape[1]), ((0, 0), (x.shape[1] - 1, 0))
        return (
            x + jnp.asarray(X[0])[: x.shape[1]],
            cache.at[:, places].set(x),
            jnp.pad(x, ((0, 0), (2, 0)))[:, places],
            cache[rows, x.argmax(1)],
            jax.lax.reduce_window(cache, 0.0, jax.lax.add, window, (1, 1), padding),
        )

    args, shapes = (X[:, :3], normal(8, 7)), ("batch, length", "batch, room")
    specs = jax.export.symbolic_args_specs(args, shapes, constraints=["length <= 5"])
    folder = new_directory() / "model.baton"
    baton.load(jax.export.export(function)(*specs), microbatches=2).save(folder)
    program = baton.load(folder)
    assert_agrees(program(*args), function(*args))
    refuse(lambda: program(normal(8, 6), args[1]), "not those that the function was exported for")


def test_constants_become_weights_that_are_saved():
    params, folder = make_transformer(1, dtype=jnp.bfloat16), new_directory() / "model.baton"
    function = functools.partial(scanned_transformer, params)
    program = baton.load(export(function, IDS), **PIPELINE)
    logits = program(IDS)
    assert_agrees(logits, jax.jit(function)(IDS), 0.1)
    # Each rank has one layer of the loop.
    assert min(program.report["peak_device_bytes"]) > max(program.report["peak_device_bytes"]) / 2
    program.save(folder)
    saved = load_file(folder / "params.safetensors").values()
    assert any(np.array_equal(array, params["embedding"]) for array in saved)
    assert_agrees(baton.load(folder)(IDS), (logits.astype(np.float32),), 0)


def test_a_checkpoint_is_quantised_and_split():
    params, file = make_transformer(2, layers=1), new_directory() / "weights.safetensors"
    named = {f"blocks.0.{name}": array for name, array in params["blocks"][0].items()}
    save_file({"embedding": params["embedding"], **named}, file)
    program = baton.load(export(transformer, params, IDS), weights=file, quantize="int8", width=2)
    error = np.abs(program(IDS) - REFERENCE(params, IDS)).max()
    assert 1e-4 < error < 0.05, error
    assert {w["name"]: w["share"] for w in program.report["weights"]}["blocks.0.up"] == 0.5


def test_trees_keywords_keys_and_wide_types():
    def function(params, scale, raw_key, x, unused, *, key):
        noisy = (x @ params["w"]).cumsum(1) * scale + jax.random.uniform(key, (3,))
        return {"y": [noisy, None], "n": (x * 1e19).astype("uint64"), "z": x * 1j + raw_key[1]}

    with jax.enable_x64():
        args = {"w": normal(5, 3)}, 2.5, jax.random.PRNGKey(2), normal(8, 5, dtype=np.float64), X
        exported = jax.export.export(jax.jit(function))(*args, key=jax.random.key(0))
        program, key = baton.load(exported, **PIPELINE), jax.random.key(1)
        assert_agrees(program(*args, key=key), jax.jit(function)(*args, key=key), 1e-12)


def test_weights_that_do_not_fit():
    exported = export(lambda params, x: x @ params["w"], {"w": normal(5, 3)}, X)
    for weights, fragment in (
        ({}, "has 'w', but weights= does not"),
        ({"w": normal(5, 3), "v": X}, "weights= has 'v'"),
        ({"w": X}, "has the shape (8, 5)"),
        ({"w": IDS}, "has elements of int32"),
    ):
        refuse(functools.partial(baton.load, exported, weights=weights), fragment)
    symbolic = export(jnp.add, X, X, is_symbolic=True)
    refuse(lambda: baton.load(symbolic, weights=X), "has the symbolic shape (b, 5)")
    narrow = export(jnp.negative, IDS.astype(jnp.int4))
    refuse(lambda: baton.load(narrow), "args[0] has elements of int4", "export it as int8")


def test_refusals_name_the_op_and_the_line():
    def transform(x):
        return jnp.fft.rfft(x)

    def invert(x):
        return jnp.linalg.inv(x[:5])

    def accumulate(x):
        return jnp.tanh(x).cumsum(0)

    for function, *fragments in (
        (transform, "cannot compile stablehlo.fft", "multiply by the transform's matrix"),
        (invert, "cannot compile lapack_", "outside the exported function"),
        (accumulate, "accumulates along the batch", "use one micro-batch"),
    ):
        line = f"jax_programs.py:{function.__code__.co_firstlineno + 1}:"
        refuse(functools.partial(baton.load, export(function, X), microbatches=2), line, *fragments)
    exported = jax.export.export(jax.jit(jnp.tanh), platforms=["cpu", "tpu"])(X)
    refuse(lambda: baton.load(exported), "several platforms")


def test_another_producers_file():
    file = new_directory() / "model.stablehlo.mlir"
    file.write_text(OTHERS)
    assert_agrees(baton.load(file, microbatches=4)(X), ((X.sum(1, keepdims=True) - 3) * 1.5 + 3,))
    file.write_text("nonsense")
    refuse(lambda: baton.load(file), "model.stablehlo.mlir", "cannot read it")
    refuse(lambda: baton.load(file.with_name("absent.stablehlo")), "absent.stablehlo", "No such")


def test_the_manual():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/jax.md").read_text(), re.DOTALL)
    assert blocks
    with contextlib.chdir(new_directory()):
        exec("".join(blocks), {})


harness.main()
