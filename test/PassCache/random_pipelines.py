# RUN: %python %s
"""Random pipelines of upstream passes, with random edits between runs, never see the cache.

Usage: random_pipelines.py [SEEDS]
"""

import random
import sys
from functools import partial

import harness
from caching import ALWAYS, Cache, function

ON_FUNCTIONS = """canonicalize canonicalize{top-down=false}
canonicalize{region-simplify=aggressive} cse sccp loop-invariant-code-motion
control-flow-sink convert-scf-to-cf lower-affine mem2reg
affine-loop-unroll{unroll-factor=2} affine-loop-unroll{unroll-factor=3}
affine-loop-tile{tile-size=4} affine-scalrep scf-for-to-while int-range-optimizations
linalg-generalize-named-ops arith-expand linalg-fuse-elementwise-ops
convert-elementwise-to-linalg strip-debuginfo convert-arith-to-llvm
convert-linalg-to-loops generate-runtime-verification""".split()
ON_MODULES = """inline symbol-dce symbol-privatize{exclude=f0} duplicate-function-elimination
one-shot-bufferize{bufferize-function-boundaries} convert-func-to-llvm convert-math-to-libm
buffer-deallocation-pipeline print-op-stats""".split()


def tensors(name, constant):
    values = [float(constant + i) for i in range(300)]
    return f"""func.func @{name}(%x: tensor<300xf32>) -> tensor<300xf32> {{
  %w = arith.constant dense<{values}> : tensor<300xf32>
  %a = arith.addf %x, %w : tensor<300xf32> loc("sum"("model.py":{constant}:1))
  %b = math.tanh %a : tensor<300xf32>
  %c = linalg.mul ins(%a, %b : tensor<300xf32>, tensor<300xf32>)
                  outs(%x : tensor<300xf32>) -> tensor<300xf32>
  return %c : tensor<300xf32>
}}
"""


def loops(name, constant):
    return f"""memref.global "private" constant @{name}_k : memref<f32> = dense<{constant}.0>
func.func @{name}(%m: memref<16xf32>) {{
  %g = memref.get_global @{name}_k : memref<f32>
  affine.for %i = 0 to 15 {{
    %k = memref.load %g[] : memref<f32>
    %v = affine.load %m[%i + 1] : memref<16xf32>
    %e = math.erf %v : f32
    %s = arith.addf %e, %k : f32
    affine.store %s, %m[%i] : memref<16xf32>
  }}
  return
}}
"""


def choose_step(rng):
    if rng.random() < 0.4:
        return rng.choice(ON_MODULES + ON_FUNCTIONS[:5])
    return f"func.func({','.join(rng.choices(ON_FUNCTIONS, k=rng.randint(1, 3)))})"


def try_seed(seed):
    rng = random.Random(seed)
    makers = [function, partial(function, calls="f0"), tensors, loops]
    parts = [[function, "f0", 1, 0]] + [[rng.choice(makers), f"f{i}", i, 0] for i in range(1, 6)]
    steps = [choose_step(rng) for _ in range(rng.randint(2, 5))]
    cache = Cache()
    hits = 0
    for turn in range(6):
        source = "".join("\n" * gap + make(name, k) for make, name, k, gap in parts)
        flags = [f"--pass-pipeline=builtin.module({','.join(steps)})"]
        flags += [ALWAYS] * (turn == 0 or rng.random() < 0.7)
        flags += ["--mlir-disable-threading"] * (rng.random() < 0.3)
        report = cache.opt(source, *flags, status=None)
        hits += report["hits"] if report else 0
        edit = rng.randrange(6)
        if edit < 2:
            rng.choice(parts)[2 + edit] = rng.randint(1, 3)
        elif edit == 2:
            rng.shuffle(parts)
        elif edit == 3:
            steps[rng.randrange(len(steps))] = choose_step(rng)
        elif edit == 4:
            steps.append(choose_step(rng))
    all_hits.append(hits)


def check_that_the_cache_took_part():
    assert sum(hits > 0 for hits in all_hits) > len(all_hits) * 0.8


all_hits = []
seeds = range(int(sys.argv[1]) if sys.argv[1:] else 25)
cases = {f"seed{seed}": partial(try_seed, seed) for seed in seeds}
harness.run_cases(cases | {"hits": check_that_the_cache_took_part}, [])
