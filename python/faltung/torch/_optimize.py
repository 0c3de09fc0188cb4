"""`optimize`, which sets a few attributes on the modules themselves and replaces no object."""

import itertools
from typing import TypeVar

from torch import nn

from faltung._keywords import Math
from faltung.torch import _packing
from faltung.torch._adoption import adopt
from faltung.torch._kinds import conv_kind, is_norm

Model = TypeVar("Model", bound=nn.Module)

_COPYING = ("__getstate__", "__reduce__", "__reduce_ex__", "__deepcopy__", "__copy__")


def _may_gain(module: nn.Module) -> bool:
    if conv_kind(module) or is_norm(module):
        return True
    kind = type(module)
    # A class's own way of copying would hand the copy attributes that are bound to the original.
    if any(getattr(kind, name, None) is not getattr(nn.Module, name, None) for name in _COPYING):
        return False
    return kind.forward is not nn.Module.forward and any(map(conv_kind, module.modules()))


def require_module(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model is a {type(model).__name__}; it must be a torch.nn.Module")


def optimize(model: Model, *, math: Math = "fast") -> Model:
    """Makes the model's convolutions run on Faltung, in place, and returns the model.

    Its class, Parameters, state_dict and hooks stay, and it still trains. In eval mode, where no
    gradient is needed, weights are packed once, and batch norms, residual sums and activations are
    fused wherever that can be proved to change nothing but rounding; `report` tells where.
    The next call sees any edit of a parameter or a buffer.

    With math="strict" it uses no Winograd and keeps subnormals.
    """
    require_module(model)
    if math not in ("fast", "strict"):
        raise ValueError(f"math is {math!r}; it must be 'fast' or 'strict'")
    for module in model.modules():
        if _may_gain(module):
            adopt(module, math)
    return model


def refresh(model: nn.Module) -> None:
    """Frees the model's packed weights. The next call packs them again.

    Call it after a write through a bare address that was kept, which nothing else can notice.
    """
    require_module(model)
    _packing.forget(itertools.chain(model.parameters(), model.buffers()))
