"""Runs recorded cases of two ranks as two processes that NCCL joins, with no MPI.

NCCL refuses two ranks on one GPU unless it takes them for two hosts, so on such a machine they
get different host identities and meet over the loopback interface.
"""

import ctypes
import importlib.util
import json
import multiprocessing
import os
import sys
from pathlib import Path
from types import SimpleNamespace

from check import SKIPPED

CASES_OF_EACH_KIND = 6
TIMEOUT = 150
DTYPES = {"f32": "float32", "f64": "float64", "i32": "int32", "i64": "int64"}


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 128)]


def call(function, *arguments):
    if status := function(*arguments):
        sys.exit(f"{function.__name__} failed with {status}")


def load_nccl():
    """Through Baton's plugin, so that both have the same one."""
    import capi

    plugin = Path(capi.library._name).with_name("libbaton-nccl.so")
    ctypes.CDLL(str(plugin), ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(None)


def read_manifest(case):
    return json.loads((case / "model.baton/manifest.json").read_text())


def choose_cases(directory):
    import numpy as np

    messages, collectives = [], []
    for case in sorted(directory.iterdir()):
        manifest = read_manifest(case)
        ports = manifest["signature"]["inputs"]
        if (
            json.loads((case / "case.json").read_text())["ranks"] == 2
            and all(port["type"] in DTYPES for port in manifest["signature"]["outputs"])
            and all(
                np.load(case / f"input{n}.npy").dtype.name == DTYPES.get(port["type"])
                for n, port in enumerate(ports)
            )
        ):
            (collectives if manifest.get("collectives") else messages).append(case)
    return [
        case
        for kind in (messages, collectives)
        for case in kind[:: max(len(kind) // CASES_OF_EACH_KIND, 1)][:CASES_OF_EACH_KIND]
    ]


def check_case(case, rank, **options):
    import numpy as np

    import capi

    manifest = read_manifest(case)
    width = manifest["mesh"]["width"]

    def read_shard(name, port):
        whole = np.load(case / name)
        part = np.split(whole, width, port["shard"])[rank % width] if "shard" in port else whole
        return np.array(part, order="C")

    inputs = [read_shard(f"input{n}.npy", p) for n, p in enumerate(manifest["signature"]["inputs"])]
    weights = next(case.glob("*.safetensors"), None)
    tolerances = json.loads((case / "case.json").read_text())["tolerances"]
    model = SimpleNamespace(path=case / "model.baton", weights=weights)
    with capi.Program(model, **options) as program:
        for _ in range(2):
            program.run(*inputs)
            for port in manifest["stages"][rank // width]["results"]:
                expected = read_shard(f"expected{port['output']}.npy", port)
                largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
                allowed = tolerances[port["output"]] * largest
                actual = program.get(port["output"]).view()
                np.testing.assert_allclose(actual, expected, rtol=0, atol=allowed)


def run_rank(rank, cases, pipe):
    driver, count, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_void_p()
    call(driver.cuInit, 0)
    call(driver.cuDeviceGetCount, ctypes.byref(count))
    if count.value == 1:
        os.environ.update(NCCL_HOSTID=f"baton-{rank}", NCCL_NET="Socket")
        os.environ.update(NCCL_SOCKET_IFNAME="lo", NCCL_RAS_ENABLE="0")
    call(driver.cuDevicePrimaryCtxRetain, ctypes.byref(context), rank % count.value)
    call(driver.cuCtxSetCurrent, context)
    nccl, unique, communicator = load_nccl(), UniqueId(), ctypes.c_void_p()
    if rank == 0:
        call(nccl.ncclGetUniqueId, ctypes.byref(unique))
        pipe.send(bytes(unique))
    else:
        unique = UniqueId.from_buffer_copy(pipe.recv())
    call(nccl.ncclCommInitRank, ctypes.byref(communicator), 2, unique, rank)
    for case in cases:
        check_case(case, rank, nccl=communicator, gpu=rank % count.value, timeout=30)
        print(f"rank {rank}: {case.name} passed", flush=True)
    call(nccl.ncclCommDestroy, communicator)


def main():
    if not importlib.util.find_spec("numpy"):
        print("skipped, since NumPy is not installed")
        sys.exit(SKIPPED)
    if not Path(os.environ["BATON_TEST_BUILD"], "lib/libbaton-nccl.so").exists():
        print("skipped, since the build found no NCCL")
        sys.exit(SKIPPED)
    cases = choose_cases(Path(sys.argv[1]))
    assert cases, "no case has two ranks"
    processes = multiprocessing.get_context("spawn")
    ranks = [
        processes.Process(target=run_rank, args=(rank, cases, pipe))
        for rank, pipe in enumerate(processes.Pipe())
    ]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join(TIMEOUT / 2)
    statuses = [process.exitcode for process in ranks]
    for process in ranks:
        process.kill()
    if statuses != [0, 0]:
        sys.exit(f"the ranks ended with {statuses}, where None is a hang")
    print(f"{len(cases)} cases passed on both ranks")


if __name__ == "__main__":
    main()
