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
    weight = conv.weight
    channels = weight.shape[1] * conv.call.groups if conv.module.transposed else weight.shape[0]
    values = [t for name, t in norm.tensors.items() if name != "num_batches_tracked"]
    return (
        weight.dim() == norm.rank + 2
        and all(is_plain(t) and t.dtype == weight.dtype and t.shape == (channels,) for t in values)
        and (conv.bias is None or conv.bias.shape == (channels,))
    )


def _fold(conv: Conv, norm: Norm) -> tuple[Tensor, Tensor]:
    """In f32 at least."""
    weight = conv.weight.detach().to(torch.promote_types(conv.weight.dtype, torch.float32))
    values = {name: tensor.detach().double() for name, tensor in norm.tensors.items()}
    scale = values.get("weight", 1) / (values["running_var"] + norm.eps).sqrt()
    centred = (0 if conv.bias is None else conv.bias.detach()) - values["running_mean"]
    bias = centred * scale + values.get("bias", 0)
    if conv.module.transposed:
        groups = conv.call.groups
        scale = scale.view(groups, -1).repeat_interleave(len(weight) // groups, dim=0)
    scale = scale.view(*scale.shape, *[1] * (weight.dim() - scale.dim()))
    return weight * scale.to(weight.dtype), bias.to(weight.dtype)


def _prepare(
    conv: Conv, norm: Norm | None, dtype: torch.dtype
) -> tuple[Tensor, Tensor | None] | None:
    """The weights and the bias to run with, unless Faltung cannot take them."""
    weight, bias = conv.weight, conv.bias
    if not all(is_plain(t) and t.dtype == weight.dtype for t in (weight, bias) if t is not None):
        return None
    if norm is None:
        return weight.detach().to(dtype), bias
    if not can_fold(conv, norm):
        return None
    exact, bias = _fold(conv, norm)
    weight = exact.to(dtype)
    # Folding can push weights out of their type's range, above all in f16.
    fits = (weight - exact).abs().max() <= torch.finfo(dtype).eps * exact.abs().max()
    return (weight, bias) if fits and bias.isfinite().all() else None


class Snapshot:
    """The weights of one moment, in one type. `native` is None if they cannot be kept."""

    def __init__(
        self, conv: Conv, norm: Norm | None, sources: list[Tensor], dtype: torch.dtype
    ) -> None:
        self.stamp, self.dtype = _stamp(sources), dtype
        self.calls: dict[object, Any] = {}  # for the layers that use these weights
        counted = not any(tensor.is_inference() for tensor in sources)  # or edits would go unseen
        prepared = _prepare(conv, norm, dtype) if counted else None
        self.native = _native.borrow(*prepared) if prepared else None
        # Holding the sources' memory also keeps its addresses from serving other values.
        self._memory = prepared, [tensor.detach() for tensor in sources]


def _stamp(sources: list[Tensor]) -> list[object]:
    """A slice or a transpose that is assigned to the weight's `.data` changes only its form."""
    return [_native.form(sources[0]), *[(t._version, t.data_ptr()) for t in sources]]


class Packing:
    def __init__(self, conv: Conv, norm: Norm | None) -> None:
        self._layers = conv, norm
        self._snapshot: Snapshot | None = None
        self.sources = [conv.weight] if conv.bias is None else [conv.weight, conv.bias]
        if norm is not None:
            self.sources += norm.tensors.values()

    def drop(self) -> None:
        self._snapshot = None

    def current(self, dtype: torch.dtype) -> Snapshot:
        snapshot = self._snapshot
        if snapshot is None or snapshot.dtype != dtype or snapshot.stamp != _stamp(self.sources):
            self._snapshot = snapshot = Snapshot(*self._layers, self.sources, dtype)
            with _lock:
                _watch_optimisers()
                _kept.add(self)
        return snapshot
