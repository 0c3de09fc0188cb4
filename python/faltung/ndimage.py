"""`correlate` and `convolve` of scipy.ndimage, with the same arguments and results."""

import operator
import warnings
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from faltung._arrays import as_array, numpy_view
from faltung._filter import Border, filter_image

__all__ = ["convolve", "correlate"]

_PADDING_MODES = {
    "reflect": "symmetric",
    "constant": "constant",
    "nearest": "replicate",
    "mirror": "reflect",
    "wrap": "circular",
    "grid-mirror": "symmetric",
    "grid-constant": "constant",
    "grid-wrap": "circular",
}


def correlate(
    input: ArrayLike,
    weights: ArrayLike,
    output: NDArray[Any] | DTypeLike | None = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int | Sequence[int] = 0,
    *,
    axes: int | Sequence[int] | None = None,
) -> NDArray[Any]:
    """Correlates an image of any number of dimensions with the weights.

    From float32 to float32 the sums are in float32, and their L2 error is at most 1e-5 of the
    norm of correlate(|input|, |weights|), provided that this is finite in float32. Every other
    pair of real types gets SciPy's bits: the sums are in float64, and integers are truncated and
    wrap. A weight of zero reads nothing, so a NaN under it does not spread.

    Args:
        input: Booleans, integers, float32, float64 or complex numbers, with any strides.
        weights: One dimension for each filtered axis. Complex weights are conjugated.
        output: An array to write to, which may be `input`, or the type of a new one. The default
            is the input's type.
        mode: What lies around `a b c`: "reflect" or "grid-mirror" (b a | a b c | c b), "mirror"
            (c b | a b c | b a), "nearest", "wrap" or "grid-wrap", "constant" or "grid-constant".
        cval: The constant.
        origin: Moves the weights towards lower indices: one int, or one for each filtered axis.
        axes: The axes to filter, by default all. The weights' dimensions go to them in
            ascending order.
    """
    return _apply(input, weights, output, mode, cval, origin, axes, mirrored=False)


def convolve(
    input: ArrayLike,
    weights: ArrayLike,
    output: NDArray[Any] | DTypeLike | None = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int | Sequence[int] = 0,
    *,
    axes: int | Sequence[int] | None = None,
) -> NDArray[Any]:
    """`correlate` with the weights and the origin mirrored, and no conjugation."""
    return _apply(input, weights, output, mode, cval, origin, axes, mirrored=True)


def _apply(
    input: ArrayLike,
    weights: ArrayLike,
    output: NDArray[Any] | DTypeLike | None,
    mode: str,
    cval: complex,
    origin: int | Sequence[int],
    axes: int | Sequence[int] | None,
    mirrored: bool,
) -> NDArray[Any]:
    image, taps = as_array(input, "input"), as_array(weights, "weights")
    _check_pixels("input", image.dtype)
    taps = _numbers("weights", taps)
    if not isinstance(mode, str) or mode not in _PADDING_MODES:
        raise ValueError(f"mode is {mode!r}; it must be one of {', '.join(_PADDING_MODES)}")
    fill = _numbers("cval", as_array(cval, "cval"))
    if fill.ndim != 0:
        raise TypeError(f"cval is {cval!r}; it must be one number")
    if fill.dtype.kind == "c" and image.dtype.kind != "c":
        raise ValueError(f"cval is {cval!r}; it must be real, like the input")

    taps, centres = _spread(taps, origin, axes, image.ndim)
    if mirrored:
        centres = [size - 1 - centre for size, centre in zip(taps.shape, centres, strict=True)]
        taps = np.flip(taps)
    elif taps.dtype.kind == "c":
        taps = taps.conj()

    is_complex = "c" in (image.dtype.kind, taps.dtype.kind)
    result = _result(output, image, is_complex)
    border = Border(_PADDING_MODES[mode], float(fill.real), centres)
    if is_complex:
        _filter_complex(image, taps, border, float(fill.imag), result)
    else:
        filter_image(image, taps, border, result)
    return result


def _check_pixels(name: str, dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "biu" and dtype.char not in "fdFD":
        raise TypeError(
            f"{name} has dtype {dtype}; it must hold booleans, integers, float32, float64, "
            "complex64 or complex128"
        )


def _numbers(name: str, values: NDArray[Any]) -> NDArray[Any]:
    """Objects count if they are real numbers, as fractions and very long ints are."""
    if values.dtype == object and all(isinstance(value, Real) for value in values.flat):
        return values.astype(np.float64)
    if not np.can_cast(values.dtype, np.clongdouble):
        raise TypeError(f"{name} has dtype {values.dtype}; it must hold numbers")
    return values


def _ints(name: str, values: Any) -> list[int]:
    try:
        return [operator.index(value) for value in (values if np.iterable(values) else [values])]
    except TypeError:
        raise TypeError(f"{name} is {values!r}; it must be an int or a sequence of ints") from None


def _spread(
    taps: NDArray[Any], origin: Any, axes: Any, rank: int
) -> tuple[NDArray[Any], list[int]]:
    """The taps with a dimension for every axis, and the index of the one that is on the output."""
    chosen = list(range(rank)) if axes is None else _ints("axes", axes)
    if not all(-rank <= axis < rank for axis in chosen):
        raise ValueError(f"axes is {axes!r}; each must be one of the input's {rank} dimensions")
    chosen = [axis % rank for axis in chosen]
    if len(set(chosen)) != len(chosen):
        raise ValueError(f"axes is {axes!r}; none may be repeated")
    if taps.ndim != len(chosen) or taps.size == 0:
        raise ValueError(
            f"weights has shape {taps.shape}; it must have {len(chosen)} dimensions, one for each "
            "filtered axis, and none empty"
        )
    shifts = _ints("origin", origin) * (1 if np.iterable(origin) else len(chosen))
    if len(shifts) != len(chosen):
        raise ValueError(f"origin is {origin!r}; it must be one int, or {len(chosen)} of them")

    taps = np.expand_dims(taps, tuple(axis for axis in range(rank) if axis not in chosen))
    centres = [size // 2 for size in taps.shape]
    # SciPy disregards the order of `axes` when it lists them all.
    for axis, shift in zip(sorted(chosen) if len(chosen) == rank else chosen, shifts, strict=True):
        size = taps.shape[axis]
        centres[axis] += shift
        if not 0 <= centres[axis] < size:
            raise ValueError(
                f"origin is {shift} on axis {axis}; with {size} weights it must be from "
                f"{-(size // 2)} to {(size - 1) // 2}"
            )
    return taps, centres


def _result(output: Any, image: NDArray[Any], is_complex: bool) -> NDArray[Any]:
    if output is None or isinstance(output, str | type | np.dtype):
        dtype = np.dtype(image.dtype.name if output is None else output)
        if is_complex and dtype.kind != "c":
            if output is not None:
                warnings.warn(f"output is {dtype}, but the result is complex", stacklevel=4)
            dtype = np.promote_types(dtype, np.complex64)
        result = np.empty(image.shape, dtype)
    else:
        result = numpy_view(output, "output")
    _check_pixels("output", result.dtype)
    if (result.dtype.kind == "c") != is_complex:
        expected = "complex" if is_complex else "real"
        raise TypeError(f"output has dtype {result.dtype}; it must be {expected}, like the result")
    if result.shape != image.shape:
        raise ValueError(f"output has shape {result.shape}; it must be {image.shape}")
    if not result.flags.writeable:
        raise ValueError("output is read-only; it must be writable")
    return result


def _filter_complex(
    image: NDArray[Any], taps: NDArray[Any], border: Border, fill_imag: float, result: NDArray[Any]
) -> None:
    def product(pixels: NDArray[Any], factors: NDArray[Any], edge: Border) -> NDArray[Any]:
        part = np.empty(result.shape, result.real.dtype)
        filter_image(pixels, factors, edge, part)
        return part

    imag_border = border._replace(fill=fill_imag)
    real = product(image.real, taps.real, border)
    if image.dtype.kind != "c":
        imag = product(image, taps.imag, border)
    else:
        imag = product(image.imag, taps.real, imag_border)
        if taps.dtype.kind == "c":
            real -= product(image.imag, taps.imag, imag_border)
            imag += product(image.real, taps.imag, border)
    result.real[...], result.imag[...] = real, imag
