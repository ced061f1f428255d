"""Generates with decoders on two stages, on the device that is named, and those that follow it."""

import sys
from functools import partial

import zoo
from zoo import GROUPED, STACK, TEXT, TOKENS, WINDOW, Entry, hf, prompts

from decoding import check
from harness import run_cases

# fmt: off
BATCHED = {
    "opt": hf("OPTForCausalLM", TOKENS, STACK, ffn_dim=80, word_embed_proj_dim=32),
    "gpt_oss": hf("GptOssForCausalLM", GROUPED, head_dim=8, sliding_window=WINDOW,
                  num_local_experts=4, num_experts_per_tok=2),
    "falcon": hf("FalconForCausalLM", TOKENS, STACK),
}
# These compute their attention themselves, or take positions from the length of their cache.
UNBATCHED = {
    "bloom": hf("BloomForCausalLM", TOKENS, STACK),
    "gpt_neo": hf("GPTNeoForCausalLM", TEXT, attention_types=[[["global", "local"], 1]],
                  window_size=WINDOW),
}
# fmt: on
device, *selection = sys.argv[1:]
LENGTHS, COUNT = ([5, 1, 17, 150, 33], 20) if device == "host" else ([5, 1, 18, 7], 3)


def run(entry, is_batched=True):
    generator = check(entry()[0], LENGTHS, COUNT, stages=2, device=device)
    assert (generator.report["ranks"], generator.report["device"]) == (2, device)
    assert generator.report["batched"] == is_batched


cases = {name: partial(run, zoo.MODELS[name]) for name in zoo.DECODERS}
for name, build in (BATCHED | UNBATCHED).items():
    if device == "host" or name in ("gpt_oss", "bloom"):
        cases[name] = partial(run, Entry(build, prompts), name in BATCHED)
run_cases(cases, selection)
