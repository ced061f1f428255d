"""Writes small ONNX models, and compares Baton with ONNX Runtime on them."""

import numpy as np
import onnx
import onnxruntime

import baton
from harness import assert_close, assert_mentions, new_directory

onnxruntime.set_default_logger_severity(3)


def write(text, opset=18, *, external=False, **weights):
    """`text` is a graph, and any functions, in ONNX's own syntax."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "own" : 1]>'
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, n) for n, a in weights.items())
    path = new_directory() / "model.onnx"
    onnx.save(model, path, save_as_external_data=external, location="data.bin", size_threshold=64)
    return path


def run_peer(path, *inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    names = [each.name for each in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def check(path, *calls, compiles=1, **options):
    """Each call is a list of inputs."""
    program = baton.load(path, **options)
    for inputs in calls:
        assert_close(program(*inputs), run_peer(path, *inputs))
    assert program.report["compiles"] == compiles, program.report["compiles"]
    return program


def refuse(action, *fragments):
    with np.testing.assert_raises(baton.Error) as caught:
        action()
    assert_mentions(str(caught.exception), *fragments)


def write_layers(**options):
    """Two layers on a flattened batch, with the shape arithmetic that exporters write."""
    random = np.random.default_rng(0)
    weights = {"w": (64, 128), "bias": (128,), "v": (64, 128)}
    return write(
        """layers (float[batch, length, 64] x, float[batch, length] mask) => (float[?, ?, ?] y)
        <int64[2] flat = {-1, 64}, int64[1] rest = {-1}, int64[1] last = {2}> {
          rows = Reshape(x, flat)
          sums = Gemm(rows, w, bias)
          hidden = Relu(sums)
          back = Gemm<transB = 1>(hidden, v)
          front = Shape<end = 2>(x)
          shape = Concat<axis = 0>(front, rest)
          whole = Reshape(back, shape)
          column = Unsqueeze(mask, last)
          y = Mul(whole, column)
        }""",
        **{name: random.normal(size=shape).astype(np.float32) for name, shape in weights.items()},
        **options,
    )
