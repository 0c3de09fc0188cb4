"""The layers and functions whose meaning is known, so that they can be fused."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F  # noqa: N812
from torch.nn.modules.conv import _ConvNd
from torch.nn.utils.parametrize import type_before_parametrizations

from faltung.torch import _unfused
from faltung.torch._geometry import Call
from faltung.torch._graph import Method, Node, UnprovableError, slots_in
from faltung.torch._guards import MISSING, Guards
from faltung.torch._native import Math

# A subclass that defines none of these, as in torchvision's video models, computes the same.
_CONV_BEHAVIOUR = (
    *("forward", "_conv_forward", "_output_padding", "weight", "bias", "transposed", "groups"),
    *("kernel_size", "stride", "padding", "padding_mode", "output_padding", "dilation"),
    *("__getattr__", "__getattribute__", "__getstate__", "__reduce__", "__reduce_ex__"),
    *("__copy__", "__deepcopy__", "_reversed_padding_repeated_twice"),
)

# By exact name, with the submodules that each applies to its result. Subclasses may do more.
_NORMS = {
    "torch.nn.modules.batchnorm.BatchNorm1d": (1, ()),
    "torch.nn.modules.batchnorm.BatchNorm2d": (2, ()),
    "torch.nn.modules.batchnorm.BatchNorm3d": (3, ()),
    "torchvision.ops.misc.FrozenBatchNorm2d": (2, ()),
    "timm.layers.norm_act.BatchNormAct2d": (2, ("drop", "act")),
}

# Common layers that cannot be read, but are known to change no module's state.
_STATELESS = (
    "timm.layers.conv2d_same.Conv2dSame",
    "timm.layers.norm.LayerNorm2d",
    "timm.layers.pool2d_same.AvgPool2dSame",
    "timm.layers.pool2d_same.MaxPool2dSame",
    "torchvision.ops.stochastic_depth.StochasticDepth",
)

# Each takes the arguments after the tensor, and gives the activation in Faltung's text form.
_ACTIVATIONS: dict[Any, Callable[..., str | None]] = {
    **dict.fromkeys(
        (F.relu, torch.relu, torch.relu_, Method("relu"), Method("relu_")),
        lambda inplace=False: "relu",
    ),
    **dict.fromkeys((F.sigmoid, torch.sigmoid, Method("sigmoid")), lambda: "sigmoid"),
    **dict.fromkeys((F.tanh, torch.tanh, Method("tanh")), lambda: "tanh"),
    F.relu6: lambda inplace=False: "relu6",
    F.hardtanh: lambda min_val=-1, max_val=1, inplace=False: f"clamp:{min_val}:{max_val}",
    F.leaky_relu: lambda negative_slope=0.01, inplace=False: f"leaky_relu:{negative_slope}",
    F.silu: lambda inplace=False: "silu",
    F.gelu: lambda *, approximate="none": "gelu" if approximate == "none" else None,
    F.hardswish: lambda inplace=False: "hardswish",
}

# With their numbers of axes. Their results are new tensors, and their layout follows the input's.
POOLS: dict[Any, int] = {
    **dict.fromkeys((F.max_pool2d, F.avg_pool2d, F.adaptive_avg_pool2d), 2),
    **dict.fromkeys((F.max_pool3d, F.avg_pool3d, F.adaptive_avg_pool3d), 3),
}


class Forward:
    """The base of what `optimize` puts in the place of a module's forward."""

    module: nn.Module
    math: Math


def is_ours(forward: object, module: nn.Module) -> bool:
    return isinstance(forward, Forward) and forward.module is module


@functools.lru_cache(256)
def _adds_nothing(kind: type) -> bool:
    for base in _unfused.FUNCTIONS:
        if issubclass(kind, base):
            added = [vars(extra) for extra in kind.__mro__ if extra not in base.__mro__]
            return not any(name in names for names in added for name in _CONV_BEHAVIOUR)
    return False


def is_conv(module: nn.Module) -> bool:
    """Whether it is one of PyTorch's convolutions, or of a subclass that can do nothing else."""
    return _adds_nothing(type_before_parametrizations(module))


def may_do_more(module: nn.Module) -> str:
    return f"is a {type(module).__name__}, which may do more; PyTorch runs it"


def is_norm(module: nn.Module) -> bool:
    return _name(module) in _NORMS


def is_pytorchs(module: nn.Module) -> bool:
    return type(module).__module__.startswith("torch.nn.modules.")


def changes_no_settings(module: nn.Module) -> bool:
    return not module._modules and (is_pytorchs(module) or _name(module) in _STATELESS)


@dataclass(frozen=True, eq=False)
class Conv:
    module: Any
    weight: Tensor
    bias: Tensor | None
    call: Call
    padding_mode: str
    math: Math
    followed_by = ()

    def __call__(self, x: Any) -> Any:
        return _unfused.convolve(self.module, self.math, x)


@dataclass(frozen=True, eq=False)
class Norm:
    module: Any
    rank: int
    tensors: dict[str, Tensor]
    eps: float
    followed_by: tuple[str, ...]

    def __call__(self, x: Any) -> Any:
        kind: Any = nn.BatchNorm2d if self.followed_by else type(self.module)
        return kind.forward(self.module, x)


def read(module: nn.Module, guards: Guards) -> Conv | Norm | None:
    """Raises UnprovableError for a convolution or a batch norm that cannot be fused just now."""
    if not isinstance(module, _ConvNd) and not is_norm(module):
        return None
    if guards.entry(vars(module), "training"):
        raise UnprovableError("is in training mode")
    return _read_conv(module, guards) if isinstance(module, _ConvNd) else _read_norm(module, guards)


def _name(module: nn.Module) -> str:
    return f"{type(module).__module__}.{type(module).__qualname__}"


def _stored(module: nn.Module, name: str, guards: Guards) -> Any:
    """A parameter or a buffer whose changes can be seen, or None."""
    tensor = guards.registered(module, name)
    if tensor is MISSING:
        raise UnprovableError(f"computes its {name}, which is packed on each call")
    if tensor is not None and (type(tensor) not in _unfused.PLAIN or tensor.is_inference()):
        raise UnprovableError(f"has a {name} whose changes cannot be seen")
    return tensor


def _read_conv(module: _ConvNd, guards: Guards) -> Conv:
    def setting(name: str) -> Any:
        value = guards.entry(vars(module), name)
        if isinstance(value, list):
            guards.contents(value)
        return value

    if not is_conv(module):
        raise UnprovableError(may_do_more(module))
    forward = setting("forward")
    if not is_ours(forward, module) or setting("_conv_forward") is not MISSING:
        raise UnprovableError("was added or altered after optimize; PyTorch runs it")
    weight, bias = _stored(module, "weight", guards), _stored(module, "bias", guards)
    call = Call(*map(setting, ("stride", "padding", "dilation", "groups")))
    if module.transposed:
        call = call._replace(output_padding=setting("output_padding"))
    if setting("padding_mode") != "zeros":
        setting("_reversed_padding_repeated_twice")
    return Conv(module, weight, bias, call, module.padding_mode, forward.math)


def _read_norm(module: nn.Module, guards: Guards) -> Norm:
    names = ["weight", "bias", "running_mean", "running_var"]
    if "num_batches_tracked" in module._buffers:
        names.append("num_batches_tracked")  # its version tells of updates to the statistics
    tensors = {name: t for name in names if (t := _stored(module, name, guards)) is not None}
    if "running_mean" not in tensors or "running_var" not in tensors:
        raise UnprovableError("has no running statistics")
    rank, followed_by = _NORMS[_name(module)]
    return Norm(module, rank, tensors, guards.entry(vars(module), "eps"), followed_by)


def activation(node: Node) -> str | None:
    """The activation that the node applies to its first argument, if it is one."""
    describe = _ACTIVATIONS.get(node.function)
    if (
        describe is None
        or not node.args
        or any(True for _ in slots_in((node.args[1:], node.kwargs)))
    ):
        return None
    try:
        return describe(*node.args[1:], **node.kwargs)
    except TypeError:  # an argument such as `out`
        return None


def returns_its_input(function: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if function is not F.dropout or not args:
        return False
    given = dict(zip(("p", "training"), args[1:], strict=False)) | kwargs
    p = given.get("p", 0.5)
    return given.get("training") is False and isinstance(p, int | float) and 0 <= p <= 1
