"""Weights with their batch norm folded in, kept only while they are known to be current."""

import functools
import threading
import weakref
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

from faltung.torch import _native
from faltung.torch._layers import Conv, Norm
from faltung.torch._unfused import is_plain

_kept: weakref.WeakSet["Packing"] = weakref.WeakSet()
_lock = threading.Lock()


def forget(tensors: Iterable[Tensor | None]) -> None:
    """Drops all that was made from any of the tensors."""
    if not _kept:
        return
    identities = set(map(id, tensors))
    with _lock:
        stale = [p for p in _kept if not identities.isdisjoint(map(id, p.sources))]
        _kept.difference_update(stale)
    for packing in stale:
        packing.drop()


@functools.cache
def _watch_optimisers() -> None:
    """Fused optimisers change parameters without counting a version."""

    def after_step(optimiser: torch.optim.Optimizer, args: object, kwargs: object) -> None:
        if not torch.compiler.is_dynamo_compiling():
            forget(p for group in optimiser.param_groups for p in group["params"])

    register_optimizer_step_post_hook(after_step)


def can_fold(conv: Conv, norm: Norm) -> bool:
    """Short floats would round the folded weights, and might overflow."""
    weight = conv.weight
    channels = weight.shape[1] * conv.call.groups if conv.module.transposed else weight.shape[0]
    values = [t for name, t in norm.tensors.items() if name != "num_batches_tracked"]
    return (
        weight.dtype in (torch.float32, torch.float64)
        and weight.dim() == norm.rank + 2
        and all(is_plain(t) and t.dtype == weight.dtype and t.shape == (channels,) for t in values)
        and (conv.bias is None or conv.bias.shape == (channels,))
    )


def _fold(conv: Conv, norm: Norm) -> tuple[Tensor, Tensor]:
    weight = conv.weight.detach()
    values = {name: tensor.detach().double() for name, tensor in norm.tensors.items()}
    scale = values.get("weight", 1) / (values["running_var"] + norm.eps).sqrt()
    centred = (0 if conv.bias is None else conv.bias.detach()) - values["running_mean"]
    bias = centred * scale + values.get("bias", 0)
    if conv.module.transposed:
        groups = conv.call.groups
        scale = scale.view(groups, -1).repeat_interleave(len(weight) // groups, dim=0)
    scale = scale.view(*scale.shape, *[1] * (weight.dim() - scale.dim()))
    return weight * scale.to(weight.dtype), bias.to(weight.dtype)


class Snapshot:
    """The weights of one moment. `native` is None if Faltung cannot take them."""

    def __init__(self, conv: Conv, norm: Norm | None, sources: list[Tensor]) -> None:
        self.stamp = _stamp(sources)
        self.calls: dict[object, Any] = {}  # for the layers that use these weights
        self.native = None
        # Holding the memory also keeps its address from serving other values.
        self._memory: list[Tensor | None] = [tensor.detach() for tensor in sources]
        weight, bias = conv.weight, conv.bias
        if any(tensor.is_inference() for tensor in sources):  # their edits count no version
            return
        if not all(
            is_plain(t) and t.dtype == weight.dtype for t in (weight, bias) if t is not None
        ):
            return
        if norm is not None:
            if not can_fold(conv, norm):
                return
            weight, bias = _fold(conv, norm)
            if not (weight.sum() + bias.sum()).isfinite():
                return
            self._memory += weight, bias
        self.native = _native.borrow(weight, bias)


def _stamp(tensors: list[Tensor]) -> list[tuple[int, int]]:
    return [(tensor._version, tensor.data_ptr()) for tensor in tensors]


class Packing:
    def __init__(self, conv: Conv, norm: Norm | None) -> None:
        self._layers = conv, norm
        self._snapshot: Snapshot | None = None
        self.sources = [conv.weight] if conv.bias is None else [conv.weight, conv.bias]
        if norm is not None:
            self.sources += norm.tensors.values()

    def drop(self) -> None:
        self._snapshot = None

    def current(self) -> Snapshot:
        snapshot = self._snapshot
        if snapshot is None or snapshot.stamp != _stamp(self.sources):
            self._snapshot = snapshot = Snapshot(*self._layers, self.sources)
            with _lock:
                _watch_optimisers()
                _kept.add(self)
        return snapshot
