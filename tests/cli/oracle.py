"""Convolution in plain NumPy, channels first and in f64. Shares nothing with the library."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from program import Array


def conv(
    x: Array,
    w: Array,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[tuple[int, int]] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    **how_to_pad: Any,
) -> Array:
    rank = x.ndim - 2
    strides, dilations = np.broadcast_to(stride, rank), np.broadcast_to(dilation, rank)
    widths = [(0, 0), (0, 0), *np.broadcast_to(padding, (rank, 2))]
    padded = np.pad(x.astype(np.float64), widths, **how_to_pad)
    extents = (np.array(w.shape[2:]) - 1) * dilations + 1
    windows = np.lib.stride_tricks.sliding_window_view(padded, extents, range(2, x.ndim))
    windows = windows[(..., *(slice(None, None, step) for step in (*strides, *dilations)))]
    at, tap = "xyz"[:rank], "tuv"[:rank]
    parts = [
        np.einsum(f"nc{at}{tap},kc{tap}->nk{at}", part, taps.astype(np.float64))
        for part, taps in zip(np.split(windows, groups, 1), np.split(w, groups), strict=True)
    ]
    return np.concatenate(parts, 1)


def _impulses(shape: tuple[int, ...]) -> Iterator[Array]:
    for row in np.eye(int(np.prod(shape))):
        yield row.reshape(shape)


def grad_input(grad_y: Array, w: Array, shape: tuple[int, ...], **geometry: Any) -> Array:
    """By the definition of a gradient: the response to each element in turn."""
    return np.reshape([np.vdot(conv(x, w, **geometry), grad_y) for x in _impulses(shape)], shape)


def grad_weight(x: Array, grad_y: Array, shape: tuple[int, ...], **geometry: Any) -> Array:
    return np.reshape([np.vdot(conv(x, w, **geometry), grad_y) for w in _impulses(shape)], shape)


def assert_close(actual: Array, expected: Array, tolerance: float = 1e-5) -> None:
    assert actual.shape == expected.shape
    assert np.linalg.norm(actual - expected) <= tolerance * np.linalg.norm(expected)
