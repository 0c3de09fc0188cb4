"""Whether float32 planes may be filtered with fast math.

For large kernels Winograd halves the multiplications, but an output then takes on rounding errors
from pixels that lie near its window. In a dark region these could swamp it.
"""

import math

import numpy as np
from numpy.typing import NDArray

Planes = NDArray[np.float32]

_LEAST_TAPS = 400  # with fewer, the check of the image costs much of the gain
_DARK = 1 / 256  # of the brightest pixel
_SAFE = 1e12  # no transform of such values overflows, nor of their inverses underflows


def suits_fast_math(x: Planes, w: Planes, fill: float) -> bool:
    """x is (N, 1, *axes). If so, it is also finite, so that zero weights need no care."""
    if x.ndim != 4 or x.shape[-1] < 8 or not math.isfinite(fill):
        return False
    if np.count_nonzero(w) < _LEAST_TAPS or np.abs(w).max() > _SAFE:
        return False
    brightest = float(max(x.max(), -x.min()))
    if not 1 / _SAFE < brightest < _SAFE:
        return False
    return not _has_dark_region(x, max(brightest, abs(fill)) * _DARK)


def _has_dark_region(x: Planes, threshold: float) -> bool:
    """Looks at runs of eight pixels in every fourth row."""
    rows = x[..., ::4, :]
    for runs in (rows[..., : x.shape[-1] // 8 * 8], rows[..., -8:]):
        lit = np.ascontiguousarray((runs > threshold) | (runs < -threshold))
        if not lit.view(np.uint64).all():
            return True
    return False
