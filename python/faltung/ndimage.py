"""`correlate` and `convolve` of scipy.ndimage, with the same arguments and results."""

import contextlib
import operator
import warnings
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from faltung._arrays import as_array, numpy_view
from faltung._dtypes import short_name
from faltung._filter import Border, filter_image
from faltung._keywords import Options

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
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class _ArgumentError(ValueError, TypeError, RuntimeError):
    """SciPy reports a bad argument as any of these three, by no rule, so each must catch it."""


def correlate(
    input: ArrayLike,
    weights: ArrayLike,
    output: NDArray[Any] | DTypeLike | None = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int | Sequence[int] = 0,
    *,
    axes: int | Sequence[int] | None = None,
    threads: int | None = None,
    compute_dtype: DTypeLike | None = None,
) -> NDArray[Any]:
    """Correlates an image of any number of dimensions with the weights.

    The results are SciPy's: the weights and the sums are float64, and integers are truncated and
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
        threads: How many to use, as in `faltung.conv`.
        compute_dtype: float32, for faster sums in that type. Integer results are then rounded to
            nearest even and saturated.

    Raises:
        ValueError, TypeError, RuntimeError: An argument is wrong. The error is of all three types.
    """
    options: Options = {"threads": threads, "compute_dtype": compute_dtype}
    with _catchable_as_scipys():
        return _apply(input, weights, output, mode, cval, origin, axes, options, mirrored=False)


def convolve(
    input: ArrayLike,
    weights: ArrayLike,
    output: NDArray[Any] | DTypeLike | None = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int | Sequence[int] = 0,
    *,
    axes: int | Sequence[int] | None = None,
    threads: int | None = None,
    compute_dtype: DTypeLike | None = None,
) -> NDArray[Any]:
    """`correlate` with the weights and the origin mirrored, and no conjugation."""
    options: Options = {"threads": threads, "compute_dtype": compute_dtype}
    with _catchable_as_scipys():
        return _apply(input, weights, output, mode, cval, origin, axes, options, mirrored=True)


@contextlib.contextmanager
def _catchable_as_scipys() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise _ArgumentError(*error.args).with_traceback(error.__traceback__) from None


def _apply(
    input: ArrayLike,
    weights: ArrayLike,
    output: NDArray[Any] | DTypeLike | None,
    mode: str,
    cval: complex,
    origin: int | Sequence[int],
    axes: int | Sequence[int] | None,
    options: Options,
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
    options["compute_dtype"] = _type_of_sums(options["compute_dtype"])
    if options["compute_dtype"] == "f32":
        _check_fits_float32("weights", taps)
        if _PADDING_MODES[mode] == "constant":
            _check_fits_float32("cval", fill)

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
        _filter_complex(image, taps, border, float(fill.imag), result, options)
    else:
        filter_image(image, taps, border, result, options)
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


def _type_of_sums(compute_dtype: Any) -> str:
    if compute_dtype is None:
        return "f64"
    with contextlib.suppress(TypeError):
        if (name := short_name(compute_dtype, "compute_dtype")) in ("f32", "f64"):
            return name
    raise ValueError(f"compute_dtype is {compute_dtype!r}; it must be float32, float64 or None")


def _check_fits_float32(name: str, values: NDArray[Any]) -> None:
    magnitudes = np.abs(values.astype(np.complex128))
    if (wrong := values[np.isfinite(magnitudes) & (magnitudes > _LARGEST_FLOAT32)]).size:
        raise ValueError(f"{name} holds {wrong[0]}, which float32 cannot; leave out compute_dtype")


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
    image: NDArray[Any],
    taps: NDArray[Any],
    border: Border,
    fill_imag: float,
    result: NDArray[Any],
    options: Options,
) -> None:
    """Rounds as SciPy does: the product of two parts to the result's type or to the image's."""

    def product(
        pixels: NDArray[Any], factors: NDArray[Any], edge: Border, like: NDArray[Any]
    ) -> NDArray[Any]:
        part = np.empty(result.shape, like.real.dtype.name)
        filter_image(pixels, factors, edge, part, options)
        return part

    imag_border = border._replace(fill=fill_imag)
    real = product(image.real, taps.real, border, like=result)
    if taps.dtype.kind != "c":
        imag = product(image.imag, taps, imag_border, like=result)
    else:
        imag = product(image.real, taps.imag, border, like=result)
        if image.dtype.kind == "c":
            real -= product(image.imag, taps.imag, imag_border, like=image)
            imag += product(image.imag, taps.real, imag_border, like=image)
    result.real[...], result.imag[...] = real, imag
