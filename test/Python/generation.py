# RUN: %torch %s
"""What a generator does beyond greedy tokens: sampling, sharing, limits, text and the command."""

import json
import os
import sys
import threading
from collections import Counter
from pathlib import Path

import tokenizers
import torch
import transformers

import baton
import harness
from decoding import assert_greedy, check, make_prompts
from harness import assert_mentions, invoke, new_directory
from torch_models import refuse

sys.path.append(str(Path(__file__).with_name("Inputs")))
import zoo

MODEL = zoo.llama()[0]
GENERATOR = baton.Generator(MODEL, stages=2, max_length=200, max_sequences=4, cache_tokens=320)


def generate(prompts, count=8, **sampling):
    return GENERATOR.generate(prompts, count, **{"ignore_eos": True, **sampling})


def test_end_tokens_as_in_transformers():
    prompts = make_prompts([3, 9, 20])
    end = generate(prompts)[1][3]
    for prompt, got in zip(
        prompts, generate(prompts, ignore_eos=False, end_tokens=[end]), strict=True
    ):
        wanted = MODEL.generate(torch.tensor([prompt]), max_new_tokens=8, eos_token_id=[2, end])
        assert got == wanted[0, len(prompt) :].tolist()
    assert generate(prompts, 0) == [[], [], []]
    assert len(generate(prompts[2:], None)[0]) == 180
    report = GENERATOR.report
    assert (
        abs(report["prefill_seconds"] + report["decode_seconds"] - report["run_seconds"][0]) < 1e-9
    )
    assert "<svg" in GENERATOR.timeline()


@torch.no_grad()
def test_draws_follow_transformers_distribution():
    prompt, draws = make_prompts([4])[0], 3000
    logits = MODEL(torch.tensor([prompt])).logits[:, -1]
    for temperature, top_k, top_p in [(0.7, None, None), (1.5, 7, None), (1, 30, 0.6)]:
        scores = logits / temperature
        scores = transformers.TopKLogitsWarper(top_k or 100)(None, scores)
        wanted = transformers.TopPLogitsWarper(top_p or 1.0)(None, scores).softmax(1)[0] * draws
        settings = dict(temperature=temperature, top_k=top_k, top_p=top_p, seed=range(draws))
        counts = Counter(token for (token,) in generate([prompt] * draws, 1, **settings))
        for token, mean in enumerate(wanted.tolist()):
            assert abs(counts[token] - mean) <= 5 * mean**0.5 + 2 * (mean > 0), (token, mean)


def test_a_sequence_does_not_depend_on_the_others():
    prompts = make_prompts([5, 40, 1, 17, 23, 8])
    together = generate(prompts, 20, temperature=1, seed=7)
    assert together == [generate([each], 20, temperature=1, seed=7)[0] for each in prompts]
    assert together != generate(prompts, 20, temperature=1, seed=8)
    assert generate(prompts, 20, temperature=1) != generate(prompts, 20, temperature=1)


def test_prefixes_share_their_pages():
    common, *ends = make_prompts([96, 3, 9, 1, 5], seed=5)
    prompts = [common + end for end in ends]
    for prompt, tokens in zip(prompts, generate(prompts), strict=True):
        assert_greedy(MODEL, prompt, tokens)
    assert (GENERATOR.report["shared_tokens"], GENERATOR.report["peak_pages"]) == (3 * 96, 6 + 4)
    assert_greedy(MODEL, common, generate([common])[0])
    assert GENERATOR.report["shared_tokens"] == 80


def test_sequences_wait_for_pages():
    prompts = make_prompts([150, 120, 140, 10, 170], seed=6)
    for prompt, tokens in zip(prompts, generate(prompts, 25), strict=True):
        assert_greedy(MODEL, prompt, tokens)
    assert GENERATOR.report["peak_pages"] <= GENERATOR.report["pages"] == 20


def test_a_window_frees_its_pages():
    model = zoo.mistral()[0]
    generator = baton.Generator(model, max_length=2000, max_sequences=1)
    assert_greedy(model, [5], generator.generate([[5]], 300, ignore_eos=True)[0])
    assert generator.report["peak_pages"] == 2
    long = make_prompts([1500])[0]
    for _ in range(2):
        assert_greedy(model, long, generator.generate([long], 3, ignore_eos=True)[0])
    assert generator.report["shared_tokens"] == 1488 and generator.report["pages"] < 20


def test_refused_prompts_spare_the_others():
    good = make_prompts([6])[0]
    try:
        generate([[], good, [3] * 200, [4, 100], [-1], [2**70], 7, [1.5], "text"])
    except baton.PromptError as error:
        assert error.results == [None, *generate([good]), *[None] * 7]
        words = ["empty", "200 tokens", "vocabulary of 100", "is -1", "vocabulary"]
        words += ["a list of its own", "a list of integers", "tokenizer="]
        for index, word in zip(sorted(error.causes), words, strict=True):
            assert_mentions(error.causes[index], word)
    else:
        raise AssertionError("nothing was refused")
    for wrong in [
        {"temperature": -1},
        {"top_k": 0.5},
        {"top_p": 2},
        {"seed": [1, 2]},
        {"beams": 2},
    ]:
        refuse(lambda wrong=wrong: generate([good], **wrong), f"{next(iter(wrong))}=")


def test_models_that_are_refused():
    mamba = zoo.hf("MambaForCausalLM", zoo.TOKENS, hidden_size=16, num_hidden_layers=1)().eval()
    hybrid = zoo.hf("Lfm2ForCausalLM", zoo.GROUPED, layer_types=["conv", "full_attention"])().eval()
    for model in (mamba, hybrid):
        refuse(lambda model=model: baton.Generator(model), type(model).__name__, "not a KV cache")
    both_ways = zoo.hf("LlamaForCausalLM", zoo.GROUPED, is_causal=False)().eval()
    refuse(lambda: baton.Generator(both_ways), "attend to later ones")
    refuse(lambda: baton.Generator(zoo.t5()[0]), "has an encoder")
    refuse(lambda: baton.Generator(zoo.bert()[0]), "pass a causal language model")
    refuse(lambda: baton.Generator(new_directory()), "cannot load a causal language model")


def test_streams_and_threads_run_together():
    prompts = make_prompts([30, 4, 11, 19], seed=8)
    wanted, results = generate(prompts, 30), {}
    stream = GENERATOR.stream(prompts, 30, ignore_eos=True)
    assert next(stream) == (0, wanted[0][0])
    stream.close()
    assert GENERATOR.report["used_pages"] == 0

    def work(index):
        results[index] = generate([prompts[index]], 30)[0]

    threads = [threading.Thread(target=work, args=[index]) for index in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert [results[index] for index in range(4)] == wanted
    GENERATOR.close()
    assert generate(prompts, 30) == wanted


def test_new_weights_and_one_that_is_not_finite():
    model = zoo.Entry(
        zoo.hf("BloomForCausalLM", zoo.TOKENS, zoo.STACK, tie_word_embeddings=False), zoo.prompts
    )()[0]
    generator = baton.Generator(model, max_length=64, stages=2)
    prompt = make_prompts([20], vocabulary=99)[0]
    generator.generate([prompt], 4)
    zoo.randomise(model, 1, 1.0)
    model.get_input_embeddings().weight.detach()[99] = torch.nan
    try:
        generator.generate([[*prompt, 99], prompt], 1)
    except baton.PromptError as error:
        assert list(error.causes) == [0] and "not finite" in error.causes[0]
        assert_greedy(model, prompt, error.results[1])
    else:
        raise AssertionError("nothing was refused")


def test_memory_is_flat():
    def measure(first):
        for seed in range(first, first + 50):
            generate(make_prompts([1 + (7 * i) % 40 for i in range(100)], seed=seed), 2)
            assert GENERATOR.report["used_pages"] == 0
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    before = measure(0)
    assert measure(50) - before < 1 << 20


def test_narrow_weights_and_a_budget():
    model = zoo.llama()[0]
    check(model, [5, 30], 10, tie=0.1, quantize="int8")
    check(model, [5, 30], 10, memory_budget="4M", max_length=64)
    check(model.bfloat16(), [5, 30], 10, tie=0.2)


def save_with_tokenizer(model):
    """Its tokens are bytes, of which a character may take several."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    core = tokenizers.Tokenizer(tokenizers.models.BPE({c: i for i, c in enumerate(alphabet)}, []))
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    template = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}>"
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, chat_template=template)
    folder = new_directory()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder, tokenizer


def test_text_from_a_folder_and_from_the_command():
    settings = dict(vocab_size=256, tie_word_embeddings=True)
    model = zoo.Entry(zoo.hf("LlamaForCausalLM", zoo.GROUPED, **settings), zoo.prompts, 3)()[0]
    folder, tokenizer = save_with_tokenizer(model.bfloat16())
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    generator = baton.Generator(folder, max_length=128)
    drawn = dict(max_new_tokens=60, temperature=2.0, seed=1, ignore_eos=True)
    for prompt, text in [("héllo", "héllo"), ([{"role": "user", "content": "hi"}], "[user]hi>")]:
        ids = tokenizer(text)["input_ids"]
        assert_greedy(model, ids, generator.generate([ids], 20)[0])
        wanted = tokenizer.decode(generator.generate([ids], **drawn)[0])
        assert generator.generate([prompt], **drawn) == [wanted]
        assert "".join(piece for _, piece in generator.stream([prompt], **drawn)) == wanted
    assert generator.generate("hi", chat=True, **drawn) == wanted
    command = [sys.executable, "-m", "baton", "generate", folder, "hi", "--max-length=128"]
    command += ["--max-new-tokens=60", "--temperature=2", "--seed=1", "--ignore-eos"]
    command += ["--report", report := folder / "report.json"]
    script = '"$@" > out; echo'
    invoke("sh", "-c", script, "-", *command, "--stages=2", cwd=folder)
    assert (folder / "out").read_bytes().decode() == wanted + "\n"
    assert json.loads(report.read_text())["ranks"] == 2
    assert_mentions(invoke(*command, "--top-p=7", status=1).stderr, "top_p= takes")


harness.main()
