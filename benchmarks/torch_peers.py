"""PyTorch eager, torch.compile and torch.distributed.pipelining, as contenders beside Baton."""

import copy
import multiprocessing
import os
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import pipelining

from harness import Baton, Contender, check, print_speedup, race, timed
from models import Example


def _put_channels_last(example: Example) -> Example:
    model, inputs = example
    if inputs[0].dim() != 4:
        return example
    layout: Any = {"memory_format": torch.channels_last}
    return copy.deepcopy(model).to(**layout), (inputs[0].contiguous(**layout),)


def eager(example: Example, threads: int, rows: int | None = None) -> Contender:
    model, inputs = _put_channels_last(example)

    def measure(runs: int) -> list[float]:
        torch.set_num_threads(threads)
        with torch.inference_mode():
            return timed(lambda: model(*(each[:rows] for each in inputs)))(runs)

    return measure


def compiled(example: Example, directory: Path, tolerance: float = 1e-3) -> Contender:
    """torch.compile on two threads, with the weights frozen so that it may pack them."""
    model, inputs = _put_channels_last(example)
    torch.set_num_threads(2)
    function = torch.compile(model, dynamic=False, options={"freezing": True})

    def measure(runs: int) -> list[float]:
        torch.set_num_threads(2)
        with torch.no_grad():
            return timed(lambda: function(*inputs))(runs)

    with torch.no_grad():
        check(function(*inputs).float().numpy(), directory, "torch.compile", tolerance)
    return measure


def _serve(
    rank: int,
    store: str,
    factory: Callable[[], Example],
    cut: str,
    microbatches: int,
    directory: Path,
    connection: Connection,
) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    model, (batch,) = factory()
    with torch.no_grad():
        split = {cut: pipelining.SplitPoint.BEGINNING}
        pipe = pipelining.pipeline(model.eval(), (batch.chunk(microbatches)[0],), split_spec=split)
        stage = pipe.build_stage(rank, torch.device("cpu"))
        schedule = pipelining.ScheduleGPipe(stage, microbatches)

        def step() -> torch.Tensor:
            output = schedule.step(batch) if rank == 0 else schedule.step()
            dist.barrier()
            return output

        if (output := step()) is not None:
            check(output.numpy(), directory, "torch.distributed.pipelining")
        while runs := connection.recv():
            connection.send(timed(step)(runs))
    dist.destroy_process_group()


@contextmanager
def pipeline(
    factory: Callable[[], Example], cut: str, microbatches: int, directory: Path
) -> Iterator[Contender]:
    """Two ranks of one thread each on gloo, which sleep between their turns."""
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as scratch:
        connections, processes = [], []
        for rank in range(2):
            ours, theirs = context.Pipe()
            arguments = (rank, f"{scratch}/store", factory, cut, microbatches, directory, theirs)
            processes.append(context.Process(target=_serve, args=arguments, daemon=True))
            processes[-1].start()
            theirs.close()
            connections.append(ours)

        def measure(runs: int) -> list[float]:
            for connection in connections:
                connection.send(runs)
            return list([connection.recv() for connection in connections][0])

        measure(1)
        yield measure
        for connection in connections:
            connection.send(0)
        for process in processes:
            process.join()


def race_pipelines(
    title: str,
    factory: Callable[[], Example],
    directory: Path,
    *,
    layouts: Sequence[tuple[str, int]],
    rounds: int,
    runs: int,
) -> Baton:
    """Races the planner's two stages against the best of the peer's cuts and micro-batch counts."""
    staged = Baton(directory, stages=2, microbatches="auto")
    model, inputs = factory()
    contenders = {
        "Baton, 2 stages on threads": staged.contender(),
        "Baton, 2 stages on MPI": staged.contender(mpi=True),
        "Baton, 2 threads": Baton(directory).contender(threads=2),
        "PyTorch eager, 2 threads": eager((model.eval(), inputs), 2),
    }
    peers = {
        f"pipelining, cut before `{cut}`, {count} micro-batches": (cut, count)
        for cut, count in layouts
    }
    with ExitStack() as stack:
        for name, layout in peers.items():
            contenders[name] = stack.enter_context(pipeline(factory, *layout, directory))
        medians = race(title, contenders, rounds=rounds, runs=runs)
    best = min(peers, key=lambda name: statistics.median(medians[name]))
    print_speedup(medians, "Baton, 2 threads", "PyTorch eager, 2 threads")
    print_speedup(medians, "Baton, 2 stages on threads", "PyTorch eager, 2 threads")
    print_speedup(medians, "Baton, 2 stages on MPI", best)
    print_speedup(medians, "Baton, 2 stages on threads", best)
    return staged
