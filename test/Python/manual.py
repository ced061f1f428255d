# RUN: %torch %s
"""Runs the manual's Python, and those of its commands that need PyTorch."""

import os
import re
import shutil
import sys

import numpy as np
import torch
import transformers

import baton
import harness
from harness import ROOT, TINY_TRANSFORMER, invoke, new_directory


def read_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def find_command(page, start):
    (command,) = re.findall(rf"^{re.escape(start)}.*", "".join(read_blocks(page, "sh")), re.M)
    return command


def run(command, place):
    """`venv`, `python`, `torchrun` and `baton` are this interpreter's."""
    folder = place / "venv/bin"
    folder.mkdir(parents=True, exist_ok=True)
    launcher = "-m torch.distributed.run --standalone --local-addr=127.0.0.1"
    for name, words in {"python": "", "torchrun": launcher, "baton": "-m baton"}.items():
        (folder / name).write_text(f'#!/bin/sh\nexec {sys.executable} {words} "$@"\n')
        (folder / name).chmod(0o755)
    environment = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}
    return invoke("sh", "-ec", command, cwd=place, env=environment, timeout=900).stdout


def is_downloadable(name):
    try:
        return transformers.AutoConfig.from_pretrained(name)
    except OSError:
        return print(f"skipped: {name} cannot be downloaded")


def test_the_readme():
    if not is_downloadable("openai-community/gpt2"):
        return
    place = new_directory()
    check = "assert (logits - model(**inputs).logits).abs().max() < 1e-2"
    (place / "script.py").write_text(read_blocks("README.md", "python")[0] + check)
    run(find_command("README.md", "torchrun"), place)


def test_generation():
    if not is_downloadable("HuggingFaceTB/SmolLM2-135M-Instruct"):
        return
    command = find_command("README.md", "baton generate")
    assert command == find_command("docs/generation.md", "baton generate")
    printed = run(f"{command} --max-new-tokens 20", new_directory())
    assert "baton" in printed, printed
    names = {"baton": baton}
    for block in read_blocks("docs/generation.md", "python"):
        # Without a limit, an answer may go on for thousands of tokens.
        exec(block.replace('"Hello"}]])', '"Hello"}]], 8)'), names)
    assert len(names["tokens"]) == 2 and names["answer"][0].strip()


def test_the_python_page():
    os.chdir(place := new_directory())
    config = transformers.GPT2Config(n_layer=2, n_embd=8, n_head=2, use_cache=False)
    model = transformers.GPT2LMHeadModel(config)
    ids, mask = torch.randint(99, (4, 5)), torch.ones(4, 5, dtype=torch.long)
    compiling, on_meta, through_torch, exporting = read_blocks("docs/python.md", "python")
    names = {"baton": baton, "torch": torch, "model": model, "ids": ids, "mask": mask}
    exec(compiling, names)
    wanted = model(ids).logits
    torch.testing.assert_close(names["result"].logits, wanted)
    exec(exporting, names := names | {"args": (ids,), "kwargs": {}, "x": ids})
    torch.testing.assert_close(names["y"], wanted)
    model.save_pretrained("saved")
    names |= {"AutoModelForCausalLM": transformers.AutoModelForCausalLM, "config": config}
    exec(on_meta.replace("openai-community/gpt2", "saved"), names)
    torch.testing.assert_close(names["fast"](ids).logits, wanted)
    names["model"] = layers = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 8))
    exec(through_torch, names)
    with torch.no_grad():
        torch.testing.assert_close(names["fast"](x := torch.randn(4, 8)), layers.eval()(x))
    script = (
        f"import baton\nbaton.load('{TINY_TRANSFORMER}/model.mlir', weights='{TINY_TRANSFORMER}')"
    )
    (place / "script.py").write_text(script)
    run(find_command("docs/python.md", "mpirun"), place)


def test_the_tutorial_exports():
    place = new_directory()
    shutil.copytree(ROOT / "examples", place / "examples")
    (place / "mine.py").write_text(read_blocks("docs/tutorial.md", "python")[0])
    for model, folder in (("examples", "tiny"), ("mine.py", "mlp")):
        run(
            find_command("docs/tutorial.md", f"venv/bin/python examples/gpt2/export.py {model}"),
            place,
        )
        files = place / folder
        program = baton.load(files / "model.mlir", weights=files / "weights.safetensors")
        harness.assert_close(
            program(np.load(files / "input0.npy")), [np.load(files / "expected0.npy")]
        )


harness.main()
