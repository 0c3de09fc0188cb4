"""A convolution with what follows it (batch norm, a sum, an activation), run as one call."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from faltung import _core
from faltung.torch import _native
from faltung.torch._geometry import Geometry, Ints, dense_strides
from faltung.torch._graph import Node
from faltung.torch._layers import Conv
from faltung.torch._packing import Packing
from faltung.torch._unfused import is_plain

# Channels-last pays once the channels fill a vector.
_MIN_HIDDEN_CHANNELS = 16
# The input shapes that one layer remembers.
MAX_CALLS = 32


class Hidden:
    """A result that PyTorch would have made contiguous, kept in another layout.

    Only steps that know of this class ever get one, so the model's own code cannot tell.
    """

    __slots__ = ("tensor",)

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor


def reveal(value: Any) -> Any:
    if type(value) is Hidden:
        return value.tensor.clone(memory_format=torch.contiguous_format)
    return value


def has_one_layout(shape: Ints) -> bool:
    """Such a tensor is contiguous and channels-last at once, and only its strides differ."""
    return shape[1] == 1 or math.prod(shape[2:]) == 1


def _stand_in(value: Tensor | Hidden) -> Tensor:
    """Unset memory with the strides that PyTorch would have given the value."""
    if isinstance(value, Hidden):
        return value.tensor.new_empty(value.tensor.shape)
    return value.new_empty_strided(value.shape, value.stride())


class _Launch(NamedTuple):
    plan: _core.TorchPlan
    shape: Ints
    strides: Ints
    hidden: bool


@dataclass(eq=False)
class Chain:
    conv: Conv
    nodes: list[Node]  # the convolution's, then those that follow
    packing: Packing
    source: int
    residual: int | None
    activation: str
    may_hide: bool = False  # all that read the result can take a Hidden

    @property
    def result(self) -> int:
        return self.nodes[-1].result

    def reads(self) -> list[int]:
        return [self.source] if self.residual is None else [self.source, self.residual]

    def run(self, slots: list[Any]) -> Any:
        operands = [slots[slot] for slot in self.reads()]
        result = self._run_fused(operands)
        if result is not None:
            return result
        return self._run_nodes(
            self.nodes, dict(zip(self.reads(), map(reveal, operands), strict=True))
        )

    @staticmethod
    def _run_nodes(nodes: list[Node], slots: dict[int, Any]) -> Any:
        for node in nodes:
            slots[node.result] = node.run(slots)
        return slots[nodes[-1].result]

    def _run_fused(self, operands: list[Any]) -> Tensor | Hidden | None:
        """None if these operands need the nodes one by one."""
        key: list[object] = [id(self), torch.get_num_threads()]
        tensors = []
        for operand in operands:
            hidden = type(operand) is Hidden
            if not hidden and not is_plain(operand):
                return None
            tensor = operand.tensor if hidden else operand
            tensors.append(tensor)
            key += hidden, tensor.dtype, tensor.shape, tensor.stride()
        if torch.is_autocast_enabled("cpu"):
            return None
        if torch.is_grad_enabled() and any(t.requires_grad for t in tensors + self.packing.sources):
            self.packing.drop()  # an update is likely to follow
            return None

        snapshot = self.packing.current()
        if snapshot.native is None:
            return None
        launch = snapshot.calls.get(signature := tuple(key), False)
        if launch is False:
            if len(snapshot.calls) >= MAX_CALLS:
                snapshot.calls.clear()
            launch = snapshot.calls[signature] = self._prepare(operands, tensors)
        if launch is None:
            return None
        x = tensors[0]
        y: Tensor = x.new_empty_strided(launch.shape, launch.strides)
        launch.plan.run(x.data_ptr(), snapshot.native, y.data_ptr(), tensors[-1].data_ptr())
        return Hidden(y) if launch.hidden else y

    def _prepare(self, operands: list[Any], tensors: list[Tensor]) -> _Launch | None:
        conv, x = self.conv, tensors[0]
        weight = conv.weight.detach()
        if x.dim() != weight.dim() or any(tensor.dtype != weight.dtype for tensor in tensors):
            return None
        try:
            geometry, shape, channels_last = self._resolve(_stand_in(operands[0]), weight)
            if conv.bias is not None and conv.bias.shape != (shape[1],):
                return None
            if any(residual.shape != shape for residual in tensors[1:]):
                return None
            strides = self._eager_strides(x, shape, channels_last, operands[1:])
            hidden = (
                self.may_hide
                and shape[1] >= _MIN_HIDDEN_CHANNELS
                and not has_one_layout(shape)
                and strides == dense_strides(shape, False)
            )
            if hidden:
                strides = dense_strides(shape, True)

            forms = _native.form(x), _native.form(weight), (shape, strides)
            settings = f"activation={self.activation} padding_mode={conv.padding_mode}"
            if self.residual is not None:
                settings += f" residual={_native.commas(tensors[1].stride())}"
            if conv.module.transposed:
                forms, settings = forms[::-1], f"{settings} pass=grad_input"
            plan = _native.plan(settings, x.dtype, forms, geometry, conv.math, True)
        except (RuntimeError, ValueError):  # the nodes will raise it in PyTorch's words
            return None
        return _Launch(plan, shape, strides, hidden)

    def _resolve(self, x: Tensor, weight: Tensor) -> tuple[Geometry, Ints, bool]:
        conv = self.conv
        if conv.padding_mode == "zeros":
            return conv.call.resolve(x, weight)
        if conv.module.transposed:
            raise ValueError("a transposed convolution pads with zeros")
        cells = conv.module._reversed_padding_repeated_twice
        padded = torch.nn.functional.pad(x, cells, conv.padding_mode)
        geometry, shape, channels_last = conv.call._replace(padding=0).resolve(padded, weight)
        begin, end = tuple(cells[-2::-2]), tuple(cells[::-2])
        return geometry._replace(pad_begin=begin, pad_end=end), shape, channels_last

    def _eager_strides(
        self, like: Tensor, shape: Ints, channels_last: bool, residuals: list[Any]
    ) -> Ints:
        """Usually the convolution's. Where PyTorch's rules are subtle, a rehearsal tells."""
        strides = dense_strides(shape, channels_last)
        others = [_stand_in(residual) for residual in residuals]
        subtle = has_one_layout(shape) or (channels_last and len(shape) == 3)
        if len(self.nodes) == 1 or not (subtle or any(r.stride() != strides for r in others)):
            return strides
        slots = dict(zip(self.reads()[1:], others, strict=True))
        slots[self.nodes[0].result] = like.new_empty_strided(shape, strides)
        with torch.no_grad():
            return tuple(self._run_nodes(self.nodes[1:], slots).stride())
