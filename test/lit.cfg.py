"""Configures lit, which provides the name `config`."""

import os
import platform
import shlex
import shutil
import sys
from pathlib import Path

import lit.formats

config.name = "Baton"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test", ".py"]
config.excludes = ["Hardware", "Inputs", "Support", "f5dc221", "lit.cfg.py"]
config.test_source_root = str(Path(config.baton_source, "test"))
config.test_exec_root = str(Path(config.baton_build, "test"))

# conda keeps FileCheck and its kin in libexec.
llvm_tools = Path(config.llvm_tools)
directories = [Path(config.baton_build, "bin"), llvm_tools, llvm_tools.parent / "libexec/llvm"]
config.environment["PATH"] = os.pathsep.join([*map(str, directories), os.environ["PATH"]])
config.environment["PYTHONPATH"] = str(Path(config.test_source_root, "Support"))
config.environment["PYTHONDONTWRITEBYTECODE"] = "1"
config.environment["BATON_CACHE_DIR"] = str(Path(config.baton_build, "test/cache"))
config.environment["OMPI_ALLOW_RUN_AS_ROOT"] = "1"
config.environment["OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"] = "1"
config.environment["OMPI_MCA_rmaps_base_oversubscribe"] = "1"
config.environment["PRTE_MCA_rmaps_default_mapping_policy"] = ":oversubscribe"

config.available_features.add(platform.machine())
cpu_flags = Path("/proc/cpuinfo").read_text().split()
config.available_features.update({"avx2", "avx512_bf16"}.intersection(cpu_flags))
if shutil.which("ptxas"):
    config.available_features.add("ptxas")

doubles = Path(config.baton_build, "lib/doubles")
config.environment["BATON_TEST_DOUBLES"] = str(doubles)
if (doubles / "libnccl.so").exists():
    config.available_features.add("cuda-doubles")
if (doubles / "libcudnn.so").exists():
    config.available_features.add("cudnn")
for name in ("CUDA_HOME", "CUDA_PATH", "BATON_TEST_EVERY_LAYOUT", "BATON_TEST_RECORD"):
    if name in os.environ:
        config.environment[name] = os.environ[name]
# With -Ddevice=cuda, the integration tests compile for CUDA and run on the doubles.
if lit_config.params.get("device") == "cuda":
    config.environment["BATON_TEST_FLAGS"] = "--device=cuda"
    config.environment["LD_LIBRARY_PATH"] = str(doubles)

# With -Dcache=compare, each compile runs with the cache off, cold and warm, which must agree.
if lit_config.params.get("cache") == "compare":
    wrappers = Path(config.test_exec_root, "wrappers")
    wrappers.mkdir(exist_ok=True)
    for tool in ("baton-opt", "baton-compile"):
        words = [sys.executable, "-m", "compare_cached", str(directories[0] / tool)]
        (wrappers / tool).write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        (wrappers / tool).chmod(0o755)
    config.environment["PATH"] = f"{wrappers}{os.pathsep}{config.environment['PATH']}"

config.environment["CXX"] = config.cxx
config.environment["BATON_TEST_DLPACK"] = config.dlpack
config.environment["BATON_TEST_BUILD"] = config.baton_build
includes = [f"-I{config.baton_source}/runtime/include", f"-I{config.dlpack}"]
config.substitutions.append(("%{cc}", shlex.join([config.cxx, "-xc", *includes])))
config.substitutions.append(("%python", shlex.quote(sys.executable)))
config.substitutions.append(("%{source}", shlex.quote(config.baton_source)))
config.substitutions.append(("%{build}", shlex.quote(config.baton_build)))

torch_python = Path(config.baton_build, "torch-venv/bin/python")
if torch_python.exists() and Path(config.baton_build, "python/baton").exists():
    config.available_features.add("torch")
config.substitutions.insert(0, ("%torch", shlex.quote(str(torch_python))))
