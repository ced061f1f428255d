# REQUIRES: torch, hiding
# RUN: %python %s
"""A library that pip has installed is found, and one that is missing is named with a remedy."""

import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import gpu
import harness
import hidden
from harness import assert_close, assert_mentions, invoke, new_directory

BUILD = Path(os.environ["BATON_TEST_BUILD"])
MODEL = gpu.transformer(2, 2)
DRIVER, BLAS, NCCL = "libcuda.so", "libcublasLt.so", "libnccl.so"
WITHOUT_SYSTEMS = hidden.without(hidden.find_libraries(BUILD, DRIVER, BLAS, NCCL))


def install(folder, *names):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        shutil.copy(next(Path(os.environ["BATON_TEST_DOUBLES"]).glob(f"{name}.*")), folder)


def install_with_pip(site):
    install(site / "nvidia/cu13/lib", BLAS)
    install(site / "nvidia/nccl/lib", NCCL)


@contextmanager
def machine(*libraries):
    """The loader finds only these. Gives the one folder of packages that python3 has."""
    root = new_directory()
    install(root / "lib", *libraries)
    python = root / "python3"
    python.write_text(f'#!/bin/sh\nPYTHONPATH={root}/site exec {sys.executable} -S "$@"\n')
    python.chmod(0o755)
    with gpu.doubles():
        os.environ.update(LD_LIBRARY_PATH=str(root / "lib"), PATH=f"{root}:{os.environ['PATH']}")
        yield root / "site"


def check_refused(*fragments):
    command = [*WITHOUT_SYSTEMS, *MODEL.command(gpu.TOKENS)]
    assert_mentions(harness.run_failing(*command, status=3), *fragments)
    assert_mentions(gpu.refuse_in_python(MODEL, WITHOUT_SYSTEMS), *fragments)


def check_runs(tool="baton-run"):
    output = new_directory()
    invoke(*WITHOUT_SYSTEMS, tool, *MODEL.command(gpu.TOKENS, "--output", output)[1:])
    assert_close(harness.read_outputs(output), gpu.LOGITS)


def test_no_driver():
    with machine(BLAS, NCCL):
        check_refused("libcuda.so.1", "the NVIDIA driver is not installed", "--device host")


def test_no_cublas():
    with machine(DRIVER, NCCL):
        check_refused("cuBLASLt is not installed", "pip install nvidia-cublas")


def test_no_nccl():
    with machine(DRIVER, BLAS):
        check_refused("libnccl.so.2", "pip install nvidia-nccl-cu", "CUDA_VISIBLE_DEVICES")
        os.environ["BATON_DOUBLE_GPUS"] = "1"
        check_runs()


def test_packages_of_the_users_python():
    with machine(DRIVER) as site:
        install_with_pip(site)
        check_runs()
        invoke(*WITHOUT_SYSTEMS, *gpu.command_in_python(MODEL))


def test_packages_beside_batons_own():
    """As in an environment that has not been activated."""
    site = new_directory()
    install_with_pip(site)
    for name in ("bin/baton-run", "lib/libbaton-cuda.so", "lib/libbaton-nccl.so"):
        (site / "baton" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(BUILD / name, site / "baton" / name)
    with machine(DRIVER):
        check_runs(site / "baton/bin/baton-run")


harness.main()
