"""Visits the doubles with a bundle, as a GPU machine would: on_doubles.py BUILD.

It runs under a Python that has PyTorch. Only the toolkit and PyTorch's packages are in sight: the
checkout, MPI and the system's cuBLASLt, cuDNN and NCCL are not.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import hidden

ROOT = Path(__file__).resolve().parents[2]
LIBRARIES = ("libmpi", "libnccl", "libcublasLt", "libcudnn")
# These are programs that embed Baton, and make CUDA calls of their own between its runs.
EMBEDDING = ["nccl", "gpt2", "gpt2-speed", "smollm2", "smollm2-speed"]
MUST_SKIP = ["mpirun"]


def list_hidden(build):
    folders = [*ROOT.iterdir(), *build.iterdir()]
    paths = [p for p in folders if p.is_dir() and p not in (build, Path(sys.prefix))]
    paths += hidden.find_libraries(build, *LIBRARIES)
    for folder in {Path(tool).parent for tool in [shutil.which("mpirun")] if tool}:
        paths += folder.glob("mpi*")
    cache = (build / "CMakeCache.txt").read_text()
    for folder in re.findall("^(?:CUBLASLT|CUDNN|NCCL)_INCLUDE_DIR:PATH=(/.*)", cache, re.M):
        paths += [
            p for name in ("cublasLt", "cudnn", "nccl") for p in Path(folder).glob(f"{name}*.h")
        ]
    return [path for path in paths if not path.is_relative_to(sys.prefix) and not is_link(path)]


def is_link(path):
    """To a folder, which may be anyone's."""
    return path.is_symlink() and path.is_dir()


def visit(prefix, place, *flags, **settings):
    """Returns the report."""
    environment = {
        k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "LD_LIBRARY_PATH")
    }
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    # The libraries that the loader finds are PyTorch's, and the doubles' functions come first.
    settings |= {"LD_LIBRARY_PATH": place / "driver", "LD_PRELOAD": place / "libpreloaded.so"}
    command = [*prefix, "env", *(f"{key}={value}" for key, value in settings.items())]
    command += [place / "hardware-check/run", *flags]
    status = subprocess.call(command, cwd=place, env=environment)
    report = (place / "hardware-check/report.md").read_text()
    if status != 0:
        sys.exit(report)
    return report


def main():
    build = Path(sys.argv[1]).resolve()
    is_hiding = hidden.is_possible()
    if not is_hiding:
        print("skipping the hiding of the checkout, MPI and NCCL, which needs namespaces")
    prefix = hidden.without(list_hidden(build)) if is_hiding else []
    with tempfile.TemporaryDirectory() as scratch:
        place = Path(scratch)
        subprocess.run(["tar", "-xf", build / "hardware-check.tar.gz"], cwd=place, check=True)
        (place / "driver").mkdir()
        shutil.copy(build / "lib/doubles/libcuda.so.1", place / "driver")
        shutil.copy(build / "lib/doubles/libpreloaded.so", place)
        # Nothing is timed, so the build may as well be quick.
        quick = ["--cmake=-DCMAKE_CXX_FLAGS_RELEASE=-O0", "--limit=3000"]
        quick += ["--cmake=-DCMAKE_UNITY_BUILD=ON", "--cmake=-DCMAKE_UNITY_BUILD_BATCH_SIZE=0"]
        quick += ["--cmake=-DCMAKE_CXX_COMPILER=clang++"] * bool(shutil.which("clang++"))
        quick += ["--cmake=-DCMAKE_CXX_COMPILER_LAUNCHER=ccache"] * bool(shutil.which("ccache"))
        os.environ["CCACHE_BASEDIR"] = scratch
        report = visit(prefix, place, *quick, "--skip", *EMBEDDING, "compute-sanitizer")
        report += visit(prefix, place, "--parts", *EMBEDDING, BATON_DOUBLE_FAULTS="embedded")
    verdicts = dict(re.findall(r"^## (.*): (passed|skipped)$", report, re.M))
    skipped = [part for part, verdict in verdicts.items() if verdict == "skipped"]
    assert {"conformance", "libraries", "threads", "nccl", "smollm2-speed"} <= verdicts.keys(), (
        report
    )
    assert skipped == MUST_SKIP * is_hiding, report
    for library in ("libcublasLt", "libcudnn", "libnccl") * is_hiding:
        assert re.search(f"Baton: using .*/site-packages/nvidia/.*/{library}", report), report
    assert not is_hiding or "Could NOT find MPI" in report, report


if __name__ == "__main__":
    main()
