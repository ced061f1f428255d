# REQUIRES: ptxas
# RUN: %python %s
"""NVIDIA's assembler accepts the PTX without spills, for its own architecture and later ones."""

from pathlib import Path
from unittest import TestCase

import gpu
import harness

SOURCES = [harness.TINY_TRANSFORMER / "model.mlir", *Path(__file__).parent.glob("Inputs/*.mlir")]


def test_models():
    for source in SOURCES:
        for arch in ("sm_80", "sm_90"):
            model = harness.Model(source, None, 2, flags=[*gpu.CUDA, "--cuda-arch", arch])
            ptx = model.path / "kernels.ptx"
            harness.assert_mentions(ptx.read_text(), f".target {arch}")
            gpu.check_ptxas(ptx)


def test_spills_are_noticed():
    """The kernel must hold 64 values at once, in 32 registers."""
    loads = [f"ld.volatile.global.b32 %r{i}, [%rd+{4 * i}];" for i in range(64)]
    stores = [f"st.volatile.global.b32 [%rd+{4 * i}], %r{63 - i};" for i in range(64)]
    ptx = harness.new_directory() / "crowded.ptx"
    ptx.write_text(f""".version 7.0
.target sm_80
.address_size 64
.visible .entry crowded(.param .u64 data) .maxnreg 32 {{
  .reg .b32 %r<64>;
  .reg .b64 %rd;
  ld.param.b64 %rd, [data];
  {" ".join(loads + stores)}
}}""")
    with TestCase().assertRaisesRegex(AssertionError, "registers spill on sm_80: crowded stores"):
        gpu.check_ptxas(ptx)


harness.main()
