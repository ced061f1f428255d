"""Configures lit, which provides `config` and `lit_config`. FileCheck must be on the PATH."""

import os

import lit.formats

config.name = "Toy"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
tools, baton = lit_config.params["tools"], lit_config.params["baton"]
config.test_exec_root = os.path.join(tools, "test")
config.environment["PATH"] = os.pathsep.join([tools, baton, os.environ["PATH"]])
config.substitutions.append(("%kernels", f'"{tools}/libtoy-kernels.so"'))
