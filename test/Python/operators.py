# RUN: %torch %s
"""Each operator agrees with PyTorch on PyTorch's own sample inputs.

It takes a seeded few of each operator's samples, or with BATON_TEST_EVERY_SAMPLE all of them.
"""

import os
import random
import re
import sys
import warnings
from pathlib import Path

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import baton
from baton._torch import importer
from torch_models import Function, assert_agrees, list_tensors

FLOATS = """
abs acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf erfc exp exp2 expm1 floor fmax
hypot isinf isnan log log10 log1p log2 reciprocal round rsqrt sigmoid signbit sin sinh sqrt tan tanh
trunc nan_to_num lerp logaddexp xlogy div.no_rounding_mode addmm bmm matmul mm mv dot baddbmm einsum
addmv outer as_strided diagonal expand flip permute repeat roll select select_scatter slice
slice_scatter split_with_sizes squeeze squeeze.multiple unsqueeze view unfold tril triu stack
constant_pad_nd clone fill full_like zeros_like scalar_tensor linspace eye mean var std var_mean
logsumexp softmax log_softmax linalg.vector_norm cumprod cummax cummin histc cdist bucketize
searchsorted index_select index_add index_copy index_fill take_along_dim masked_fill masked_scatter
scatter_reduce.amax scatter_reduce.amin scatter_reduce.mean scatter_reduce.prod scatter_reduce.sum
native_layer_norm grid_sampler_2d complex polar view_as_complex fft.rfft fft.irfft fft.fft2
as_strided_scatter diagonal_scatter argsort max.reduction_no_dim min.reduction_no_dim
""" + " ".join(
    f"nn.functional.{name}"
    for name in """
adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool2d adaptive_max_pool3d
avg_pool1d avg_pool2d avg_pool3d max_pool1d max_pool2d max_pool3d batch_norm group_norm
instance_norm rms_norm conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d elu
gelu glu hardsigmoid hardswish hardtanh leaky_relu mish prelu relu silu softplus embedding
embedding_bag linear normalize cross_entropy interpolate.nearest interpolate.bilinear
interpolate.bicubic interpolate.linear pad.circular pad.reflect pad.replicate pixel_shuffle unfold
pdist scaled_dot_product_attention
""".split()
)
NUMBERS = """
add sub mul div.floor_rounding div.trunc_rounding fmod remainder pow neg sign clamp maximum minimum
eq ne ge gt le lt where sum prod amax amin argmax argmin max.reduction_with_dim
min.reduction_with_dim cumsum sort topk arange full cat gather scatter scatter_add index_put
__getitem__
"""
BITS = """
bitwise_and bitwise_or bitwise_xor bitwise_not logical_and logical_or logical_xor logical_not
any all
"""
NARROW = """
add mul sum mean cumsum softmax sort topk scatter_add matmul native_layer_norm nn.functional.linear
nn.functional.gelu nn.functional.conv2d nn.functional.scaled_dot_product_attention
"""
CASES = [
    (name, dtype)
    for names, dtypes in [
        (FLOATS, [torch.float32]),
        (NUMBERS, [torch.float32, torch.int64]),
        (BITS, [torch.bool]),
        ("bitwise_left_shift bitwise_right_shift bitwise_and lt amax sum", [torch.uint8]),
        (NARROW, [torch.bfloat16]),
        ("mul abs view_as_real matmul", [torch.complex64]),
    ]
    for name in names.split()
    for dtype in dtypes
]
# Those of core ATen that Baton refuses: they serve training, draw random numbers, or give a shape
# that depends on data.
REFUSED = r".*_backward|rand|randn|randperm|native_dropout|nonzero|_native_batch_norm_legit"
INFOS = {".".join(filter(None, [info.name, info.variant_test_name])): info for info in op_db}
SAMPLES = sys.maxsize if os.environ.get("BATON_TEST_EVERY_SAMPLE") else 3
GROUP = 40


def is_inference(name, sample):
    given = sample.kwargs
    if name.endswith("batch_norm"):
        return not given.get("training")
    if name.endswith("instance_norm"):
        return given.get("running_mean") is None
    leaves = pytree.tree_leaves(sample.args)
    has_mask = any(isinstance(x, torch.Tensor) and x.dtype == torch.bool for x in leaves)
    return not (
        given.get("dropout_p")
        or given.get("max_norm")
        or (has_mask and name in ("__getitem__", "index_put"))
    )


class Sample:
    def __init__(self, name, dtype, sample):
        self.name, self.dtype, self.op = name, dtype, INFOS[name].op
        self.leaves, self.spec = pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))
        self.tensors = list_tensors(self.leaves)
        self.summary = sample.summary()

    def __call__(self, tensors):
        leaves = [next(tensors) if isinstance(x, torch.Tensor) else x for x in self.leaves]
        args, kwargs = pytree.tree_unflatten(leaves, self.spec)
        result = self.op(*args, **kwargs)
        # Neither the order of ties is specified, nor any order without `sorted`.
        if self.name == "topk":
            return result.values.sort(*args[2:3]).values
        return list_tensors(result)


def list_samples(name, dtype):
    torch.manual_seed(0)
    samples = [s for s in INFOS[name].sample_inputs("cpu", dtype) if is_inference(name, s)]
    assert samples, f"there is no sample of {name}"
    chosen = random.Random(name).sample(samples, min(len(samples), SAMPLES, 200))
    return [Sample(name, dtype, sample) for sample in chosen]


def find_failures(samples):
    """Many samples share one program, and only one that fails is taken apart."""

    def call_all(*tensors):
        each = iter(tensors)
        return [sample(each) for sample in samples]

    inputs = [tensor.clone() for sample in samples for tensor in sample.tensors]
    try:
        actual = baton.compile(Function(call_all), dynamic=False, no_cache=True)(*inputs)
    except baton.Error as error:
        if len(samples) == 1:
            return [(samples[0], error)]
        half = len(samples) // 2
        return find_failures(samples[:half]) + find_failures(samples[half:])
    failures = []
    for sample, got, wanted in zip(samples, actual, call_all(*inputs), strict=True):
        try:
            assert_agrees(got, wanted, 2e-2 if sample.dtype == torch.bfloat16 else 1e-4)
        except AssertionError as error:
            failures.append((sample, error))
    return failures


def check_that_core_aten_is_covered():
    listing = Path(torch.__path__[0], "../torchgen/packaged/ATen/native/native_functions.yaml")
    entries = listing.read_text().split("- func: ")[1:]
    core = [re.match(r"[\w.]+", e)[0] for e in entries if re.search(r"tags:.*\bcore\b", e)]
    assert len(core) > 150
    table = torch.export.default_decompositions()
    missing = []
    for name in core:
        base, _, overload = name.partition(".")
        op = getattr(getattr(torch.ops.aten, base), overload or "default")
        is_reduced = op in table or op in torch._decomp.decomposition_table
        # The trace itself answers for sizes, and leaves no change in place.
        is_traced = base.startswith("sym_") or op._schema.is_mutable
        if not (
            str(op) in importer.LOWERINGS or is_reduced or is_traced or re.fullmatch(REFUSED, base)
        ):
            missing.append(name)
    assert not missing, missing


def main():
    warnings.simplefilter("ignore")
    check_that_core_aten_is_covered()
    cases = [case for case in CASES if case[0] in sys.argv[1:]] or CASES
    samples = [sample for case in cases for sample in list_samples(*case)]
    failed = 0
    for first in range(0, len(samples), GROUP):
        for sample, error in find_failures(samples[first : first + GROUP]):
            failed += 1
            cause = " ".join(str(error).split())[:500]
            print(f"{sample.name}, {sample.dtype}, {sample.summary}:\n  {cause}", flush=True)
    print(f"{failed} of {len(samples)} samples of {len(cases)} cases failed")
    sys.exit(failed > 0)


main()
