"""A convolution or a batch norm as it is just now, read so that any change will be seen."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd

from faltung._keywords import Math
from faltung.torch import _kinds, _unfused
from faltung.torch._bound import is_ours
from faltung.torch._geometry import Call
from faltung.torch._graph import UnprovableError
from faltung.torch._guards import MISSING, Guards
from faltung.torch._packing import Sources


@dataclass(frozen=True, eq=False)
class Conv:
    module: Any
    kind: _kinds.ConvKind
    weight: Tensor
    bias: Tensor | None
    call: Call
    padding_mode: str
    math: Math
    followed_by = ()

    def __call__(self, x: Any) -> Any:
        return _unfused.convolve(self.module, self.kind, self.math, x)


@dataclass(frozen=True, eq=False)
class Norm:
    module: nn.Module
    forward: _kinds.NormForward
    rank: int
    tensors: dict[str, Tensor]
    eps: float
    followed_by: tuple[str, ...]

    def __call__(self, x: Any) -> Any:
        return self.forward(self.module, x)


def sources(conv: Conv, norm: Norm | None) -> Sources:
    plain = Sources(conv.weight, conv.bias, conv.module.transposed, conv.call.groups)
    if norm is None:
        return plain
    return plain._replace(
        mean=norm.tensors["running_mean"],
        variance=norm.tensors["running_var"],
        norm_weight=norm.tensors.get("weight"),
        norm_bias=norm.tensors.get("bias"),
        eps=norm.eps,
    )


def can_fold(conv: Conv, norm: Norm) -> bool:
    return conv.weight.dim() == norm.rank + 2 and sources(conv, norm).agree()


def may_do_more(module: nn.Module) -> UnprovableError:
    return UnprovableError(f"is a {type(module).__name__}, which may do more; PyTorch runs it")


def read(module: nn.Module, guards: Guards) -> Conv | Norm | None:
    """Raises UnprovableError for a convolution or a batch norm that cannot be fused just now."""
    if not isinstance(module, _ConvNd) and not _kinds.is_norm(module):
        return None
    if guards.entry(vars(module), "training"):
        raise UnprovableError("is in training mode")
    return _read_conv(module, guards) if isinstance(module, _ConvNd) else _read_norm(module, guards)


def _stored(module: nn.Module, name: str, guards: Guards) -> Any:
    """A parameter or a buffer whose changes can be seen, or None."""
    tensor = guards.registered(module, name)
    if tensor is MISSING or guards.entry(vars(module), name) is not MISSING:
        raise UnprovableError(f"computes its {name}, which is packed on each call")
    if tensor is not None and type(tensor) not in _unfused.PLAIN:
        raise UnprovableError(f"has a {name} whose changes cannot be seen")
    return tensor


def _read_conv(module: _ConvNd, guards: Guards) -> Conv:
    def setting(name: str) -> Any:
        value = guards.entry(vars(module), name)
        if isinstance(value, list):
            guards.contents(value)
        return value

    kind = _kinds.conv_kind(module)
    if kind is None:
        raise may_do_more(module)
    kind.watch(module, guards)
    forward = setting("forward")
    if not is_ours(forward, module) or not kind.is_unaltered(module):
        raise UnprovableError("is patched, or was added after optimize; PyTorch runs it")
    weight, bias = _stored(module, "weight", guards), _stored(module, "bias", guards)
    call = Call(*map(setting, ("stride", "padding", "dilation", "groups")))
    if module.transposed:
        call = call._replace(output_padding=setting("output_padding"))
    if setting("padding_mode") != "zeros":
        setting("_reversed_padding_repeated_twice")
    return Conv(module, kind, weight, bias, call, module.padding_mode, forward.math)


def _read_norm(module: nn.Module, guards: Guards) -> Norm:
    kind, forward = _kinds.norm_kind(module, guards)
    names = ["weight", "bias", "running_mean", "running_var"]
    tensors = {name: t for name in names if (t := _stored(module, name, guards)) is not None}
    if "running_mean" not in tensors or "running_var" not in tensors:
        raise UnprovableError("has no running statistics")
    eps = guards.entry(vars(module), "eps")
    return Norm(module, forward, kind.rank, tensors, eps, kind.followed_by)
