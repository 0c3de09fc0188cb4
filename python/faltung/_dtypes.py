"""Element types. Inside the package each goes by the library's short name."""

import contextlib
import functools
import importlib
from typing import Any

import numpy as np

LONG_NAMES = {
    "f32": "float32",
    "f64": "float64",
    "f16": "float16",
    "bf16": "bfloat16",
    "u8": "uint8",
    "s8": "int8",
    "s32": "int32",
}
FLOATS = ("f32", "f64", "f16", "bf16")
_SHORT_NAMES = {long: short for short, long in LONG_NAMES.items()}


def short_name(dtype: Any, what: str) -> str:
    """Reads a short name, a PyTorch type, or whatever `np.dtype` takes.

    Short names come first: to NumPy, "f16" and "u8" count bytes.
    """
    name = str(dtype).removeprefix("torch.")
    if dtype is not None and name not in LONG_NAMES and name not in _SHORT_NAMES:
        with contextlib.suppress(TypeError, ValueError, SyntaxError):
            name = np.dtype(dtype).name
    name = _SHORT_NAMES.get(name, name)
    if name not in LONG_NAMES:
        raise TypeError(f"{what} is {dtype!r}; it must be one of {', '.join(_SHORT_NAMES)}")
    return name


@functools.cache
def numpy_type(name: str) -> np.dtype[Any]:
    if name != "bf16":
        return np.dtype(LONG_NAMES[name])
    try:
        bfloat16: type[np.generic] = importlib.import_module("ml_dtypes").bfloat16
    except ImportError as error:
        raise ImportError("NumPy has no bfloat16 of its own: pip install ml_dtypes") from error
    return np.dtype(bfloat16)
