"""Taps, with the values that come with them for each channel."""

from typing import Any

import numpy as np

from faltung import _core
from faltung._arrays import as_array, kind_of, read, read_optional, refuse_masked
from faltung._dtypes import numpy_type

_LARGEST_SCALE = float(np.finfo(np.float32).max)


def _numbers(values: Any, name: str, kinds: str, expected: str) -> np.ndarray[Any, Any]:
    refuse_masked(values, name)
    # Through a list, which is the one way out of every library and device.
    numbers = np.atleast_1d(
        as_array(values.tolist() if hasattr(values, "tolist") else values, name)
    )
    if numbers.dtype.kind not in kinds:
        raise TypeError(f"{name} is {values!r:.60}; it must be {expected}, or one for each channel")
    if numbers.ndim > 1 or numbers.size == 0:
        raise ValueError(
            f"{name} has shape {numbers.shape}; it must be {expected}, or one for each channel"
        )
    return numbers


def _scales(values: Any) -> np.ndarray[Any, Any]:
    numbers = _numbers(values, "w_scale", "fiu", "a number")
    if (wrong := numbers[~(abs(numbers) <= _LARGEST_SCALE)]).size:
        raise ValueError(f"w_scale holds {wrong[0]}; it must be a finite value of float32")
    return numbers.astype(np.float32)


def _zero_points(values: Any, dtype: str) -> np.ndarray[Any, Any]:
    numbers = _numbers(values, "w_zero_point", "iu", "an int")
    stored = numbers.astype(numpy_type(dtype))
    if (wrong := numbers[stored != numbers]).size:
        raise ValueError(f"w_zero_point holds {wrong[0]}; it must be a value of {stored.dtype}")
    return stored


def borrow_weights(w: Any, bias: Any, scale: Any = None, zero_point: Any = None) -> _core.Weights:
    taps = read(w, "w")
    if scale is not None or zero_point is not None:
        if taps.dtype not in ("u8", "s8"):
            raise TypeError(f"w has type {taps.dtype}; to be quantised it must be u8 or s8")
        beside = kind_of(w).beside
        if scale is not None:
            scale = read(beside(w, _scales(scale)), "w_scale")
        if zero_point is not None:
            zero_point = read(beside(w, _zero_points(zero_point, taps.dtype)), "w_zero_point")
    return _core.Weights(taps, read_optional(bias, "bias"), scale, zero_point)
