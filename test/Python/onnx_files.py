# RUN: %torch %s
"""An ONNX file as a program: its weights, its inputs, its artefact and its faults."""

import os
import sys

import ml_dtypes
import numpy as np
import onnx
import torch
from onnx_graphs import check, refuse, run_peer, write, write_layers

import baton
import harness
from harness import assert_close, invoke, new_directory, normal

CALLS = [[normal(*sizes, 64), normal(*sizes)] for sizes in [(4, 3), (7, 5), (1, 1)]]


def test_external_data_and_a_saved_artefact():
    path, saved = write_layers(external=True), new_directory() / "m.baton"
    assert path.stat().st_size < 2000
    program = check(path, *CALLS, stages=2, microbatches=2)
    expected = run_peer(path, *CALLS[1])
    program.save(saved)
    path.with_name("data.bin").unlink()
    assert_close(baton.load(saved)(*CALLS[1]), expected)
    assert_close(harness.Model.at(saved).run(CALLS[1]), expected)


def test_inputs_by_name():
    path, (x, mask) = write_layers(), CALLS[0]
    program, expected = baton.load(path), run_peer(path, x, mask)
    assert (program.input_names, program.output_names) == (["x", "mask"], ["y"])
    assert_close(program(mask=mask, x=x), expected)
    assert_close([program(torch.from_numpy(x), mask=mask)[0].numpy()], expected)
    refuse(lambda: program(x), "takes 2 inputs (x, mask)", "1 by position")
    refuse(lambda: program(x, mask, x=x), "takes 2 inputs")
    refuse(lambda: program(x, masks=mask), "masks")
    refuse(lambda: program(x, mask.tolist()), "'mask' is a list")
    refuse(lambda: program(x, mask.astype(np.float64)), "input 'mask'", "f32")
    refuse(lambda: program(x[0], mask), "'x' has the shape [3, 64]", "['batch', 'length', 64]")
    refuse(lambda: program(x, mask[:3]), "(Mul) cannot broadcast", "batch = 4", "batch' = 3")
    refuse(lambda: baton.load(path, weights={}), "leave out weights=")


def test_weights_can_be_split_and_quantised():
    path = write_layers()
    split = check(path, CALLS[0], width=2, shard={"w": 1}).report["weights"]
    assert {each["name"]: each["dim"] for each in split}["w"] == 1
    (narrow,), (exact,) = baton.load(path, quantize="int8")(*CALLS[0]), run_peer(path, *CALLS[0])
    assert 1e-4 < np.abs(narrow - exact).max() / np.abs(exact).max() < 3e-2


def test_weights_of_types_that_numpy_lacks():
    halves = normal(16, 8).astype(ml_dtypes.bfloat16)
    nibbles = harness.integers(-8, 8, 16, 8).astype(ml_dtypes.int4)
    text = """g (float[n, 16] x) => (float[n, 8] y) <float step = {0.5}> {
      p = Cast<to = 1>(halves)
      q = DequantizeLinear(nibbles, step)
      w = Add(p, q)
      y = MatMul(x, w)
    }"""
    x, w = normal(3, 16), halves.astype(np.float32) + nibbles.astype(np.float32) / 2
    for external in (False, True):
        path = write(text, 21, external=external, halves=halves, nibbles=nibbles)
        assert_close(baton.load(path)(x), [x @ w])


def test_bad_files():
    path = write_layers()
    refuse(lambda: baton.load(path.with_name("other.onnx")), "other.onnx", "check the path")
    for data in (path.read_bytes()[:5000], b"", b"version 1 of a pointer to a large file\n"):
        path.write_bytes(data)
        refuse(lambda: baton.load(path), path, "damaged", "export it again")
    path = write("g (float[2] x) => (float[2] y) { y = Add(x, z) }")
    refuse(lambda: baton.load(path), path, "damaged", "'z'")
    path = write("g (float[2] x) => (float[2] y) { y = Neg(x) y = Relu(x) }")
    refuse(lambda: baton.load(path), "damaged", "2 tensors are named 'y'")
    path = write("g (float[2] x) => (float[2] result) { result = Neg(x) }")
    path.write_bytes(path.read_bytes().replace(b"result", b"resul\xff"))
    refuse(lambda: baton.load(path), "damaged", "no text")


def test_nodes_that_the_standard_rules_out():
    def load(nodes):
        constants = "int64 zero = {0}, int64 nine = {9}, int64[2] twice = {0, 0}"
        constants += ", int64[2] odd = {-2, 5}, float[2] back = {1, -1}"
        text = f"g (float[2, 3] x) => (float[?] y) <{constants}> {{ {nodes} }}"
        return lambda: baton.load(write(text))

    for nodes, cause in {
        "y = MatMul(x)": "lacks its input B",
        "y = Neg(x, x)": "more inputs than 1",
        "y = Concat(x, x)": "lacks the attribute axis",
        "y = Concat<axis = 0>(back, odd)": "both float32 and int64",
        "y = Flatten<axis = 3>(x)": "axis 3 of 2",
        "y = Unsqueeze(x, twice)": "an axis twice",
        "y = Reshape(x, odd)": "below -1",
        "y, z = Split<axis = 1>(x, odd)": "negative size",
        "y = Slice(x, twice, odd, twice, twice)": "step of 0",
        "y = Range(zero, nine, zero)": "by 0",
        'y = Resize(x, "", back)': "scale of -1",
        "e = Slice(x, twice, twice) y = ArgMax(e)": "no elements",
        "s = SplitToSequence(x) t = SequenceInsert(s, x, nine) y = SequenceAt(t, zero)": "place 9",
    }.items():
        refuse(load(nodes), cause)
    model = onnx.load(path := write("g (float[2] x) => (float[2] y) { y = Softmax(x) }"))
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("axis", 0.5))
    onnx.save(model, path)
    refuse(lambda: baton.load(path), "(Softmax)", "axis", "type INT")


def test_bad_external_data():
    path = write_layers(external=True)
    data, outside = path.with_name("data.bin"), new_directory() / "data.bin"
    outside.write_bytes(data.read_bytes())
    data.write_bytes(data.read_bytes()[:-1])
    refuse(lambda: baton.load(path), path, "'v'", "'data.bin'", "too short")
    data.unlink()
    refuse(lambda: baton.load(path), path, "'w'", "'data.bin'", "missing", "beside the model")
    data.symlink_to(outside)
    refuse(lambda: baton.load(path), path, "'w'", "outside the model's folder")
    model = onnx.load(path, load_external_data=False)
    for location in (str(outside), f"../{outside.parent.name}/data.bin"):
        for tensor in model.graph.initializer:
            for entry in tensor.external_data:
                entry.value = location if entry.key == "location" else entry.value
        path.write_bytes(model.SerializeToString())
        refuse(lambda: baton.load(path), path, location, "outside the model's folder")


def test_a_download_cache_links_the_model_and_its_data():
    path, links = write_layers(external=True), new_directory()
    for name in ("model.onnx", "data.bin"):
        (links / name).symlink_to(path.with_name(name))
    assert_close(baton.load(links / "model.onnx")(*CALLS[0]), run_peer(path, *CALLS[0]))


def test_what_baton_lacks_is_named():
    def load(nodes, opset=18):
        return lambda: baton.load(write(f"g (float[n, 4] x) => (float[?] y) {{ {nodes} }}", opset))

    both = load("[first] u = Unique(x) [second] y = own.Blend(u)")
    refuse(both, "model.onnx", "node 'first' (Unique)", "node 'second' (own.Blend)", "export")
    refuse(load("y = Relu<leak = 0.5>(x)"), "the attribute leak", "(Relu)")
    refuse(load("y = NonZero(x)"), "(NonZero)", "depends on data", "mask")
    refuse(load("s = ArgMax(x) y = ConstantOfShape(s)"), "(ConstantOfShape)", "depends on data")
    refuse(load("y = Relu(x)", 99), "opset 99", "too new")
    mixing = write("g (float[n, 4] x) => (float[n, 4] y) { [norm] y = Softmax<axis = 0>(x) }")
    # From there the compiler could open the file, and quote it.
    whole = r"\Amodel.onnx:1:0: .*mixes rows.*node 'norm' \(Softmax\).*\n.*, or name .* batch=\Z"
    os.chdir(mixing.parent)
    with np.testing.assert_raises_regex(baton.Error, whole):
        baton.load(mixing, microbatches=2)
    refuse(lambda: baton.load(mixing, microbatches=2, batch=(3, 0)), "model.onnx:0:0", "input 3")


def test_the_extra_is_all_that_it_needs():
    script = "import sys, baton; sys.modules[sys.argv[1]] = None; baton.load(sys.argv[2])"
    path = write_layers()
    invoke(sys.executable, "-c", script, "torch", path)
    message = invoke(sys.executable, "-c", script, "onnx", path, status=1).stderr
    harness.assert_mentions(message, f"baton.Error: {path}", "pip install 'baton[onnx]'")


harness.main()
