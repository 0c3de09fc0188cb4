"""From PyTorch's tensors and threads to the compiled part's plans."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from faltung import _core
from faltung._arrays import torch_function
from faltung.torch._geometry import Geometry, Ints

Form = tuple[Ints, Ints]  # a shape and its strides
Readings = list[tuple[Callable[[], int], int]]  # native functions, and what they returned

TYPES = {torch.float32: "f32", torch.float64: "f64", torch.float16: "f16", torch.bfloat16: "bf16"}
_MAX_PLANS = 1024

_loop = torch_function("torch_parallel_for")
_start: Callable[[Tensor], int] = torch._C._data_address  # type: ignore[attr-defined]


@functools.cache
def options(threads: int, math: str = "fast", constant_weights: bool = False) -> _core.TorchOptions:
    return _core.TorchOptions(_loop, threads, math, constant_weights)


def common_type(**tensors: Tensor | None) -> torch.dtype:
    """The one type of the named tensors. Raises TypeError unless Faltung can take them."""
    given = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    first, model = next(iter(given.items()))
    device = model.device if model.is_meta else torch.device("cpu")
    for name, tensor in given.items():
        if tensor.device != device:
            raise TypeError(f"{name} is on {tensor.device}; it must be on {device}")
        if tensor.layout != torch.strided:
            raise TypeError(f"{name} has the layout {tensor.layout}; it must be strided")
        if tensor.dtype not in TYPES:
            raise TypeError(f"{name} is {tensor.dtype}; it must be one of {list(TYPES)}")
        if tensor.dtype != model.dtype:
            raise TypeError(f"{name} is {tensor.dtype}; it must be {model.dtype}, as {first} is")
    return model.dtype


def form(tensor: Tensor) -> Form:
    return tensor.shape, tensor.stride()


def whereabouts(*tensors: Tensor | None) -> Readings:
    """Native code checks them last, since a signal handler may run between any two lines."""
    return [(functools.partial(_start, t), _start(t)) for t in tensors if t is not None]


def address(tensor: Tensor) -> int:
    """Only to read from. `data_ptr` would count as an edit."""
    return _start(tensor) + tensor.storage_offset() * tensor.itemsize  # type: ignore[return-value]


def raw(tensor: Tensor) -> tuple[int, str, Ints, Ints]:
    """Of a tensor that is only read, or is new."""
    return address(tensor), TYPES[tensor.dtype], tensor.shape, tensor.stride()


class Borrowed(NamedTuple):
    """A plan's `run` does nothing, and returns False, if the tensors have moved."""

    weights: _core.TorchWeights
    whereabouts: Readings


def borrow(
    weight: Tensor,
    bias: Tensor | None,
    *,
    scale: Tensor | None = None,
    dtype: torch.dtype | None = None,
) -> Borrowed:
    """The caller keeps the tensors alive. Packing applies each channel's scale, then the type."""
    readings = whereabouts(weight, bias)
    raw_bias, raw_scale = (None if vector is None else raw(vector) for vector in (bias, scale))
    weights = _core.TorchWeights(raw(weight), raw_bias, raw_scale, TYPES[dtype or weight.dtype])
    return Borrowed(weights, readings)


def commas(values: Ints) -> str:
    return ",".join(map(str, values))


@functools.lru_cache(_MAX_PLANS)
def _cached_plan(
    settings: str,
    dtype: torch.dtype,
    forms: tuple[Form, Form, Form],
    geometry: Geometry,
    math: str,
    constant_weights: bool,
    threads: int,
) -> _core.TorchPlan:
    (x, x_strides), (w, w_strides), (y, y_strides) = forms
    # The plan will trust bare addresses, so its shapes must be the tensors' own.
    if y != geometry.output_shape(x, w) or x[1] != w[1] * geometry.groups:
        raise ValueError(f"the shapes {x}, {w} and {y} are not x, w and y of {geometry}")
    axes = zip(
        "dhw"[5 - len(x) :],
        *(x[2:], y[2:], w[2:], geometry.stride, geometry.dilation, geometry.pad_begin),
        strict=True,
    )
    problem = [
        f"g{geometry.groups}mb{x[0]}_ic{x[1]}oc{y[1]}_"
        + "".join(
            f"i{a}{i}o{a}{o}k{a}{k}s{a}{s}d{a}{d - 1}p{a}{p}" for a, i, o, k, s, d, p in axes
        ),
        f"pad_end={commas(geometry.pad_end)} dtype={TYPES[dtype]} {settings}",
        f"x_strides={commas(x_strides)} y_strides={commas(y_strides)}",
        f"w_strides={commas(w_strides)}" if "grad_weight" in settings else "",
    ]
    return _core.TorchPlan(" ".join(problem), options(threads, math, constant_weights))


def plan(
    settings: str,
    dtype: torch.dtype,
    forms: tuple[Form, Form, Form],
    geometry: Geometry,
    math: str,
    constant_weights: bool = False,
) -> _core.TorchPlan:
    """`forms` are those of x, w and y; `settings` is the rest of the problem, in the text form."""
    threads = torch.get_num_threads()
    return _cached_plan(settings, dtype, forms, geometry, math, constant_weights, threads)
