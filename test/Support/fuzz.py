"""Runs baton-fuzzer, given with its flags, from a file of each kind that it parses."""

import json
import subprocess
import sys

import numpy as np
from safetensors.numpy import save_file

from harness import Model, new_directory, normal
from programs import Mlp

corpus = new_directory()
for index, array in enumerate([normal(2, 3), np.ones((2, 2), ">i8", "F"), np.float16(1)]):
    np.save(corpus / f"{index}.npy", array)
    save_file({"w": np.ones((2, 2), array.dtype.name)}, corpus / f"{index}.safetensors", {"a": "b"})
(corpus / "index").write_text(json.dumps({"weight_map": {"w": "0.safetensors"}}))
(corpus / "profile").write_text('{"flops_per_second": 1e9, "memory_bytes_per_second": 1e9}')
for device in ("host", "cuda"):
    model = Model(Mlp(layers=2).source, 2, 2, flags=[f"--device={device}"])
    manifest = json.loads((model.path / "manifest.json").read_text())
    (corpus / f"workload-{device}").write_text(manifest["workload"])
    (corpus / f"manifest-{device}").write_text(json.dumps(manifest, separators=(",", ":")))

limits = ["-timeout=30", "-verbosity=0", "-print_final_stats=1"]
sys.exit(subprocess.run([sys.argv[1], *limits, *sys.argv[2:], corpus]).returncode)
