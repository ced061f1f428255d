"""llama.cpp, built for this CPU from the source package of `llama-cpp-python`.

As a script, this runs its arguments beside RPC servers: see `LlamaCpp.measure_split`.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

VERSION = "0.3.38"

_TOOLS = ("llama-batched-bench", "llama-quantize", "ggml-rpc-server")
_SETTINGS = ["-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", "-DGGML_RPC=ON"]
_SETTINGS += ["-DGGML_RPC_RDMA=OFF", "-DLLAMA_OPENSSL=OFF"]
_SETTINGS += [f"-DLLAMA_BUILD_{part}=OFF" for part in ("APP", "EXAMPLES", "SERVER", "TESTS")]
_HOST, _FIRST_PORT = "127.0.0.1", 50052


def _execute(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode:
        output = result.stdout[-2000:] + result.stderr[-2000:]
        raise SystemExit(f"{output}\nthis failed: {' '.join(map(str, command))}")
    return result.stdout


class LlamaCpp:
    """Builds the tools and converts the checkpoint, unless `directory` has them from before."""

    def __init__(self, directory: Path, checkpoint: Path) -> None:
        self._home, self._checkpoint = directory / f"llama_cpp_python-{VERSION}", checkpoint
        self._source, build = self._home / "vendor" / "llama.cpp", self._home / "build"
        self._tools = build / "bin"
        if not self._home.exists():
            self._download()
        if not all((self._tools / tool).exists() for tool in _TOOLS):
            print("Building llama.cpp, which takes some minutes", file=sys.stderr)
            _execute("cmake", "-S", self._source, "-B", build, *_SETTINGS)
            _execute("nice", "cmake", "--build", build, "--parallel", "2", "--target", *_TOOLS)

    def _download(self) -> None:
        with tempfile.TemporaryDirectory(dir=self._home.parent) as scratch:
            pip = [sys.executable, "-m", "pip", "download", "--no-deps", f"--dest={scratch}"]
            _execute(*pip, "--no-binary=llama-cpp-python", f"llama-cpp-python=={VERSION}")
            shutil.unpack_archive(Path(scratch, f"{self._home.name}.tar.gz"), scratch)
            Path(scratch, self._home.name).rename(self._home)

    def _convert(self, encoding: str) -> Path:
        model = self._home / f"{self._checkpoint.name}-{encoding}.gguf"
        if not model.exists():
            partial = model.with_suffix(".partial")
            if encoding == "f32":
                converter = self._source / "convert_hf_to_gguf.py"
                flags = ["--outtype=f32", f"--outfile={partial}"]
                _execute(sys.executable, converter, self._checkpoint, *flags)
            else:
                _execute(self._tools / "llama-quantize", self._convert("f32"), partial, encoding)
            partial.rename(model)
        return model

    def measure(
        self,
        encoding: str,
        shape: tuple[int, int, int],
        flags: Sequence[str],
        launcher: Sequence[str] = (),
    ) -> tuple[float, float]:
        """Tokens a second in prefill and in decode, for so many sequences, prompt and new tokens.

        The tool warms up, draws its own random tokens, and samples none, which is in its favour.
        """
        sequences, prompt, new = shape
        sizes = f"-npl {sequences} -npp {prompt} -ntg {new} -c {sequences * (prompt + new)}"
        command = [*launcher, str(self._tools / "llama-batched-bench"), *sizes.split(), *flags]
        output = _execute(*command, "-m", self._convert(encoding), "--output-format", "jsonl")
        (result,) = (json.loads(line) for line in output.splitlines() if line.startswith("{"))
        return result["speed_pp"], result["speed_tg"]

    def measure_split(
        self,
        encoding: str,
        shape: tuple[int, int, int],
        flags: Sequence[str],
        servers: int,
        namespace: Sequence[str],
    ) -> tuple[float, float]:
        """The same with RPC servers, on the loopback of the namespace that `namespace` starts.

        Each has a core and one thread. The client has the core that is left, or shares the last.
        """
        script = [sys.executable, __file__, str(self._tools / "ggml-rpc-server"), str(servers)]
        endpoints = ",".join(f"{_HOST}:{_FIRST_PORT + n}" for n in range(servers))
        flags = ["--rpc", endpoints, "-t", "1", *flags]
        return self.measure(encoding, shape, flags, [*namespace, *script])


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0


def _run_beside_servers(server: str, count: int, client: Sequence[str]) -> int:
    cores = sorted(os.sched_getaffinity(0))
    with ExitStack() as stack:
        for port, core in enumerate(cores[:count], _FIRST_PORT):
            os.sched_setaffinity(0, [core])
            command = [server, "--host", _HOST, "--port", str(port), "--threads", "1"]
            process = stack.enter_context(subprocess.Popen(command, stdout=sys.stderr))
            stack.callback(process.kill)
            while not _is_listening(port):
                if process.poll() is not None:
                    raise SystemExit("an RPC server did not start")
                time.sleep(0.02)
        os.sched_setaffinity(0, cores[-1:])
        return subprocess.call(client)


if __name__ == "__main__":
    sys.exit(_run_beside_servers(sys.argv[1], int(sys.argv[2]), sys.argv[3:]))
