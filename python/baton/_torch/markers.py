"""The operators that stand for the markers in a traced graph.

They give no result, so a tensor keeps its identity, and a later change in place still reaches it.
"""

import torch

_library = torch.library.Library("baton", "DEF")
for _schema in ("cut(Tensor x)", "yield_to(Tensor x, str schedule)", "offload(str key, Tensor x)"):
    _name = _library.define(f"{_schema} -> ()")
    _library.impl(_name, lambda *_: None, "CompositeExplicitAutograd")
    torch.library.register_fake(f"baton::{_name}", lambda *_: None, lib=_library)
    torch.fx.node.has_side_effect(getattr(torch.ops.baton, _name).default)

cut = torch.ops.baton.cut.default
yield_ = torch.ops.baton.yield_to.default
offload = torch.ops.baton.offload.default
