# RUN: %torch %s
"""Published models give transformers' tokens, and the manual's commands stream their text."""

import os
import re
import sys

import torch
import transformers

import baton
import harness
from harness import ROOT, invoke, new_directory
from hosts import HOSTS, find_namespace

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"


def load(name):
    try:
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        return model, transformers.AutoTokenizer.from_pretrained(name)
    except OSError:
        return print(f"skipped: {name} cannot be downloaded")


def test_two_hundred_greedy_tokens():
    for name in ("openai-community/gpt2", CHAT):
        if not (loaded := load(name)):
            continue
        model, tokenizer = loaded
        prompt = tokenizer("The history of the relay race begins", return_tensors="pt")
        wanted = model.generate(**prompt, max_new_tokens=200, do_sample=False, eos_token_id=-1)
        ids = prompt["input_ids"][0].tolist()
        generator = baton.Generator(name, stages=2, max_length=2048)
        assert generator.generate([ids], 200, ignore_eos=True) == [wanted[0, len(ids) :].tolist()]


def test_the_tutorial_streams_from_two_hosts():
    place = new_directory()
    (place / "baton").write_text(f'#!/bin/sh\nexec {sys.executable} -m baton "$@"\n')
    (place / "baton").chmod(0o755)
    path = f"{place}:{os.environ['PATH']}:/usr/sbin:/sbin"
    environment = os.environ | {"PATH": path, "HF_HUB_OFFLINE": "1"}
    if not (namespace := find_namespace(environment)):
        return print("skipped: there is no way to make a network namespace")
    if not load(CHAT):
        return None
    command = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)[-1]
    script = HOSTS.replace("sleep 120", "sleep 600") + command
    text = invoke(*namespace, "sh", "-ec", script, cwd=place, env=environment, timeout=600).stdout
    assert "baton" in text and 10 < len(text.split()) <= 40, text


harness.main()
