"""Small JAX functions of one set of inputs. Those in ROWWISE keep the batch's rows apart."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


class Inputs(NamedTuple):
    x: np.ndarray
    #: It has ties, NaNs of both signs, infinities and both zeros.
    odd: np.ndarray
    #: These are out of range on both sides, and repeat.
    i: np.ndarray
    image: np.ndarray
    half: np.ndarray
    byte: np.ndarray
    word: np.ndarray
    flag: np.ndarray
    n: np.ndarray


def make_inputs(rows, seed):
    random = np.random.default_rng(seed)
    odd = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, 1.0, -2.5, 3e9, -3e9, 300.7]
    return Inputs(
        x=random.standard_normal((rows, 6, 8), np.float32),
        odd=random.choice(np.float32(odd), (rows, 12)),
        i=random.integers(-9, 10, (rows, 5), np.int32),
        image=random.standard_normal((rows, 9, 8, 4), np.float32),
        half=random.standard_normal((rows, 40)).astype(jnp.bfloat16),
        byte=random.integers(0, 256, (rows, 7), np.uint8),
        word=random.integers(0, 2**32, (rows, 7), np.uint32),
        flag=random.random((rows, 7)) < 0.5,
        n=np.int32(seed % 5),
    )


def weight(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32) / 2


def rows_of(v):
    return jnp.arange(v.x.shape[0])


def each_row(function, *names):
    return lambda v: jax.vmap(function)(*(getattr(v, name) for name in names))


def convolve(image, kernel, strides=(1, 1), padding="SAME", layout="NHWC", **options):
    numbers = (layout, "HWIO", layout)
    kernel = weight(*kernel) if isinstance(kernel, tuple) else kernel
    return lax.conv_general_dilated(
        image, kernel, strides, padding, dimension_numbers=numbers, **options
    )


def pool(image, start, combine, padding="VALID", **options):
    return lax.reduce_window(image, start, combine, (1, 3, 2, 1), (1, 2, 2, 1), padding, **options)


def unpool(image):
    """Rounding makes ties, of which the first takes the gradient."""
    return jax.grad(lambda x: (pool(x, -np.inf, lax.max, "SAME") ** 2).sum())(image.round())


def keep_greater(left, right):
    return jnp.maximum(left[0], right[0]), jnp.where(left[0] >= right[0], left[1], right[1])


def recur(v, **options):
    def step(state, x):
        state = jnp.tanh(state @ weight(8, 8) + x)
        return state, state.sum(-1)

    return lax.scan(step, jnp.zeros_like(v.x[:, 0]), v.x.swapaxes(0, 1), **options)


def wander(v):
    """Each step uses the index several times, and overflows."""
    index = v.n
    for _ in range(20):
        index = (index * 1_000_000_007 + 1) % 11
    return lax.dynamic_slice_in_dim(v.x, index, 2, 2)


def scatter_windows(x, i):
    numbers = lax.ScatterDimensionNumbers((1, 2), (), (0, 1))
    return lax.scatter_add(x, i[:4].reshape(2, 2) // 2, weight(2, 2, 3), numbers)


INDEXING = {
    "embedding": lambda v: jnp.asarray(weight(7, 200))[v.i],
    "take": lambda v: [jnp.take(weight(7, 3), v.i, 0, mode=m) for m in ("fill", "clip", "wrap")],
    "take along": lambda v: jnp.take_along_axis(v.x, v.i[:, :, None], 1),
    "index rows": each_row(lambda x, i: (x[i], x[:, i], x[i, i[::-1]]), "x", "i"),
    "index by arange": lambda v: (v.x[rows_of(v), v.i[:, 0]], v.x[rows_of(v)[:, None], v.i]),
    "index by a table": lambda v: v.x[:, np.arange(6), np.arange(6)[::-1]],
    "unsigned index": lambda v: (jnp.asarray(weight(200))[v.byte], v.x[:, v.n.astype("uint8")]),
    "slices": lambda v: (v.x[:, -1], v.x[:, 1:5:2, ::-1], v.x[..., None, :3], v.x[:, [4, 0]]),
    "dynamic slice": lambda v: [lax.dynamic_slice_in_dim(v.x, v.n * k, 3, 1) for k in (1, 9, -9)],
    "computed offset": wander,
    "slice of each row": each_row(lambda x, i: lax.dynamic_slice(x, i[:2], (2, 3)), "x", "i"),
    "update": lambda v: lax.dynamic_update_slice_in_dim(v.x, -v.x[:, :2], v.n * 2, 1),
    "update each row": each_row(lambda x, i: lax.dynamic_update_slice(x, -x[:2, :3], i[:2]), *"xi"),
    "set": each_row(lambda x, i: x.at[i].set(-x[:5]), "x", "i"),
    "add": each_row(lambda x, i: (x.at[i].add(x[1:]), x.at[:, i].add(1.0, mode="clip")), *"xi"),
    "max and min": each_row(lambda x, i: (x.at[i, i].max(0.1), x.at[1:4, i].min(0.0)), *"xi"),
    "multiply": each_row(lambda x, i: (x.at[i].multiply(2.0), x.at[i].subtract(1.0)), *"xi"),
    "set slices": lambda v: (v.x.at[:, 0].set(1.0), v.x.at[:, 1:5:2, :3].add(v.x[:, :2, 3:6])),
    "set by arange": lambda v: v.x.at[rows_of(v), v.i[:, 0]].set(v.x[:, 0]),
    "scatter windows": each_row(scatter_windows, "x", "i"),
    "scatter kinds": each_row(
        lambda i, w, f, h: (w.at[i].max(w[:5]), f.at[i].set(True), h.at[i].set(h[20:25])),
        *("i", "word", "flag", "half"),
    ),
    "segments": each_row(
        lambda x, i: (jax.ops.segment_sum(x[:5], i, 4), jax.ops.segment_max(x[:5], i, 4)), *"xi"
    ),
    "bincount": each_row(lambda i: jnp.bincount(i, length=6), "i"),
    "one hot": lambda v: jax.nn.one_hot(v.i, 6),
}

ORDERING = {
    "cumsum": lambda v: (v.x.cumsum(1), lax.cumsum(v.x, 2, reverse=True), v.flag.cumsum(1)),
    "cumprod": lambda v: (v.x.cumprod(2), v.i.cumprod(1), lax.cumsum(v.byte, 1)),
    "cummax": lambda v: (lax.cummax(v.odd, 1), lax.cummin(v.word, 1, True), lax.cummax(v.i, 1)),
    "cumlogsumexp": lambda v: lax.cumlogsumexp(v.x, 1),
    "associative scan": lambda v: lax.associative_scan(jnp.add, v.x, axis=1),
    "sort": lambda v: (v.odd.sort(), v.x.sort(1), v.word.sort(), v.flag.sort(), v.half.sort()),
    "argsort": lambda v: (v.odd.argsort(), v.odd.argsort(descending=True), v.i.argsort()),
    "two keys": lambda v: lax.sort((v.flag, v.byte, v.word), num_keys=2),
    "top k": lambda v: [lax.top_k(each, 4) for each in (v.odd, v.x, v.i, v.byte, v.half)],
    "argmax": lambda v: (v.odd.argmax(1), v.odd.argmin(1), v.x.argmax(1), v.flag.argmax(1)),
    "approximate": lambda v: lax.approx_max_k(v.x, 2),
    "unique": each_row(lambda i: jnp.unique(i, size=4), "i"),
    "median": lambda v: jnp.median(v.x, 2),
}

WINDOWS = {
    "convolution": lambda v: convolve(v.image, (3, 3, 4, 5)),
    "strided": lambda v: convolve(v.image, (3, 2, 4, 5), (2, 1), "VALID", rhs_dilation=(1, 2)),
    "grouped": lambda v: convolve(v.image, (3, 3, 2, 6), feature_group_count=2),
    "depthwise": lambda v: convolve(v.image, (3, 3, 1, 9), layout="NCHW", feature_group_count=9),
    "cropped": lambda v: convolve(v.image, (2, 2, 4, 3), padding=((-1, 2), (0, -2))),
    "transposed": lambda v: lax.conv_transpose(v.image, weight(3, 3, 4, 2), (2, 2), "SAME"),
    "one dimension": lambda v: lax.conv(v.x, weight(3, 6, 3), (1,), "SAME"),
    "max pool": lambda v: (pool(v.image, -np.inf, lax.max), pool(v.image, np.inf, lax.min, "SAME")),
    "sum pool": lambda v: pool(v.image, 0.0, lax.add, "SAME", window_dilation=(1, 1, 2, 1)),
    "gradient of pooling": lambda v: unpool(v.image),
    "pool with indices": lambda v: lax.reduce_window(
        (v.i, v.word[:, :5]), (-99, np.uint32(0)), keep_greater, (1, 3), (1, 2), "SAME"
    ),
    "no window fits": lambda v: (
        pool(v.image[:, :2], 0.0, lax.add),
        convolve(v.image, (10, 1, 4, 2), padding="VALID"),
    ),
    "resize": lambda v: jax.image.resize(v.image, (v.image.shape[0], 12, 16, 4), "nearest"),
    "pad": lambda v: lax.pad(v.x, 2.0, ((0, 0, 0), (1, -2, 1), (-1, 3, 0))),
    "only padding": lambda v: [lax.pad(i, 7, ((0, 0, 0), (-6, 9, 0))) for i in (v.i, v.i[:, :0])],
    "reflect": lambda v: [jnp.pad(v.x, ((0, 0), (2, 1), (0, 3)), m) for m in ("reflect", "edge")],
}

CONTROL = {
    "scan": recur,
    "scan backwards": lambda v: recur(v, reverse=True, unroll=2),
    "stacked layers": lambda v: lax.scan(lambda x, w: (x @ w, None), v.x, weight(3, 8, 8))[0],
    "fori": lambda v: lax.fori_loop(1, v.n, lambda k, x: x * 0.5 + k, v.x),
    "while": lambda v: lax.while_loop(
        lambda s: s[0] * s[0] < 30,
        lambda s: (s[0] + 2, jnp.sin(s[1]), s[2] + 1),
        (v.n, v.x, v.byte),
    ),
    "cond": lambda v: [lax.cond(v.n > k, jnp.sin, lambda x: x.cumsum(1), v.x) for k in (-1, 9)],
    "switch": lambda v: [lax.switch(v.n + k, [jnp.sin, jnp.cos, jnp.abs], v.x) for k in (-2, 0)],
}

NUMBERS = {
    "to integers": lambda v: [v.odd.astype(t) for t in ("int32", "uint8", "int8", "uint32", bool)],
    "from integers": lambda v: (v.word.astype("float32"), v.byte.astype("int32"), v.flag * 1.5),
    "unsigned": lambda v: (v.word // 7, v.word % 1000, v.word >> 3, v.byte > 99, v.byte.max(1)),
    "division": lambda v: (v.i // v.i[:, ::-1], v.i % v.i[:, ::-1], v.i**3, v.x % 0.7),
    "bits": lambda v: (v.i << v.i, v.i >> v.i, lax.population_count(v.word), lax.clz(v.word)),
    "booleans": lambda v: (v.flag.any(1), v.flag.all(1), ~v.flag ^ (v.byte < 9), v.flag.sum(1)),
    "bit cast": lambda v: (v.x.view("int32"), v.word.view("uint8"), v.half.view("uint32")),
    "precision": lambda v: (
        lax.reduce_precision(v.x, 5, 3),
        jnp.dot(v.x, weight(8, 3), precision="F32_F32_F32"),
    ),
    "long bf16 total": lambda v: jnp.tile(v.flag.astype(jnp.bfloat16), (1, 99)).cumsum(1)[:, -1],
    "nothing": lambda v: (v.x[:, :0].sum(1), v.x[:, :0].reshape(v.x.shape[0], 2, 0)),
    "rounding": lambda v: [f(v.odd) for f in (jnp.round, jnp.floor, jnp.sign, jnp.isfinite)],
    "finite f8": lambda v: jnp.isfinite(v.odd.astype(jnp.float8_e4m3fn)),
    "extremes": lambda v: (v.odd.max(1), jnp.minimum(v.odd, 1), jnp.clip(v.odd, -1, 2)),
    "functions": lambda v: [
        f(v.x) for f in (jnp.expm1, jnp.cbrt, jnp.arctan, jnp.sinh, lax.erf, jax.nn.softplus)
    ],
    "activations": lambda v: (jax.nn.gelu(v.x, False), jax.nn.silu(v.x), jax.nn.log_softmax(v.x)),
    "bf16": lambda v: (v.half * 2, v.half.sum(1), v.half @ weight(40, 32).astype(jnp.bfloat16)),
    "integer product": lambda v: jnp.einsum(
        "bi,bj->bij", v.byte, v.byte, preferred_element_type=jnp.int32
    ),
    "products": lambda v: (
        v.x @ v.x.swapaxes(1, 2),
        jnp.einsum("bij,bik->kbj", v.x, v.x),
        jnp.einsum("bij,bi->bj", v.x, v.x[:, :, 0]),
    ),
    "reshapes": lambda v: (
        v.x.reshape(-1, 8) @ weight(8, 3),
        v.x.reshape(-1, 4, 1, 12),
        jnp.stack([v.i, -v.i], 1),
        jnp.tile(v.i, (1, 2)),
        jnp.repeat(v.x, 2, 1),
    ),
    "complex": lambda v: jnp.abs(jnp.exp(1j * v.x) + v.x),
    "gradient": lambda v: jax.grad(lambda x: jnp.sum(jnp.tanh(x @ weight(8, 3))[:, 1:] ** 2))(v.x),
}

ROWWISE = INDEXING | ORDERING | WINDOWS | CONTROL | NUMBERS

MIXING = {
    "mean": lambda v: (v.x.mean(0), v.x.var(), v.x.argmax()),
    "along the batch": lambda v: (v.x.cumsum(0), lax.cumlogsumexp(v.x, 0, True), v.odd.sort(0)),
    "moved rows": lambda v: (v.x[::-1], v.x[1:], v.x[::2], jnp.concatenate([v.i, v.i])),
    "picked rows": lambda v: (v.x[v.i[:, 0]], v.x[0], v.x.at[v.i[:, 0]].add(v.x)),
    "segments of rows": lambda v: jax.ops.segment_sum(v.x, v.i[:, 0], 4),
    "padded rows": lambda v: jnp.pad(v.i, ((1, 2), (0, 0))),
    "scan of rows": lambda v: lax.scan(lambda total, x: (total + x, total), v.x[0], v.x),
    "loop of each row": each_row(
        lambda i: lax.while_loop(lambda k: k < 20, lambda k: k * 2 + 11, i[0]), "i"
    ),
    "gradient of a kernel": lambda v: jax.grad(
        lambda kernel: convolve(v.image, kernel, feature_group_count=4).var()
    )(weight(3, 3, 1, 4)),
    "random": lambda v: jax.random.normal(jax.random.key(v.n), (3, 4)),
    "rbg": lambda v: jax.random.bits(jax.random.key(v.n, impl="rbg"), (3,)),
}
