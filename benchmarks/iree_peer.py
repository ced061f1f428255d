"""IREE on one thread, as a contender that compiles the same linalg."""

import re
import subprocess
from pathlib import Path

import numpy as np
from iree import runtime
from iree.compiler.tools.binaries import find_tool

from harness import Contender, check, timed

FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O3",
    "--iree-llvmcpu-stack-allocation-limit=1048576",
]
# The faster first. With AVX-512, --iree-opt-data-tiling passes IREE's own limit on vectors.
ATTEMPTS = [["--iree-global-opt-data-tiling"], []]
# So that a compile that runs away cannot take the machine with it.
LIMITS = ["prlimit", f"--data={6 << 30}", "--cpu=120", "--core=0"]


def _load_weights_as_parameters(source: str) -> str:
    """As arguments, IREE would have to pack the weights in every run."""
    weight = r', (%\w+): (tensor<[^>]*>) \{baton\.param = ("[^"]*")\}'
    declared = loaded = ""
    for index, (value, kind, name) in enumerate(re.findall(weight, source)):
        declared += f'util.global private @w{index} = #flow.parameter.named<"m"::{name}> : {kind}\n'
        loaded += f"{value} = util.global.load @w{index} : {kind}\n"
    return re.sub(
        r"func\.func @main.*\n",
        lambda line: declared + re.sub(weight, "", line[0]) + loaded,
        source,
    )


def _compile(source: str) -> bytes:
    for flags in ATTEMPTS:
        command = [*LIMITS, find_tool("iree-compile"), "-", *FLAGS, *flags]
        result = subprocess.run(command, input=source.encode(), capture_output=True, check=False)
        if result.returncode == 0:
            return result.stdout
        print(
            f"\nIREE does not compile the next model {'with' if flags else 'without'} data tiling"
        )
    raise SystemExit(result.stderr.decode()[:2000])


def contender(directory: Path) -> Contender:
    code = _compile(_load_weights_as_parameters((directory / "model.mlir").read_text()))
    config = runtime.Config("local-sync")
    index = runtime.ParameterIndex()
    index.load(str(directory / "weights.safetensors"))
    modules = runtime.load_vm_modules(
        runtime.create_io_parameters_module(config.vm_instance, index.create_provider(scope="m")),
        runtime.create_hal_module(config.vm_instance, config.device),
        runtime.VmModule.copy_buffer(config.vm_instance, code),
        config=config,
    )
    batch = runtime.asdevicearray(config.device, np.load(directory / "input0.npy"))
    check(np.array(modules[-1].main(batch).to_host()), directory, "IREE")
    return timed(lambda: modules[-1].main(batch))
