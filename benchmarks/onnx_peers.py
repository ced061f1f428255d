"""ONNX Runtime and OpenVINO on two threads, as contenders that read PyTorch's ONNX export."""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch

from harness import BF16_TOLERANCE, Contender, check, timed
from models import Example

# Neither may report home. OpenVINO does without its telemetry package if that is absent.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import onnxruntime  # noqa: E402
import openvino  # noqa: E402

onnxruntime.disable_telemetry_events()


def export_onnx(example: Example, directory: Path, opset: int) -> Path:
    """From opset 23 on, attention is one op."""
    path = directory / f"opset{opset}.onnx"
    torch.onnx.export(*example, path, opset_version=opset, verbose=False)
    return path


def onnx_runtime(path: Path) -> Contender:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    # Its threads spin during a run, but not on into the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    feed = {session.get_inputs()[0].name: np.load(path.with_name("input0.npy"))}
    (output,) = session.run(None, feed)
    check(output, path.parent, "ONNX Runtime")
    binding = session.io_binding()
    binding.bind_cpu_input(*next(iter(feed.items())))
    room = onnxruntime.OrtValue.ortvalue_from_numpy(output)
    binding.bind_ortvalue_output(session.get_outputs()[0].name, room)
    return timed(lambda: session.run_with_iobinding(binding))


def has_openvino_bf16() -> bool:
    return "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def open_vino(path: Path, precision: str) -> Contender:
    settings: dict[str, Any] = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": 2}
    settings |= {"INFERENCE_PRECISION_HINT": precision, "ENABLE_HYPER_THREADING": True}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    batch = np.load(path.with_name("input0.npy"))

    def run() -> Any:
        return request.infer([batch], share_inputs=True, share_outputs=True)[0]

    check(run(), path.parent, "OpenVINO", *[BF16_TOLERANCE] * (precision == "bf16"))
    return timed(run)
