"""Configures lit, which provides the name `config`."""

import os
import platform
import shlex
import sys
from pathlib import Path

import lit.formats

config.name = "Baton"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test", ".py"]
config.excludes = ["Inputs", "Support", "lit.cfg.py"]
config.test_source_root = str(Path(config.baton_source, "test"))
config.test_exec_root = str(Path(config.baton_build, "test"))

# conda keeps FileCheck and its kin in libexec.
llvm_tools = Path(config.llvm_tools)
directories = [Path(config.baton_build, "bin"), llvm_tools, llvm_tools.parent / "libexec/llvm"]
config.environment["PATH"] = os.pathsep.join([*map(str, directories), os.environ["PATH"]])
config.environment["PYTHONPATH"] = str(Path(config.test_source_root, "Support"))
config.environment["PYTHONDONTWRITEBYTECODE"] = "1"
config.environment["OMPI_ALLOW_RUN_AS_ROOT"] = "1"
config.environment["OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"] = "1"
config.environment["OMPI_MCA_rmaps_base_oversubscribe"] = "1"
config.environment["PRTE_MCA_rmaps_default_mapping_policy"] = ":oversubscribe"

config.available_features.add(platform.machine())

config.substitutions.append(("%python", shlex.quote(sys.executable)))
config.substitutions.append(("%{source}", shlex.quote(config.baton_source)))
config.substitutions.append(("%{build}", shlex.quote(config.baton_build)))
