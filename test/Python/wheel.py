# REQUIRES: wheel
# RUN: %torch %s
"""The wheel works by itself: in a new environment, without LLVM, a C compiler or the checkout."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np

import harness
from harness import ROOT, TINY_TRANSFORMER, assert_close, invoke, new_directory, read_outputs

BUILD = Path(os.environ["BATON_TEST_BUILD"])
(WHEEL,) = BUILD.glob("dist/*.whl")
PLACE = new_directory()
MODEL = """
import sys, torch
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.GELU(), torch.nn.Linear(8, 8)).eval()
x = torch.randn(4, 8)
fast = torch.compile(model, backend="baton", options={"stages": 2})
torch.testing.assert_close(fast(x), model(x))
import baton
assert baton.__file__.startswith(sys.prefix)
fast = baton.compile(model, stages=2, microbatches=2)
torch.testing.assert_close(fast(x), model(x))
print(fast.report["transport"], fast.report["cache"]["misses"])
"""

invoke(sys.executable, "-m", "venv", "--without-pip", PLACE / "venv")
invoke(
    sys.executable,
    "-m",
    "pip",
    "--python",
    PLACE / "venv/bin/python",
    "install",
    "--no-deps",
    WHEEL,
    env=os.environ | {"PYTHONPATH": ""},
)
(SITE,) = PLACE.glob("venv/lib/*/site-packages")
(SITE / "others.pth").write_text(sysconfig.get_path("purelib"))


def run_hidden(*command):
    llvm = Path(invoke("llvm-config", "--prefix").stdout.strip())
    folders = [ROOT / "python", *(BUILD / name for name in ("bin", "lib", "python", "wheel"))]
    folders += [llvm, "/usr/lib/gcc"]
    script = "".join(
        f"mount -t tmpfs none {shlex.quote(str(f))}; " for f in folders if os.path.isdir(f)
    )
    hide = [shutil.which("unshare"), "--map-root-user", "--mount", "/bin/sh", "-ec"]
    if subprocess.call([*hide, "true"]):
        print("skipped the hiding of folders: there is no way to make a mount namespace")
        hide, script = ["/bin/sh", "-ec"], ""
    script += f"PATH={PLACE}/venv/bin exec {shlex.join(map(str, command))}"
    environment = {"HOME": str(PLACE), "GLOO_SOCKET_IFNAME": "lo", "PATH": os.defpath}
    return invoke(*hide, script, cwd=PLACE, env=environment).stdout


def test_it_is_small_and_needs_only_the_systems_own_libraries():
    assert WHEEL.stat().st_size < 100e6
    for file in [*SITE.glob("baton/bin/*"), *SITE.glob("baton/_native*.so")]:
        # The temporary folder's name is random, and may spell any of these.
        needed = invoke("ldd", file).stdout.replace(str(PLACE), "")
        assert not re.search("LLVM|MLIR|mpi|cuda|not found", needed), file
    assert (SITE / "baton/py.typed").exists() and (SITE / "baton/lib/libbaton-mpi.so").exists()


def test_the_command():
    run_hidden("baton", "compile", TINY_TRANSFORMER / "model.mlir", "-o", "m.baton", "--stages=2")
    files = [f"--input={TINY_TRANSFORMER}/input0.npy", f"--weights={TINY_TRANSFORMER}"]
    run_hidden("baton", "run", "m.baton", *files, "--output=out")
    assert_close(read_outputs(PLACE / "out"), [np.load(TINY_TRANSFORMER / "expected0.npy")])
    assert "baton.send" in run_hidden(
        "baton", "opt", "--baton-partition=stages=2", TINY_TRANSFORMER / "model.mlir"
    )


def test_a_model_compiles_once_however_it_is_run():
    (PLACE / "model.py").write_text(MODEL)
    assert run_hidden("python", "model.py").startswith("threads")
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    output = run_hidden("python", *torchrun, "--nproc-per-node=2", "model.py")
    assert output.count("gloo") == 2 and not re.search("[1-9]", output), output


harness.main()
