"""What each process of a job does to generate."""

import sys
from pathlib import Path

import zoo

from decoding import assert_greedy, check, make_prompts
from torch_models import refuse

model = zoo.gemma2()[0]
generator = check(model, [5, 1, 170, 33], 12, timeout=60)
assert (generator.report["transport"], generator.report["ranks"]) == (sys.argv[1], 2)
refuse(lambda: generator.generate([[5, 6 + generator.rank]], 2), "must make the same calls")
refuse(lambda: generator.generate([[5], []], 2), "prompt 1: the prompt is empty")
prompt = make_prompts([9])[0]
tokens = [token for _, token in generator.stream([prompt], 5, ignore_eos=True)]
assert_greedy(model, prompt, tokens)
# Only the last rank draws, so all agree even without a seed.
drawn = generator.generate([prompt], 8, temperature=1, ignore_eos=True)[0]
generator.generate([prompt + drawn], 1)
generator.save("saved.baton")
assert Path("saved.baton/params.safetensors").exists()
print(f"rank {generator.rank} is done")
