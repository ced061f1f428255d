"""Unmodified models at width 2: beside PyTorch's tensor parallelism, and across a slow link."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import baton
from harness import Baton, check, measure_resident, over_link, print_speedup, race, timed

# The logits are the share of all that is sent that they are in a Llama of 7 billion parameters.
_SIZES = {"vocab_size": 2048, "hidden_size": 1024, "num_hidden_layers": 8}
_SIZES |= {"num_attention_heads": 16, "num_key_value_heads": 4, "use_cache": False}
_LENGTH = 64
# Four hosts of eight H200s, at what such cards sustain rather than at their peaks.
_CLUSTER = {"flops_per_second": 6e14, "memory_bytes_per_second": 4e12, "launch_seconds": 2e-6}
_CLUSTER |= {"ranks_per_host": 8, "local_bytes_per_second": 3.5e11, "local_latency_seconds": 1e-5}
_CLUSTER |= {"network_bytes_per_second": 4.5e10, "network_latency_seconds": 2e-5}


def _build(name: str) -> Any:
    torch.manual_seed(0)
    if name == "dense":
        config = transformers.LlamaConfig(**_SIZES, intermediate_size=2816)
    else:
        config = transformers.MixtralConfig(**_SIZES, intermediate_size=1408)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def _export(name: str, batch: int, directory: Path) -> Path:
    place, model = directory / name, _build(name)
    ids = torch.randint(_SIZES["vocab_size"], (batch, _LENGTH))
    baton.export(model, (ids,), {}, place, dynamic=False)
    np.save(place / "input0.npy", ids.numpy())
    with torch.no_grad():
        np.save(place / "expected0.npy", model(ids).logits.numpy())
    return place


def _serve_as_pytorch(place: Path, runs: int) -> None:
    """What each of torchrun's processes does."""
    from torch.distributed.tensor import Replicate, parallel

    torch.set_num_threads(1)
    mesh = torch.distributed.init_device_mesh("cpu", (2,))
    model, ids = _build("dense"), torch.from_numpy(np.load(place / "input0.npy"))
    plan = {"lm_head": parallel.ColwiseParallel(output_layouts=Replicate())}
    for names, style in [
        ("self_attn.q self_attn.k self_attn.v mlp.gate mlp.up", parallel.ColwiseParallel),
        ("self_attn.o mlp.down", parallel.RowwiseParallel),
    ]:
        plan |= {f"model.layers.*.{name}_proj": style() for name in names.split()}
    parallel.parallelize_module(model, mesh, plan)
    with torch.no_grad():
        check(model(ids).logits.numpy(), place, "PyTorch's tensor parallelism")
        seconds = timed(lambda: model(ids).logits[0, 0, 0].item())(runs)
    if mesh.get_rank() == 0:
        print(json.dumps(seconds))
    torch.distributed.destroy_process_group()


def _race_pytorch(place: Path, batch: int, rounds: int) -> None:
    def run_peer(runs: int) -> list[float]:
        command = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
        command += ["--local-addr=127.0.0.1", "--nproc-per-node=2", __file__, str(place), str(runs)]
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
        return list(json.loads(subprocess.check_output(command, env=environment).splitlines()[-1]))

    ours = Baton(place, microbatches=2, flags=["--width=2"])
    serial = Baton(place, microbatches=1, flags=["--width=2", "--no-overlap"])
    contenders = {
        "Baton on MPI": ours.contender(mpi=True),
        "Baton on MPI, one micro-batch": serial.contender(mpi=True),
        "Baton on threads": ours.contender(),
        "PyTorch on Gloo": run_peer,
    }
    medians = race(f"A dense model at width 2, batch {batch}", contenders, rounds=rounds, runs=3)
    for peer in ("PyTorch on Gloo", "Baton on MPI, one micro-batch"):
        print_speedup(medians, "Baton on MPI", peer)


def _race_link(place: Path, stages: int, batch: int, rounds: int) -> None:
    """The link gets the rate at which the collectives' bytes take as long as the compute."""
    layout: dict[str, Any] = {"stages": stages, "microbatches": batch}
    default = Baton(place, flags=["--width=2", "--report=plan.json"], **layout)
    serial = Baton(place, flags=["--width=2", "--no-overlap"], **layout)
    sent = 2 * sum(c["bytes"] for c in json.loads((place / "plan.json").read_text())["collectives"])
    # All ranks share the one link, and so do the hidden states that pass between stages.
    sent += 2 * (stages - 1) * batch * _LENGTH * _SIZES["hidden_size"] * 4
    unlimited = default.contender(launcher=over_link(None, 2 * stages))
    link = min(unlimited(2))
    # What fits a burst passes at once, so that is no more than one of the loopback's packets.
    limited = over_link(f"{round(8 * sent / link)}bit", 2 * stages, burst="66kb")
    contenders = {
        "default": default.contender(launcher=limited),
        "--no-overlap": serial.contender(launcher=limited),
        "unlimited link": unlimited,
        "unlimited link, --no-overlap": serial.contender(launcher=over_link(None, 2 * stages)),
    }
    medians = race(
        f"{place.name} at width 2 on {stages} stages",
        contenders,
        rounds=rounds,
        runs=2 if stages == 1 else 1,
    )
    ours, without, compute, _ = map(statistics.median, medians.values())
    hidden = (without - ours) / (without - max(compute, link))
    print(f"- The link alone: {1e3 * link:.4g} ms. Hidden: **{hidden:.0%}**", flush=True)
    print_speedup(medians, "unlimited link", "unlimited link, --no-overlap")


def run_plan(place: Path, rounds: int) -> None:
    """A model of DeepSeek-V3's size, without its weights. Nothing runs."""
    start = time.perf_counter()
    with torch.device("meta"):
        config = transformers.DeepseekV3Config(use_cache=False)
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    baton.export(model, (torch.zeros(32, 1024, dtype=torch.long),), {}, place, dynamic=False)
    exported = time.perf_counter()
    (place / "cluster.json").write_text(json.dumps(_CLUSTER))
    command = "baton-compile model.mlir -o m.baton --no-cache --device cuda --cuda-arch sm_90"
    command += " --ranks 32 --profile cluster.json --report report.json > plan.txt"
    resident = measure_resident(["sh", "-c", command], place)
    report = json.loads((place / "report.json").read_text())
    print(f"\n### A plan for 32 GPUs\n\n```\n{(place / 'plan.txt').read_text()}```\n")
    print(
        f"- {model.num_parameters() / 1e9:.0f} billion parameters: "
        f"exported in {exported - start:.0f} s, "
        f"planned in {report['plan_seconds']:.0f} s, and compiled with that in "
        f"{report['compile_seconds']:.0f} s and {resident / 1e6:.0f} MB",
        flush=True,
    )


def run_pytorch(directory: Path, rounds: int) -> None:
    for batch in (2, 8):
        _race_pytorch(_export("dense", batch, directory), batch, rounds)


def run(directory: Path, rounds: int) -> None:
    run_pytorch(directory, rounds)
    for name in ("dense", "experts"):
        for stages, batch in [(1, 8), (2, 32)]:
            _race_link(_export(name, batch, directory), stages, batch, rounds)
    run_plan(directory / "cluster", rounds)


if __name__ == "__main__":
    _serve_as_pytorch(Path(sys.argv[1]), int(sys.argv[2]))
