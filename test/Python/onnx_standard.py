# RUN: %torch %s
"""A sample of ONNX's own node tests. benchmarks/onnx_nodes.py runs them all."""

import random
import re
import runpy

import harness
from harness import ROOT

RUNNER = runpy.run_path(str(ROOT / "benchmarks/onnx_nodes.py"))
CASES = {case.name.removeprefix("test_"): case for case in RUNNER["list_cases"]()}
#: The tests of types and operators that Baton lacks.
LACKING = (
    r"FNUZ|E8M0|e8m0|E2M1|e2m1|INT[24]|int[24]|string|strnorm|seq|opt|ai_onnx_ml|unique|compress"
)
LACKING += r"|nonmax|nonzero|image_|tfidf|regex|bernoulli|training_drop|adam|adagrad|momentum|det_"
LACKING += r"|deform|roialign|melweight|dequantizepacked|float4|scan_sum"
#: Baton would not give the answers that these expect.
DISPUTED = [
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    "dft_inverse",
    "dft_inverse_opset19",
]
#: The plain way to compute these is outside their tolerance.
DELICATE = [
    "attention_4d_causal_fp16",
    "constant_pad_negative_pads",
    "geglu_tanh",
    "logsoftmax_small_log_probability_float16_axis_0_expanded",
    "resize_downsample_scales_cubic_align_corners",
    "sce_small_loss_float32_sum",
]


def expect(names, *verdicts):
    results = {name: RUNNER["run_case"](CASES[name]) for name in names}
    others = {name: result for name, result in results.items() if result[0] not in verdicts}
    assert results and not others, others


def test_a_sample_passes():
    names = [name for name in CASES if not re.search(LACKING, name) and name not in DISPUTED]
    expect([*random.Random(0).sample(names, 80), *DELICATE], "passed")


def test_what_would_be_wrong_is_refused():
    expect(DISPUTED, "refused")


def test_what_baton_lacks_is_never_wrong():
    names = [name for name in CASES if re.search(LACKING, name)]
    expect(random.Random(0).sample(names, 60), "passed", "refused")


harness.main()
