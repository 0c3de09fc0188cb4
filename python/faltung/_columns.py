"""Convolution as a plain matrix product, for those who bring their own GEMM."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from faltung import _core
from faltung._arrays import Result, kind_of, read
from faltung._dtypes import FLOATS, short_name
from faltung._keywords import ArrayT, Keywords, Order, PerAxis, read_settings

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _type_or(dtype: Any, source: _core.Array) -> str:
    return source.dtype if dtype is None else short_name(dtype, "dtype")


def im2col(
    x: Any,
    kernel: PerAxis,
    *,
    order: Order = "channel_major",
    positions: tuple[int, int] | None = None,
    align: int = 1,
    dtype: Any = None,
    out: Any = None,
    **keywords: Unpack[Keywords],
) -> Any:
    """Copies each window of x into a column. See `conv` for the keywords.

    With P output positions and T taps, both counted with the last axis fastest, the shape is:

        "channel_major"  (N, C * T, P), as PyTorch's `unfold`
        "batch_inner"    (C * T, P, N)
        "tap_major"      (N * P, T * C), the last rounded up to `align` with zeros
        "blocked4"       (N, C / 4, T, P, 4)

    `positions=(first, count)` takes only that range of each sample's P. `dtype` rounds float32
    to float16 or bfloat16 on the way. `out` must be dense.
    """
    settings = read_settings("im2col", keywords)
    source = read(x, "x")
    matrix_format = _core.read_format(order, align, 1)
    unfolding = _core.Unfolding(settings, source.shape, kernel, matrix_format, positions)
    wanted = _type_or(dtype, source)
    result = Result(out, x, unfolding.shape, wanted)
    if dtype is not None and result.memory.dtype != wanted:
        raise TypeError(f"out has type {result.memory.dtype}; it must be {wanted}, as dtype says")
    unfolding.im2col(settings, source, result.memory)
    return result.finish()


def col2im(
    columns: ArrayT,
    input_shape: Sequence[int],
    kernel: PerAxis,
    *,
    order: Order = "channel_major",
    positions: tuple[int, int] | None = None,
    align: int = 1,
    accumulate: bool = False,
    out: ArrayT | None = None,
    **keywords: Unpack[Keywords],
) -> ArrayT:
    """The adjoint of `im2col`: sums the columns into an array of `input_shape`.

    With `accumulate` the sums are added to `out`. Columns that are not dense are copied first.
    """
    settings = read_settings("col2im", keywords)
    if accumulate and out is None:
        raise ValueError("accumulate is set; it needs an out to add to")
    source = read(kind_of(columns).dense(columns, "columns"), "columns")
    matrix_format = _core.read_format(order, align, 1)
    unfolding = _core.Unfolding(settings, input_shape, kernel, matrix_format, positions)
    result = Result(out, columns, unfolding.input_shape, source.dtype)
    unfolding.col2im(settings, source, result.memory, accumulate)
    x: ArrayT = result.finish()
    return x


def pack_weights(
    w: Any, *, order: Order, align: int = 1, align_out: int = 1, dtype: Any = None
) -> Any:
    """The matrix whose product with the columns of `im2col` in that order is the convolution.

    "channel_major", "batch_inner"  (K, C / groups * T)
    "tap_major"                     (K, T * C), rounded up to `align_out` and `align` with zeros
    "blocked4"                      (K, C / 4, T, 4)
    """
    source = read(w, "w")
    matrix_format = _core.read_format(order, align, align_out)
    result = Result(None, w, matrix_format.packed_shape(source), _type_or(dtype, source))
    matrix_format.pack_weights(source, result.memory)
    return result.finish()


def convert(x: Any, dtype: Any) -> Any:
    """A dense copy of x in another float type, rounded once, to nearest even."""
    source, wanted = read(x, "x"), short_name(dtype, "dtype")
    if source.dtype not in FLOATS or wanted not in FLOATS:
        raise TypeError(f"x has type {source.dtype} and dtype is {wanted}; both must be floats")
    result = Result(None, x, source.shape, wanted)
    _core.convert(source, result.memory)
    return result.finish()
