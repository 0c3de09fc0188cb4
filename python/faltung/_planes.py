"""Filtering float32 planes with the library's solvers.

x and y are (N, 1, *axes), and w is (1, 1, *kernel). `centres` is the padding before each axis.

One channel gives Winograd nothing to spread its transforms over. So for large kernels each block
of 8 x 4 pixels is taken as one pixel of 32 channels, which is only another view of the same memory.
That saves most of the multiplications, but an output then takes on rounding errors from pixels
that lie near its window. In a dark region these could swamp it, so such images are summed directly.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faltung._functions import conv

Planes = NDArray[np.float32]

_ROWS, _COLUMNS = 8, 4  # the fastest of the blocks tried, from 4 x 4 to 16 x 4
# Below these, the blocks gain less than their weights and the check of the image cost.
_LEAST_SIDE, _LEAST_TAPS, _LEAST_PIXELS = 13, 400, 1 << 17
_MOST_TAPS = 1 << 14  # the transformed weights take 500 bytes for each
_DARK = 1 / 256  # of the brightest pixel
_SAFE = 1e12  # no transform of such values overflows, nor of their inverses underflows


def correlate_directly(
    x: Planes, w: Planes, y: Planes, centres: list[int], keywords: dict[str, Any], *box: slice
) -> None:
    """Each output depends on its own window alone. `box` is the part of y to write."""
    box = box or tuple(slice(0, size) for size in x.shape[2:])
    padding = [
        (centre - part.start, kernel - 1 - centre - (size - part.stop))
        for centre, part, size, kernel in zip(centres, box, x.shape[2:], w.shape[2:], strict=True)
    ]
    if all(part.start < part.stop for part in box):
        out = y[(slice(None), slice(None), *box)]
        conv(x, w, out=out, padding=padding, math="strict", **keywords)


def suits_blocks(x: Planes, w: Planes, fill: float) -> bool:
    if x.ndim != 4 or min(w.shape[2:]) < _LEAST_SIDE or not math.isfinite(fill):
        return False
    inner = [size - kernel - _ROWS * 2 for size, kernel in zip(x.shape, w.shape, strict=True)][2:]
    if min(inner) < 0 or len(x) * math.prod(inner) < _LEAST_PIXELS:
        return False
    if np.count_nonzero(w) < _LEAST_TAPS or w.size > _MOST_TAPS or np.abs(w).max() > _SAFE:
        return False
    brightest = float(max(x.max(), -x.min()))
    return 1 / _SAFE < brightest < _SAFE and not _has_dark_region(x, brightest * _DARK)


def _has_dark_region(x: Planes, threshold: float) -> bool:
    """Looks at runs of eight pixels in every fourth row."""
    rows = x[..., ::4, :]
    for runs in (rows[..., : x.shape[-1] // 8 * 8], rows[..., -8:]):
        lit = np.ascontiguousarray((runs > threshold) | (runs < -threshold))
        if not lit.view(np.uint64).all():
            return True
    return False


def correlate_by_blocks(
    x: Planes, w: Planes, y: Planes, centres: list[int], keywords: dict[str, Any]
) -> None:
    """Blocks serve the outputs that need no padding. The frame around them is summed directly."""
    weights = _weights_of_blocks(w[0, 0])
    blocks = _as_blocks(x)
    (top, left), (height, width) = centres, x.shape[2:]
    bottom = top + (blocks.shape[2] - weights.shape[2] + 1) * _ROWS
    right = left + (blocks.shape[3] - weights.shape[3] + 1) * _COLUMNS
    inner = _as_blocks(y[..., top:bottom, left:right])
    conv(blocks, weights, out=inner, layout="blocked4", **keywords)
    for rows, columns in [
        (slice(0, top), slice(0, width)),
        (slice(top, bottom), slice(0, left)),
        (slice(top, bottom), slice(right, width)),
        (slice(bottom, height), slice(0, width)),
    ]:
        correlate_directly(x, w, y, centres, keywords, rows, columns)


def _as_blocks(planes: Planes) -> Planes:
    """A view in the layout blocked4 of all the whole blocks."""
    batch, _, height, width = planes.shape
    sample, _, row, column = planes.strides
    return np.lib.stride_tricks.as_strided(
        planes,
        (batch, _ROWS, height // _ROWS, width // _COLUMNS, _COLUMNS),
        (sample, row, row * _ROWS, column * _COLUMNS, column),
    )


def _weights_of_blocks(taps: Planes) -> Planes:
    """Each output channel has the taps, shifted by that pixel's place in its block."""
    height, width = taps.shape
    down, across = (height - 2) // _ROWS + 2, (width - 2) // _COLUMNS + 2
    shifted = np.zeros((_ROWS, _COLUMNS, down * _ROWS, across * _COLUMNS), np.float32)
    for row, column in np.ndindex(_ROWS, _COLUMNS):
        shifted[row, column, row : row + height, column : column + width] = taps
    channels = _ROWS * _COLUMNS
    cut = shifted.reshape(channels, down, _ROWS, across, _COLUMNS)
    return cut.transpose(0, 2, 4, 1, 3).reshape(channels, channels, down, across)
