"""What each process of a job does. The last one ends as its argument says."""

import os
import sys
from pathlib import Path

import numpy as np
import torch

import baton
from torch_models import Function, assert_agrees, check, mlp, refuse

transport, ending = sys.argv[1:]
rank = int(os.environ.get("RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
torch.manual_seed(0)
layers, table = mlp(64), torch.nn.Embedding(5, 64)
model = Function(lambda x, i: (x + 1, baton.cut(layers(x)) + table(i)), layers=layers, table=table)
fast = baton.compile(model, microbatches=2, captures=["layers.2"], timeout=60)
x, ids = torch.randn(40, 64), torch.randint(5, (40,))
check(fast, model, x, ids)
assert fast.report["transport"] == transport and len(fast.report["peak_device_bytes"]) == 2

if ending == "dies":
    if rank == 1:
        os._exit(0)
    refuse(lambda: fast(x, ids), "lost its connection to rank 1")
    sys.exit(print("rank 0 has heard"))
if ending == "raises":
    assert rank == 0, "a fault of rank 1"
    fast(x, ids)

assert_agrees(fast.captures["layers.2"], layers[:2](x))
if rank == 0:
    assert "rank 1" in fast.timeline()
refuse(lambda: fast(x, ids + 5), "job.py", "out of range")
check(fast, model, x[:3], ids[:3])
refuse(lambda: fast(x.double() if rank else x, ids), "torch.float64")
refuse(lambda: fast(x[rank:], ids[rank:]), "rank 1 has", "(39, 64)")
check(fast, model, x, ids)
assert fast.report["compiles"] == 1
refuse(lambda: baton.compile(layers, stages=3)(x), "3 ranks", "started 2")
alone = baton.compile(layers, join=False)
check(alone, layers, x[rank:])
assert alone.report["transport"] == "threads"

source = Path(os.environ["BATON_CACHE_DIR"], f"sharded{os.getpid()}.mlir")
source.write_text("""!t = tensor<2x?xf32>
func.func @main(%x: !t {baton.shard = 0}) -> (!t, !t {baton.shard = 0}) {
  %ticket = baton.all_reduce sum %x : !t
  %sum = baton.wait %ticket : !baton.ticket<!t>
  %twice = arith.addf %x, %x : !t
  return %sum, %twice : !t, !t
}""")
whole = np.arange(12, dtype=np.float32).reshape(4, 3)
total, twice = baton.load(source, width=2)(whole)
source.unlink()
assert (total == whole[:2] + whole[2:]).all() and (twice == 2 * whole).all()
print(f"rank {rank} is done\n", end="")
