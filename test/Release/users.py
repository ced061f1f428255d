# RUN: %python %s
"""The projects that were written against f5dc221 build against today's package, and work."""

import os

import release
from harness import Model, assert_close, invoke, new_directory, normal
from package import build

prefix = new_directory()
invoke("cmake", "--install", os.environ["BATON_TEST_BUILD"], "--prefix", prefix)
users, _ = build(release.FOLDER / "users", f"-DCMAKE_PREFIX_PATH={prefix}")
invoke(users / "owners")
for compiler in ("compiler", "passes"):
    model = Model.at(new_directory() / "model.baton", release.WEIGHTS)
    invoke(users / compiler, release.FOLDER / "sources/mlp.mlir", model.path)
    assert_close(model.run([x := normal(7, 32)]), [release.apply_mlp(x)])
release.check_runtime_user(users / "runtime", model.path)
