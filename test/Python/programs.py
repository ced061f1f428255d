# RUN: %torch %s
"""baton.load, baton.export and .save, beside the tools."""

import json
import os
import pty
import runpy
import signal
import subprocess
import sys
import threading

import numpy as np
import torch

import baton
import harness
from harness import ROOT, TINY_TRANSFORMER, assert_close, invoke, new_directory, save_source
from torch_models import Function, mlp, refuse

SOURCE, WEIGHTS = TINY_TRANSFORMER / "model.mlir", TINY_TRANSFORMER / "weights.safetensors"
IDS, LOGITS = (np.load(TINY_TRANSFORMER / f"{name}0.npy") for name in ("input", "expected"))
REPEATS = """func.func @main(%x: tensor<64xf32>, %n: tensor<i64>) -> tensor<64xf32> {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %count = tensor.extract %n[] : tensor<i64>
  %y = scf.for %i = %c0 to %count step %c1 iter_args(%h = %x) -> tensor<64xf32> : i64 {
    %next = math.cos %h : tensor<64xf32>
    scf.yield %next : tensor<64xf32>
  }
  return %y : tensor<64xf32>
}"""


def test_outputs_are_of_the_inputs_kind_and_outlive_the_program():
    program = baton.load(SOURCE, weights=WEIGHTS, stages=2, microbatches=3)
    (first,) = program(np.asfortranarray(IDS))
    (second,) = program(torch.from_numpy(IDS).flip(0))
    assert isinstance(first, np.ndarray) and isinstance(second, torch.Tensor)
    del program
    assert_close([first, second.flip(0).numpy()], [LOGITS, LOGITS])


def test_the_report_has_the_tools_keys():
    program, folder = baton.load(SOURCE, weights=WEIGHTS, stages=2), new_directory()
    program(IDS)
    program.save(folder / "m.baton")
    theirs = harness.Model.at(folder / "m.baton", WEIGHTS).report([IDS])[1]
    assert set(program.report) == {*theirs, "compiles"}
    for key in ("ranks", "microbatches", "device", "transport", "threads", "variant"):
        assert program.report[key] == theirs[key], key
    json.dumps(program.report)


def test_bad_programs_and_inputs():
    program = baton.load(SOURCE, weights=WEIGHTS)
    refuse(program, "takes 1 inputs", "given 0")
    refuse(lambda: program(IDS.tolist()), "input 0 is a list")
    refuse(lambda: program(IDS.astype(np.float32)), "input 0", "i64")
    refuse(lambda: program(IDS[0]), "input 0", "6x16")
    refuse(lambda: program(IDS + 1000), "model.mlir:")
    assert_close(program(IDS), [LOGITS])
    refuse(lambda: baton.load(SOURCE), "weights", "missing")
    refuse(lambda: baton.load(SOURCE, weights="absent.safetensors"), "absent.safetensors")
    refuse(lambda: baton.load("absent.mlir"), "absent.mlir")
    refuse(lambda: baton.load(new_directory()), "manifest.json")


def test_export_and_save():
    model, x, folder = mlp(), torch.randn(5, 8), new_directory()
    expected = [model(x).detach().numpy()]
    baton.export(model, (x[:3],), {}, folder)
    exported = harness.Model(folder / "model.mlir", 2, 2, weights=folder / "weights.safetensors")
    assert_close(exported.run([x.numpy()]), expected)
    program = baton.load(folder / "model.mlir", weights=model.state_dict(), specialize=[5])
    assert_close(program(x.numpy()), expected)
    assert program.report["variant"] == 5
    fast = baton.compile(model, stages=2)
    fast(x)
    for _ in range(2):
        fast.save(folder / "m.baton")
    assert_close(baton.load(folder / "m.baton")(x.numpy()), expected)
    assert_close(harness.Model.at(folder / "m.baton").run([x.numpy()]), expected)
    refuse(lambda: baton.load(folder / "m.baton", stages=3), "already compiled")


def test_an_export_refuses_sizes_that_it_does_not_hold_for():
    folder = new_directory()
    baton.export(Function(lambda x: x if len(x) < 4 else -x), (torch.ones(3),), {}, folder)
    refuse(lambda: baton.load(folder / "model.mlir")(np.ones(5, "f")), "input 0")
    baton.export(Function(lambda x: x if x.shape[0] < 4 else -x), (torch.ones(3),), {}, folder)
    refuse(lambda: baton.load(folder / "model.mlir")(np.ones(5, "f")), "exported for other sizes")


def test_the_export_script():
    folder = new_directory()
    (folder / "mine.py").write_text(
        "import torch\n"
        "def mlp(): return torch.nn.Sequential(torch.nn.Linear(8, 8)), (torch.randn(4, 8),)"
    )
    sys.argv[1:] = [f"{folder}/mine.py:mlp", str(folder), "--dynamic-batch", "--capture=0"]
    runpy.run_path(str(ROOT / "examples/gpt2/export.py"), run_name="__main__")
    x = np.load(folder / "input0.npy")[:3]
    model = harness.Model(folder / "model.mlir", weights=folder / "weights.safetensors")
    outputs, captures = model.capture([x])
    assert_close([*outputs, captures["0"]], [np.load(folder / "expected0.npy")[:3], x])


def test_other_threads_run_and_ctrl_c_ends_a_call():
    program, x = baton.load(save_source(REPEATS)), np.zeros(64, np.float32)
    # lit starts its tests with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        program(x, np.int64(1 << 60))
    except KeyboardInterrupt:
        assert_close(program(x, np.int64(1)), [np.ones(64, np.float32)])
    else:
        raise AssertionError("the call was not interrupted")


def test_the_gpu_path_on_its_doubles():
    doubles = os.environ["BATON_TEST_DOUBLES"]
    if not os.path.exists(f"{doubles}/libnccl.so"):
        return print("skipped: there are no CUDA doubles")
    script = f"""
import baton, numpy as np
program = baton.load({str(SOURCE)!r}, weights={str(WEIGHTS)!r}, stages=2, device="cuda")
(logits,) = program(np.load({str(TINY_TRANSFORMER / "input0.npy")!r}))
assert np.abs(logits - np.load({str(TINY_TRANSFORMER / "expected0.npy")!r})).max() < 1e-4
assert program.report["device"] == "cuda" and "rank 1" in program.timeline()
import sys; assert "torch" not in sys.modules
"""
    invoke(
        sys.executable,
        "-c",
        script,
        env=os.environ | {"LD_LIBRARY_PATH": doubles},
    )


def test_progress_shows_only_on_a_terminal():
    script = "import time, baton._progress as p\nwith p.progress('compiling'): time.sleep(1.3)"
    assert not invoke(sys.executable, "-c", script).stderr
    ours, theirs = pty.openpty()
    subprocess.run([sys.executable, "-c", script], stderr=theirs, check=True)
    assert b"baton: compiling (1 s)" in os.read(ours, 999)


harness.main()
