"""Joins the processes that torchrun or mpirun started into one job."""

import atexit
import contextlib
import functools
import itertools
import os
import weakref
from datetime import timedelta
from typing import Any

from . import _native
from ._compiler import PLUGINS
from ._errors import Error

# The runtime keeps the deadlines.
_FOREVER = timedelta(days=3650)
_UNUSED_TAG = 1 << 20

#: Whatever has a `close` that must come before the job ends.
members: weakref.WeakSet[Any] = weakref.WeakSet()


class Link:
    """One connection between all processes, over PyTorch's Gloo. Each call blocks its thread."""

    name = "gloo"

    def __init__(self, store: Any, rank: int, size: int, timeout: float) -> None:
        import torch

        self.rank, self.size = rank, size
        self._torch = torch
        try:
            self._group = torch.distributed.ProcessGroupGloo(
                store, rank, size, timedelta(seconds=timeout)
            )
        except RuntimeError as error:
            raise Error(
                f"rank {rank} cannot connect to the others: {error}; every rank must make the "
                "same calls, and GLOO_SOCKET_IFNAME names the network to use"
            ) from None

    def _view(self, memory: memoryview) -> list[Any]:
        return [self._torch.frombuffer(memory, dtype=self._torch.uint8)]

    def send(self, peer: int, tag: int, memory: memoryview) -> None:
        self._group.send(self._view(memory), peer, tag).wait(_FOREVER)

    def receive(self, peer: int, tag: int, memory: memoryview) -> None:
        self._group.recv(self._view(memory), peer, tag).wait(_FOREVER)

    def close(self) -> None:
        """Gloo closes every socket of a group once a wait times out, which ends all other waits."""
        for peer in set(range(self.size)) - {self.rank}:
            with contextlib.suppress(RuntimeError):
                work = self._group.recv(self._view(memoryview(bytearray(1))), peer, _UNUSED_TAG)
                work.wait(timedelta(milliseconds=1))


def _join_torchrun(timeout: float) -> _native.Job:
    import torch.distributed as dist

    if dist.is_initialized():
        store = dist.distributed_c10d._get_default_store()
        rank, size = dist.get_rank(), dist.get_world_size()
    else:
        store, rank, size = next(dist.rendezvous("env://", timeout=timedelta(seconds=timeout)))
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    numbers = itertools.count()

    def connect() -> Link:
        own = dist.PrefixStore(f"baton/{attempt}/{next(numbers)}", store)
        return Link(own, rank, size, timeout)

    return _native.Job.over_links(connect)


def _leave(job: _native.Job, process: int) -> None:
    if os.getpid() == process:
        for member in list(members):
            member.close()
        job.close()


_job: _native.Job | None = None


def find_job(timeout: float) -> _native.Job | None:
    """Nothing unless a launcher started this process. The first call waits for the others."""
    global _job
    if _job:
        return _job
    if {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys():
        _job = _join_torchrun(timeout)
    elif {"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_SIZE"} & os.environ.keys():
        _job = _native.Job.over_mpi(os.fsencode(PLUGINS / "libbaton-mpi.so"))
        if _job.size < int(os.environ.get("PMI_SIZE", 1)):
            _job = None
            raise Error("another MPI started these processes; use Open MPI's mpirun, or torchrun")
    elif int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        raise Error(
            "srun has started processes that Baton cannot join into one job; use srun "
            "--mpi=pmix or torchrun, or pass join=False if each is to run its own pipeline"
        )
    if _job:
        atexit.register(functools.partial(_leave, _job, os.getpid()))
    return _job
