"""Models in plain JAX, each a function of its parameters and a batch."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def make_transformer(seed, layers=2, width=32, words=96, dtype=np.float32):
    random = np.random.default_rng(seed)

    def matrix(*shape):
        return (random.standard_normal(shape, np.float32) * shape[-2] ** -0.5).astype(dtype)

    def block():
        return {
            "gain": 1 + matrix(2, width) / 4,
            "qkv": matrix(width, 3 * width),
            "out": matrix(width, width),
            "up": matrix(width, 4 * width),
            "down": matrix(4 * width, width),
        }

    return {"embedding": matrix(words, width), "blocks": [block() for _ in range(layers)]}


def normalise(x, gain):
    return jax.nn.standardize(x) * gain


def rotate(x):
    half = x.shape[-1] // 2
    angles = jnp.arange(x.shape[1])[:, None, None] * 1e4 ** (-jnp.arange(half) / half)
    cos, sin = jnp.cos(angles).astype(x.dtype), jnp.sin(angles).astype(x.dtype)
    left, right = jnp.split(x, 2, -1)
    return jnp.concatenate([left * cos - right * sin, right * cos + left * sin], -1)


def run_block(x, block):
    rows, length, width = x.shape
    mixed = (normalise(x, block["gain"][0]) @ block["qkv"]).reshape(rows, length, 4, -1)
    query, key, value = jnp.split(mixed, 3, -1)
    scores = jnp.einsum("bqhd,bkhd->bhqk", rotate(query), rotate(key)) * (width // 4) ** -0.5
    scores = jnp.where(jnp.tril(jnp.ones((length, length), bool)), scores, -1e9)
    seen = jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), value)
    x = x + seen.reshape(x.shape) @ block["out"]
    return x + jax.nn.gelu(normalise(x, block["gain"][1]) @ block["up"]) @ block["down"]


def transformer(params, ids):
    x = jnp.take(params["embedding"], ids, axis=0)
    for block in params["blocks"]:
        x = run_block(x, block)
    return normalise(x, 1) @ params["embedding"].T


def scanned_transformer(params, ids):
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *params["blocks"])
    x = jnp.asarray(params["embedding"])[ids]
    x, _ = lax.scan(lambda x, block: (run_block(x, block), None), x, stacked)
    return normalise(x, 1) @ params["embedding"].T
