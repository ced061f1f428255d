# REQUIRES: ptxas
# RUN: %python %s
"""NVIDIA's assembler accepts the PTX, for its own architecture and for later ones."""

from pathlib import Path

import gpu
import harness

SOURCES = [harness.TINY_TRANSFORMER / "model.mlir", *Path(__file__).parent.glob("Inputs/*.mlir")]


def test_models():
    for source in SOURCES:
        for compiled, assembled in (("sm_80", "sm_80"), ("sm_80", "sm_90"), ("sm_90", "sm_90")):
            model = harness.Model(source, None, 2, flags=[*gpu.CUDA, "--cuda-arch", compiled])
            ptx = model.path / "kernels.ptx"
            harness.assert_mentions(ptx.read_text(), f".target {compiled}", ".entry")
            harness.invoke("ptxas", f"-arch={assembled}", ptx, "-o", ptx.with_suffix(".cubin"))


harness.main()
