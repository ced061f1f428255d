# RUN: %python %s
"""An artefact can be moved and replaced, and a damaged one is refused."""

import json
import shutil

import numpy as np

import harness
from harness import Model, assert_close, assert_mentions, invoke, new_directory, normal

X, W = normal(4, 100), normal(4, 100)
SOURCE = harness.save_source(f"""
!t = tensor<4x100xf32>
func.func @main(%x: !t) -> !t {{
  %w = arith.constant dense<"0x{W.tobytes().hex()}"> : !t
  %a = math.exp %x : !t
  %y = arith.mulf %a, %w : !t
  return %y : !t
}}""")
MODEL = Model(SOURCE, 2, 2)


def copy_artefact():
    return shutil.copytree(MODEL.path, new_directory() / "copy.baton")


def run_damaged(artefact):
    return harness.run_failing("baton-run", artefact, *harness.input_flags([X]), status=1)


def test_relocation():
    source = shutil.copy(SOURCE, new_directory() / "gone.mlir")
    model = Model(source, 2, 2)
    source.unlink()
    model.path = model.path.rename(new_directory() / "elsewhere")
    assert_close(model.run([X]), [np.exp(X) * W])


def test_missing_and_truncated_files():
    names = sorted(path.name for path in MODEL.path.iterdir())
    assert len(names) == 3 and "manifest.json" in names
    for name in names:
        file = copy_artefact() / name
        file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
        assert_mentions(run_damaged(file.parent), file)
        file.unlink()
        assert_mentions(run_damaged(file.parent), file, "No such file")


def test_foreign_manifest():
    def run_edited(edit):
        path = copy_artefact() / "manifest.json"
        manifest = json.loads(path.read_text())
        edit(manifest)
        path.write_text(json.dumps(manifest))
        return run_damaged(path.parent)

    assert_mentions(run_edited(lambda m: m.update(format=999)), "manifest.json", "999")
    assert_mentions(run_edited(lambda m: m.pop("stages")), "manifest.json", "stages")
    message = run_edited(lambda m: m["target"]["features"].append("warp-drive"))
    assert_mentions(message, "needs warp-drive", "--target-cpu")


def test_only_an_artefact_is_replaced():
    artefact = copy_artefact()
    invoke("baton-compile", SOURCE, "-o", artefact, "--stages=3")
    replaced = (artefact / "manifest.json").read_text()
    assert len(json.loads(replaced)["stages"]) == 3
    invoke("baton-compile", harness.save_source("nonsense"), "-o", artefact, status=1)
    assert (artefact / "manifest.json").read_text() == replaced
    (artefact / "notes.txt").touch()
    done = invoke("baton-compile", SOURCE, "-o", artefact, status=1)
    assert_mentions(done.stderr, artefact, "not replaced")
    assert (artefact / "notes.txt").exists()


harness.main()
