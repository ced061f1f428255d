"""Tokens a second when SmolLM2 generates, beside llama.cpp and transformers."""

import statistics
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM

from generator_process import Generate, Result, Tokens, start_generator
from harness import MPIRUN, over_link, print_speedup
from llama_cpp_peer import LlamaCpp
from subjects import SMOLLM2

PROMPT, NEW, SEQUENCES = 256, 64, 8

_LIMITS: dict[str, Any] = {"max_length": 512, "max_sequences": SEQUENCES}
_ENCODINGS = {"int8": "Q8_0", "int4": "Q4_0"}
_FLASH = {f"flash attention {state}": ["-fa", state] for state in ("on", "off")}
_PHASES = ("prefill", "decode")

# Each contender's tokens a second, round by round.
Rates = dict[str, list[float]]


class _Clock:
    """A streamer for transformers, which puts the prompts and then each step's tokens."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, tokens: torch.Tensor) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


class _Subject:
    def __init__(self) -> None:
        files = ["*.json", "*.safetensors", "*.txt"]
        self.checkpoint = Path(snapshot_download(SMOLLM2, allow_patterns=files))
        self.model = AutoModelForCausalLM.from_pretrained(self.checkpoint, dtype=torch.float32)
        self.model.generation_config.eos_token_id = None
        self._random = np.random.default_rng(0)
        torch.set_num_threads(2)

    def draw(self, sequences: int, length: int = PROMPT) -> Tokens:
        """New prompts each time, so that no prefix can be shared."""
        shape = (sequences, length)
        return list(self._random.integers(self.model.config.vocab_size, size=shape).tolist())

    def generate(self, prompts: Tokens, new: int) -> Result:
        ids, clock = torch.tensor(prompts), _Clock()
        settings = {"max_new_tokens": new, "do_sample": False, "streamer": clock}
        with torch.inference_mode():
            output = self.model.generate(ids, attention_mask=torch.ones_like(ids), **settings)
        start, first, *_, last = clock.times
        rates = ids.numel() / (first - start), len(ids) * (new - 1) / (last - first)
        return Result(*rates, output[:, -new:].tolist())

    def check(self, name: str, generate: Generate, exact: bool) -> None:
        """Also warms up. Rounded weights change some choices, but a wrong program changes all."""
        prompts, new = self.draw(SEQUENCES, 32), 16
        tokens = generate(prompts, new).tokens
        if exact:
            if tokens != self.generate(prompts, new).tokens:
                raise SystemExit(f"{name} does not give transformers' tokens")
            print(f"- {name} gives transformers' tokens", flush=True)
            return
        with torch.inference_mode():
            ids = torch.cat([torch.tensor(prompts), torch.tensor(tokens)], 1)
            best = self.model(ids[:, :-1], logits_to_keep=new).logits.argmax(-1)
        share = (best == ids[:, -new:]).float().mean().item()
        print(f"- {name}: {share:.0%} of its tokens are also the choice in f32", flush=True)
        if share < 0.25:
            raise SystemExit(f"{name} is wrong")


def _as_contender(measure: Callable[[tuple[int, int, int]], tuple[float, float]]) -> Generate:
    return lambda prompts, new: Result(*measure((len(prompts), len(prompts[0]), new)), [])


def _race(
    subject: _Subject, contenders: dict[str, Generate], sequences: int, rounds: int
) -> dict[str, list[Result]]:
    results: dict[str, list[Result]] = {name: [] for name in contenders}
    for _ in range(rounds):
        prompts = subject.draw(sequences)
        for name, generate in contenders.items():
            results[name].append(generate(prompts, NEW))
    return results


def _get_rates(results: dict[str, list[Result]], phase: str) -> Rates:
    return {name: [getattr(result, phase) for result in each] for name, each in results.items()}


def _print_table(title: str, results: dict[str, list[Result]]) -> None:
    print(f"\n### {title}\n\n| Tokens a second | Prefill | Range | Decode | Range |")
    print("|---|---|---|---|---|")
    columns = [_get_rates(results, phase) for phase in _PHASES]
    for name in results:
        rows = (column[name] for column in columns)
        cells = (f"{statistics.median(r):.0f} | {min(r):.0f} to {max(r):.0f}" for r in rows)
        print(f"| {name} | {' | '.join(cells)} |")
    print(flush=True)


def _print_ratio(rates: Rates, ours: str, peers: Iterable[str]) -> None:
    best = max(peers, key=lambda name: statistics.median(rates[name]))
    print_speedup({name: [1 / rate for rate in rates[name]] for name in (ours, best)}, ours, best)


def run_threads(directory: Path, rounds: int) -> None:
    subject = _Subject()
    llama = LlamaCpp(directory, subject.checkpoint)
    with ExitStack() as stack:
        start = partial(start_generator, subject.checkpoint, stages=1, threads=2, **_LIMITS)
        ours = {
            f"Baton, {quantize or 'f32'}": stack.enter_context(start(quantize=quantize))
            for quantize in (*_ENCODINGS, None)
        }
        peers: dict[str, dict[str, Generate]] = {
            f"Baton, {quantize}": {
                f"llama.cpp, {encoding}, {setting}": _as_contender(
                    partial(llama.measure, encoding, flags=["-t", "2", *flags])
                )
                for setting, flags in _FLASH.items()
            }
            for quantize, encoding in _ENCODINGS.items()
        }
        peers["Baton, f32"] = {"transformers, f32": subject.generate}

        print("\n### The answers on two threads\n")
        contenders: dict[str, Generate] = {}
        for name, generate in ours.items():
            subject.check(name, generate, exact=name == "Baton, f32")
            contenders |= {name: generate, **peers[name]}
        for sequences in (1, SEQUENCES):
            results = _race(subject, contenders, sequences, rounds)
            _print_table(f"{sequences} x {PROMPT} tokens, then {NEW} more, on two threads", results)
            pairs = zip(results["Baton, f32"], results["transformers, f32"], strict=True)
            same = [a == b for x, y in pairs for a, b in zip(x.tokens, y.tokens, strict=True)]
            print(f"In f32, {sum(same)} of {len(same)} sequences equal transformers'.")
            for phase in _PHASES:
                print(f"\nIn {phase}:\n")
                for name in ours:
                    _print_ratio(_get_rates(results, phase), name, peers[name])


def _choose_rpc(llama: LlamaCpp, layers: int, link: list[str]) -> tuple[str, Generate]:
    """The fastest in a short trial of decoding, for which one prompt is copied to all sequences."""
    # The client can keep the last product, so that no logits cross the link.
    keep = ["-ot", r"^(output|token_embd)\.weight=CPU"]
    layouts = {
        "half the layers on a server": (1, ["-ngl", str(layers // 2 + 1), *keep]),
        "two servers": (2, ["-ngl", str(layers + 1), *keep]),
    }
    settings = {
        f"llama.cpp RPC, {layout}, {setting}": (servers, [*flags, *flash])
        for layout, (servers, flags) in layouts.items()
        for setting, flash in _FLASH.items()
    }
    settings["llama.cpp RPC, two servers that split each tensor"] = 2, ["-sm", "tensor"]
    measure = partial(llama.measure_split, _ENCODINGS["int8"], namespace=link)
    print("\n### A trial of llama.cpp's RPC\n")
    rates = {}
    for name, (servers, flags) in settings.items():
        _, rates[name] = measure((SEQUENCES, PROMPT, NEW // 2), [*flags, "-pps"], servers)
        print(f"- {name}: {rates[name]:.0f} tokens a second", flush=True)
    best = max(rates, key=rates.__getitem__)
    servers, flags = settings[best]
    return best, _as_contender(partial(measure, flags=flags, servers=servers))


def run_stages(directory: Path, rounds: int) -> None:
    subject, mpirun = _Subject(), over_link("1gbit")
    link = mpirun[: mpirun.index(MPIRUN[0])]
    llama = LlamaCpp(directory, subject.checkpoint)
    peer, rpc = _choose_rpc(llama, subject.model.config.num_hidden_layers, link)
    layouts: dict[str, dict[str, Any]] = {
        "Baton, 1 stage on one core": {"stages": 1, "pinned": True},
        "Baton, 2 stages on threads": {"stages": 2},
        "Baton, 2 stages over the link": {"stages": 2, "pinned": True, "mpirun": mpirun},
    }
    with ExitStack() as stack:
        start = partial(start_generator, subject.checkpoint, threads=1, quantize="int8", **_LIMITS)
        ours = {name: stack.enter_context(start(**layout)) for name, layout in layouts.items()}
        print("\n### The answers in stages\n")
        for name, generate in ours.items():
            subject.check(name, generate, exact=False)
        results = _race(subject, {**ours, peer: rpc}, SEQUENCES, rounds)
    _print_table(f"{SEQUENCES} x {PROMPT} tokens, then {NEW} more, in 8 bits and stages", results)
    alone, threads, processes = layouts
    print("In decode:\n")
    for name, other in ((threads, alone), (processes, alone), (processes, peer)):
        _print_ratio(_get_rates(results, "decode"), name, [other])


def run(directory: Path, rounds: int) -> None:
    run_threads(directory, rounds)
    run_stages(directory, rounds)
