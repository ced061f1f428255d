# RUN: %python %s
"""Checkpoints load as a model hub gives them, or the error shows the nearest names."""

import json

from safetensors.numpy import save_file

import harness
from harness import Model, assert_close, assert_mentions, new_directory, normal

X, EMBEDDING, NORM, OTHER = normal(4, 6, 4)
SOURCE = """!t = tensor<6x4xf32>
func.func @main(%x: !t, %a: !t {{baton.param = "{}"}}, %b: !t {{baton.param = "{}"}}) -> !t {{
  %product = arith.mulf %x, %a : !t
  %cut = baton.cut %product : !t
  %y = arith.subf %cut, %b : !t
  return %y : !t
}}"""
PREFIXED = Model(SOURCE.format("body.embed.weight", "body.norm.weight"))
BARE = Model(SOURCE.format("embed.weight", "norm.weight"))
HEADED = Model(SOURCE.format("body.embed.weight", "head.weight"))
BOTH = {"embed.weight": EMBEDDING, "norm.weight": NORM}


def with_prefix(prefix, tensors=BOTH):
    return {prefix + name: tensor for name, tensor in tensors.items()}


def given(model, files, **metadata):
    folder = new_directory()
    for name, content in files.items():
        if name.endswith(".safetensors"):
            save_file(content, folder / name, metadata)
        else:
            (folder / name).write_text(json.dumps(content))
    return Model.at(model.path, folder)


def assert_loads(model, second=NORM):
    assert_close(model.run([X]), [X * EMBEDDING - second])


def assert_refused(model, *fragments):
    assert_mentions(model.fail([X], status=1), *fragments)


def test_folders():
    shards = {f"m-0000{i + 1}-of-00002.safetensors": {n: BOTH[n]} for i, n in enumerate(BOTH)}
    index = {"weight_map": {n: file for file, part in shards.items() for n in part}}
    other = {"consolidated.safetensors": {"w": OTHER}}
    for files in (
        {"model.safetensors": BOTH, "config.json": {}, **other},
        {"any.safetensors": BOTH, "._any.safetensors": {}},
        {**shards, "model.safetensors.index.json": index, **other},
        shards,
    ):
        assert_loads(given(BARE, files))
    assert_refused(given(BARE, {"pytorch_model.bin": {}}), "has no .safetensors file")
    assert_refused(given(BARE, {"a.safetensors": BOTH, **other}), "several", "'a.safetensors'")


def test_a_prefix_more_or_less():
    assert_loads(given(PREFIXED, {"model.safetensors": BOTH}))
    assert_loads(given(BARE, {"model.safetensors": with_prefix("model.body.")}))
    extra = {"ema.norm.weight": OTHER}
    assert_loads(given(PREFIXED, {"model.safetensors": with_prefix("module.body.") | extra}))


def test_a_prefix_that_is_ambiguous_or_not_on_every_name():
    twice = with_prefix("encoder.") | with_prefix("decoder.")
    assert_refused(
        given(BARE, {"model.safetensors": twice}),
        "'decoder.embed.weight' or 'encoder.embed.weight'",
    )
    for model, tensors, nearest in [
        (BARE, {"embed.weight": EMBEDDING, "ema.norm.weight": OTHER}, "'ema.norm.weight'"),
        (PREFIXED, {"body.embed.weight": EMBEDDING, "norm.weight": OTHER}, "'norm.weight'"),
    ]:
        assert_refused(given(model, {"model.safetensors": tensors}), f"this one are {nearest}")


def test_tied_weights():
    files = {"model.safetensors": {"embed.weight": EMBEDDING, "bias": OTHER[0]}}
    assert_loads(given(HEADED, files | {"config.json": {"vocab_size": 6}}), EMBEDDING)
    assert_loads(given(HEADED, files, **{"head.weight": "embed.weight"}), EMBEDDING)
    untied = {"config.json": {"vocab_size": 6, "tie_word_embeddings": False}}
    for model in (given(HEADED, files), given(HEADED, files | untied)):
        assert_refused(model, "'head.weight'", "this one are 'embed.weight'")
    ambiguous = {"model.safetensors": BOTH, "config.json": {"vocab_size": 6}}
    assert_refused(given(HEADED, ambiguous), "tied to any of 'embed.weight', 'norm.weight'")


def test_a_weight_that_is_lost_is_not_taken_for_a_tied_one():
    config = {"config.json": {"vocab_size": 6}}
    first = {"m-00001-of-00002.safetensors": {"embed.weight": EMBEDDING}}
    assert_refused(given(HEADED, first | config), "has 1 of the 2 shards")
    for name in ("m-00002-of-00003.safetensors", "n-00002-of-00002.safetensors"):
        assert_refused(given(HEADED, first | {name: {"head.weight": OTHER}}), "several")
    folder = given(HEADED, first | config).weights
    assert_refused(Model.at(HEADED.path, folder / next(iter(first))), "'head.weight'", "missing")
    lone = {"model.safetensors": {"embed.weight": EMBEDDING}}
    assert_refused(given(BARE, lone | config), "'norm.weight'", "missing")


harness.main()
