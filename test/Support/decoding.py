"""Compares a generator with transformers' own decoding."""

import torch

import baton

#: Where transformers' two best logits are this close, rounding may choose either.
TIE = 1e-4


def make_prompts(lengths, vocabulary=100, seed=0):
    random = torch.Generator().manual_seed(seed)
    return [torch.randint(3, vocabulary, (n,), generator=random).tolist() for n in lengths]


@torch.no_grad()
def assert_greedy(model, prompt, tokens, tie=TIE):
    """One pass over the whole sequence tells what is likeliest after each of its tokens."""
    ids = torch.tensor([prompt + tokens[:-1]])
    logits = model(input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False).logits
    logits = logits[0, len(prompt) - 1 :].float()
    behind = logits.max(1).values - logits[range(len(tokens)), tokens]
    assert behind.max() <= tie, f"{tokens} are not {logits.argmax(1).tolist()} after {len(prompt)}"


def check(model, lengths, count, tie=TIE, **options):
    """With fewer places than prompts, the later ones join as the earlier leave."""
    generator = baton.Generator(model, **{"max_length": 512, "max_sequences": 3, **options})
    prompts = make_prompts(lengths)
    early = generator.stream(prompts[:1], count + 3, ignore_eos=True)
    first = [next(early)[1] for _ in range(2)]
    others = generator.generate(prompts[1:], count, ignore_eos=True)
    first += [token for _, token in early]
    assert [len(tokens) for tokens in (first, *others)] == [count + 3] + [count] * len(others)
    for prompt, tokens in zip(prompts, (first, *others), strict=True):
        assert_greedy(model, prompt, tokens, tie)
    assert (generator.report["compiles"], generator.report["used_pages"]) == (1, 0)
    return generator
