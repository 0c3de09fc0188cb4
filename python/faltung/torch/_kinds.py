"""Which modules are known to compute a plain convolution or batch norm.

A class's name proves nothing: a subclass may do more, a library may patch PyTorch's classes, and a
new release may rewrite a forward. So the code that would run is what is checked.
"""

import functools
import hashlib
import inspect
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F  # noqa: N812
from torch.nn.utils.parametrize import type_before_parametrizations

from faltung.torch._graph import UnprovableError
from faltung.torch._guards import Guards

_CONV_METHODS = ("forward", "_conv_forward", "_output_padding")
_PATCHED = object()  # before this module was imported; it matches no function

NormForward = Callable[[nn.Module, Tensor], Tensor]


def _unpatched(function: Any, home: str) -> Any:
    """The function if the module `home` defined it, and else _PATCHED."""
    is_own = function is None or getattr(function, "__globals__", None) is vars(sys.modules[home])
    return function if is_own else _PATCHED


class ConvKind:
    """One of PyTorch's six classes, with the code that it runs."""

    def __init__(self, base: type[nn.Module], function_name: str) -> None:
        self.base, self.function_name = base, function_name
        self._function = getattr(torch._C._VariableFunctions, function_name)
        self._methods = [
            (name, _unpatched(getattr(base, name, None), base.__module__)) for name in _CONV_METHODS
        ]

    def is_unaltered(self, module: nn.Module) -> bool:
        """Whether the class's forward would run nothing but PyTorch's own code."""
        kind, state = type(module), vars(module)
        for name, method in self._methods:
            if getattr(kind, name, None) is not method or (name != "forward" and name in state):
                return False
        return getattr(F, self.function_name) is self._function

    def watch(self, module: nn.Module, guards: Guards) -> None:
        """Notes all that `conv_kind` and `is_unaltered` look at."""
        for name in _CONV_METHODS:
            guards.attribute(type(module), name)
            guards.entry(vars(module), name)
        guards.entry(vars(F), self.function_name)
        for added in _added_classes(type(module), self.base):
            guards.size(vars(added))


_CONVS = (
    ConvKind(nn.Conv1d, "conv1d"),
    ConvKind(nn.Conv2d, "conv2d"),
    ConvKind(nn.Conv3d, "conv3d"),
    ConvKind(nn.ConvTranspose1d, "conv_transpose1d"),
    ConvKind(nn.ConvTranspose2d, "conv_transpose2d"),
    ConvKind(nn.ConvTranspose3d, "conv_transpose3d"),
)

# What a subclass may define again: three methods that no call reaches, and Python's bookkeeping.
_FREE_NAMES = (
    *("__init__", "reset_parameters", "extra_repr"),
    *("__module__", "__doc__", "__annotations__", "__dict__", "__weakref__", "__slotnames__"),
    *("__firstlineno__", "__static_attributes__", "__annotate_func__", "__annotations_cache__"),
)
# These matter although PyTorch's classes lack them.
_RESERVED_NAMES = ("weight", "bias", "__copy__", "__deepcopy__")


def _added_classes(kind: type, base: type) -> list[type]:
    return [added for added in kind.__mro__ if added not in base.__mro__]


def _hides_nothing(name: str, value: object, base: type) -> bool:
    if name in _FREE_NAMES:
        return True
    # A property, unlike a method or a constant, can hide an attribute of the instance.
    return not (inspect.isdatadescriptor(value) or hasattr(base, name) or name in _RESERVED_NAMES)


def conv_kind(module: nn.Module) -> ConvKind | None:
    """For PyTorch's convolutions, and subclasses that override no part of them."""
    kind = type_before_parametrizations(module)
    if is_pytorchs(module):  # a lazy layer changes its class on the first call
        kind = getattr(kind, "cls_to_become", None) or kind
    for conv in _CONVS:
        if issubclass(kind, conv.base):
            added = [item for c in _added_classes(kind, conv.base) for item in vars(c).items()]
            return conv if all(_hides_nothing(*item, conv.base) for item in added) else None
    return None


class NormKind(NamedTuple):
    rank: int
    source: str | None = None  # the digest of the forward that was read, unless it is PyTorch's
    followed_by: tuple[str, ...] = ()  # the submodules that it applies to the normalised tensor


# By exact class. The digests are of torchvision 0.25 and timm 1.0.27.
_NORMS = {
    "torch.nn.modules.batchnorm.BatchNorm1d": NormKind(1),
    "torch.nn.modules.batchnorm.BatchNorm2d": NormKind(2),
    "torch.nn.modules.batchnorm.BatchNorm3d": NormKind(3),
    "torchvision.ops.misc.FrozenBatchNorm2d": NormKind(2, "f5a8942b384cc575"),
    "timm.layers.norm_act.BatchNormAct2d": NormKind(2, "9de652cad7768213", ("drop", "act")),
}
_NORM_FORWARD = _unpatched(nn.BatchNorm2d.forward, nn.BatchNorm2d.__module__)
_NORM_FUNCTION = _unpatched(F.batch_norm, F.__name__)


@functools.lru_cache(16)
def _digest(code: CodeType | None) -> str | None:
    """Of the source without comments and blank lines."""
    try:
        source = inspect.getsource(code) if code else ""
    except OSError:
        return None
    lines = (line.partition("#")[0].rstrip() for line in source.splitlines())
    return hashlib.sha256("\n".join(filter(None, lines)).encode()).hexdigest()[:16]


def is_norm(module: nn.Module) -> bool:
    return _name(module) in _NORMS


def norm_kind(module: nn.Module, guards: Guards) -> tuple[NormKind, NormForward]:
    """Of a module that `is_norm`, with the function that normalises and does no more.

    Raises UnprovableError if the module would run other code.
    """
    kind, forward = _NORMS[_name(module)], guards.attribute(type(module), "forward")
    if kind.source is None:
        known = forward is _NORM_FORWARD
    else:
        known = _digest(getattr(forward, "__code__", None)) == kind.source
    if kind.followed_by:
        forward = _NORM_FORWARD
    if (
        not known
        or forward is _PATCHED
        or guards.entry(vars(F), "batch_norm") is not _NORM_FUNCTION
    ):
        raise UnprovableError("runs code that is patched, or of an unknown version")
    return kind, forward


# Common layers that cannot be read, but are known to change no module's state.
_STATELESS = (
    "timm.layers.conv2d_same.Conv2dSame",
    "timm.layers.norm.LayerNorm2d",
    "timm.layers.pool2d_same.AvgPool2dSame",
    "timm.layers.pool2d_same.MaxPool2dSame",
    "torchvision.ops.stochastic_depth.StochasticDepth",
)


def is_pytorchs(module: nn.Module) -> bool:
    return type(module).__module__.startswith("torch.nn.modules.")


def changes_no_settings(module: nn.Module) -> bool:
    return not module._modules and (is_pytorchs(module) or _name(module) in _STATELESS)


def _name(module: nn.Module) -> str:
    return f"{type(module).__module__}.{type(module).__qualname__}"
