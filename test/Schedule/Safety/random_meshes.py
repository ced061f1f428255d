# RUN: %python %s
"""Random programs give NumPy's answer on random meshes, micro-batches and chains.

Usage: random_meshes.py [SEEDS]
"""

import contextlib
import os
import random
import sys
from functools import partial
from pathlib import Path

import numpy as np

import gpu
import harness

SHAPE = (6, 6)


def make_step(rng, name, x, y, width):
    """Gives the ops that make `name`, and its value on each rank, which is the first axis."""
    (a, left), (b, right) = x, y
    wait = f"{rng.choice(['', 'baton.yield()'])}\n{name} = baton.wait {name}t : !baton.ticket<!t>"
    part = f"tensor<Bx{SHAPE[0] // width}x{SHAPE[1]}xf32>"
    turned = f"tensor<Bx{SHAPE[0] // width}x{SHAPE[1] * width}xf32>"
    total, largest = (np.broadcast_to(f(left, 0), left.shape) for f in (np.sum, np.max))
    pieces = np.stack(np.split(left, width, 2)).transpose(0, 2, 3, 1, 4).reshape(left.shape)
    return rng.choice([
        (f"{name} = math.tanh {a} : !t", np.tanh(left)),
        (f"{name} = arith.subf {a}, {b} : !t", left - right),
        (f"{name} = baton.yield({a}) : !t", left),
        (f"{name} = baton.cut {a} : !t", left),
        (f"{name}t = baton.all_reduce sum {a} : !t {wait}", total),
        (f"""{name}s = baton.reduce_scatter max {a} dim 1 : !t -> {part}
         {name}p = baton.wait {name}s : !baton.ticket<{part}>
         {name}t = baton.all_gather {name}p dim 1 : {part} -> !t {wait}""", largest),
        (f"""{name}t = baton.all_to_all {a} split 1 concat 2 : !t -> {turned}
         {name}w = baton.wait {name}t : !baton.ticket<{turned}>
         {name}f = tensor.collapse_shape {name}w [[0], [1, 2]] : {turned} into tensor<Bx36xf32>
         {name} = tensor.expand_shape {name}f [[0], [1, 2]] output_shape [ROWS, 6, 6]
             : tensor<Bx36xf32> into !t""", pieces),
        (f"""{name} = scf.for %i = %c0 to {rng.choice(["%c2", "%two"])} step %c1
            iter_args(%h = {a}) -> !t {{
           %sum = arith.addf %h, {b} : !t
           %next = baton.yield(%sum) : !t
           scf.yield %next : !t }}""", left + right + right),
    ])  # fmt: skip


def try_seed(seed):
    rng = random.Random(seed)
    width, rows = rng.randint(1, 3), rng.randint(0, 9)
    batch = "?" if rows == 0 or rng.random() < 0.5 else str(rows)
    values, ops = [("%x", harness.normal(width, rows, *SHAPE))], []
    for n in range(rng.randint(3, 9)):
        text, value = make_step(rng, f"%v{n}", values[-1], rng.choice(values), width)
        ops.append(text)
        values.append((f"%v{n}", value))
    body = "\n".join(ops).replace("ROWS", "%rows" if batch == "?" else batch)
    source = f"""!t = tensor<Bx6x6xf32>
    func.func @main(%x: !t {{baton.shard = 1}}, %two: index) -> (!t {{baton.shard = 2}}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %rows = tensor.dim %x, %c0 : !t
      {body}
      return {values[-1][0]} : !t
    }}""".replace("Bx", f"{batch}x")
    flags = [f"--width={width}", f"--chain={rng.randint(1, 4)}", f"--prefetch={rng.randint(0, 3)}"]
    device = contextlib.nullcontext()
    if seed % 2 and Path(os.environ["BATON_TEST_DOUBLES"], "libnccl.so").exists():
        flags += [*gpu.CUDA, f"--chain-streams={rng.choice(['shared', 'member'])}"]
        device = gpu.doubles(seed=seed, gpus=rng.choice([1, 9, 9]), serial=rng.random() < 0.5)
    model = harness.Model(source, rng.randint(1, 3), rng.randint(1, 5), flags=flags)
    inputs = [np.concatenate(values[0][1], 1), np.int64(2)]
    with device:
        outputs = model.run(inputs, "--timeout=60", mpi=seed % 5 == 0)
    harness.assert_close(outputs, [np.concatenate(values[-1][1], 2)], 1e-4)


seeds = range(int(sys.argv[1]) if sys.argv[1:] else 50)
harness.run_cases({f"seed{seed}": partial(try_seed, seed) for seed in seeds}, [])
