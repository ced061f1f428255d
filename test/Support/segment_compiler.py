"""Another compiler: upstream MLIR's naive loops, behind the calling convention of a segment."""

import os
import re

from harness import ROOT, invoke, new_directory

_LOWERING = """builtin.module(
  func.func(convert-elementwise-to-linalg), canonicalize, empty-tensor-to-alloc-tensor,
  one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops
                     function-boundary-type-conversion=identity-layout-map},
  convert-linalg-to-loops, expand-strided-metadata, lower-affine, arith-expand, convert-scf-to-cf,
  convert-math-to-llvm, convert-math-to-libm, convert-to-llvm, reconcile-unrealized-casts)"""
_PRELUDE = """#include "baton/runtime/external.h"
#include <string.h>
typedef struct { void *allocated, *data; long offset, sizes[16]; } View;
static View view(const DLTensor *t) {
  View v = {t->data, t->data, 0};
  long stride = 1;
  for (int d = t->ndim; d-- > 0; stride *= t->shape[d])
    v.sizes[d] = t->shape[d], v.sizes[t->ndim + d] = stride;
  return v;
}
"""


def _split(types):
    return [each.strip() for each in types.split(",") if each.strip()]


def _adapt(name, takes, gives):
    """A function that reads the inputs' buffers and fills the outputs', and its C caller."""
    ports = [re.sub(r"tensor<(.*)>|(.+)", r"memref<\1\2>", each) for each in (*takes, *gives)]
    ops = []
    for n, each in enumerate(takes):
        read = f"bufferization.to_tensor %p{n} restrict : {ports[n]} to {each}"
        ops.append(f"%a{n} = " + (read if "<" in each else f"memref.load %p{n}[] : {ports[n]}"))
    results = ", ".join(f"%r{n}" for n in range(len(takes), len(ports)))
    operands = ", ".join(f"%a{n}" for n in range(len(takes)))
    ops.append(f"{results} = call @body_{name}({operands}) : ({','.join(takes)})")
    ops.append(f"-> ({','.join(gives)})")
    for n, each in enumerate(gives, len(takes)):
        write = f"bufferization.materialize_in_destination %r{n} in writable %p{n}"
        write += f" : ({each}, {ports[n]}) -> ()"
        ops.append(write if "<" in each else f"memref.store %r{n}, %p{n}[] : {ports[n]}")
    kept = [" {bufferization.writable = false}"] * len(takes) + [""] * len(gives)
    arguments = ", ".join(f"%p{n}: {port}{kept[n]}" for n, port in enumerate(ports))
    head = f"func.func @on_{name}({arguments}) attributes {{llvm.emit_c_interface}} {{"
    tensors = [f"inputs + {n}" for n in range(len(takes))]
    tensors += [f"outputs + {n}" for n in range(len(gives))]
    caller = f"""void _mlir_ciface_on_{name}({", ".join(["View *"] * len(ports))});
    const char *{name}(const BatonExternalCall *call) {{
      View v[] = {{{", ".join(f"view(call->{tensor})" for tensor in tensors)}}};
      _mlir_ciface_on_{name}({", ".join(f"v + {n}" for n in range(len(ports)))});
      return 0;
    }}\n"""
    return "\n".join([head, *ops, "return }\n"]), caller


def compile_segments(outlined, lower=lambda text: text):
    """Returns a library. `lower` rewrites the foreign ops in the segments' text."""
    program = "".join(re.findall(r"^#.*\n", outlined, re.M))
    callers = _PRELUDE
    pattern = r"^  func\.func private @(stage\d+_segment\d+)\((.*?)\) -> (.*?) attributes.*?^  }\n"
    for found in re.finditer(pattern, outlined, re.M | re.S):
        name, takes, gives = found.groups()
        plain = re.sub(r" (attributes )?\{baton\.(effects|segment|sizes)[^}]*}", "", found[0])
        program += plain.replace(f"@{name}", f"@body_{name}")
        takes, gives = re.sub(r"%\w+:", "", takes), re.sub(r"\{.*?}|[()]", "", gives)
        adapter, caller = _adapt(name, _split(takes), _split(gives))
        program, callers = program + adapter, callers + caller
    pipeline = "--pass-pipeline=" + " ".join(_LOWERING.split())
    lowered = invoke("mlir-opt", pipeline, input=lower(program)).stdout
    folder = new_directory()
    invoke("mlir-translate", "--mlir-to-llvmir", "-o", folder / "code.ll", input=lowered)
    invoke("llc", "--filetype=obj", "--relocation-model=pic", "-O0", folder / "code.ll")
    includes = [f"-I{ROOT}/runtime/include", f"-I{os.environ['BATON_TEST_DLPACK']}"]
    prefix = invoke("llvm-config", "--libdir").stdout.strip()
    helpers = [f"-L{prefix}", f"-Wl,-rpath,{prefix}", "-lmlir_c_runner_utils"]
    compiler = [os.environ["CXX"], "-shared", "-fPIC", *includes, folder / "code.o", *helpers]
    invoke(*compiler, "-xc", "-", "-o", folder / "segments.so", input=callers)
    return folder / "segments.so"
