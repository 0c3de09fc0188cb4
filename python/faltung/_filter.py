"""Filtering a real image: by a list of taps, or in float32 by the library's solvers."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from faltung import _core
from faltung._functions import conv
from faltung._keywords import Options, read_settings

# SciPy takes a weight for zero unless its magnitude exceeds this.
_NEGLIGIBLE = float(np.finfo(np.float64).eps)
# Interleaved colours fill the vectors of the list of taps as they are. The solvers are twice as
# fast, but must pull them apart and put them back, which pays only for this many taps (measured).
_SHORT_AXIS = 32
_TAPS_TO_SEPARATE_COLOURS = 49
# With fewer, a search of the image for NaNs costs much of what the solvers gain.
_TAPS_TO_SEARCH_IMAGE = 400


class Border(NamedTuple):
    mode: str  # the library's padding mode
    fill: float
    centres: list[int]  # cells of padding at the beginning of each axis


def filter_image(
    image: NDArray[Any],
    taps: NDArray[Any],
    border: Border,
    result: NDArray[Any],
    options: Options,
) -> None:
    """The three arrays have one rank. `result` may overlap the others.

    The sums are SciPy's unless the option `compute_dtype` is "f32".
    """
    fill = border.fill if border.mode == "constant" else 0
    keywords = {"padding_mode": border.mode, "pad_value": fill, **options}
    settings = read_settings("correlate", keywords)
    if image.size == 0:
        return
    if image.ndim == 0:
        image, taps, result = image[None], taps[None], result[None]
        border = border._replace(centres=[0])
    if not _is_plain(image):
        image = image.astype(image.dtype.newbyteorder("="))
    target = result
    if not _is_plain(result) or np.may_share_memory(image, result):
        target = np.empty(result.shape, result.dtype.newbyteorder("="))

    taps = np.array(taps, np.float64, order="C")
    taps[~(np.abs(taps) > _NEGLIGIBLE)] = 0
    in_float32 = keywords.pop("compute_dtype", None) == "f32"
    if not (in_float32 and _try_solvers(image, taps, border.centres, target, keywords)):
        _core.correlate(settings, image, taps, border.centres, target)
    if in_float32 and target.dtype == bool:  # it was saturated as uint8
        np.not_equal(target.view(np.uint8), 0, out=target)
    if target is not result:
        result[...] = target


def _is_plain(array: NDArray[Any]) -> bool:
    return array.dtype.isnative and all(step % array.itemsize == 0 for step in array.strides)


def _solver_order(image: NDArray[Any], taps: NDArray[Any]) -> list[int | None] | None:
    """The image's axes as (batch, *spatial), or None where the list of taps serves better."""
    spatial = sorted(range(image.ndim), key=lambda axis: -abs(image.strides[axis]))
    unfiltered = [axis for axis in spatial if taps.shape[axis] == 1]
    batch = None
    if image.shape[spatial[-1]] < _SHORT_AXIS and spatial[-1] in unfiltered and image.ndim > 1:
        if taps.size < _TAPS_TO_SEPARATE_COLOURS:
            return None
        batch = spatial[-1]
    elif image.ndim > 2 and unfiltered and unfiltered[0] != spatial[-1]:
        batch = unfiltered[0]
    spatial = [axis for axis in spatial if axis != batch]
    return [batch, *spatial] if len(spatial) <= 3 else None


def _may_multiply_every_weight(image: NDArray[Any], taps: NDArray[Any], fill: float) -> bool:
    """The solvers do, so zero weights cost them time, and would spread a NaN or an infinity."""
    used = np.count_nonzero(taps)
    if used == taps.size:
        return True
    if used < max(_TAPS_TO_SEARCH_IMAGE, taps.size / 2):
        return False
    return bool(np.isfinite([fill, image.min(), image.max()]).all())


def _try_solvers(
    image: NDArray[Any],
    taps: NDArray[Any],
    centres: list[int],
    result: NDArray[Any],
    keywords: dict[str, Any],
) -> bool:
    if not image.dtype == result.dtype == np.float32:
        return False
    order = _solver_order(image, taps)
    if order is None or not _may_multiply_every_weight(image, taps, keywords["pad_value"]):
        return False

    def arranged(array: NDArray[Any]) -> NDArray[Any]:
        turned = array.transpose([axis for axis in order if axis is not None])
        return turned[None, None] if order[0] is None else turned[:, None]

    x, w, y = arranged(image), arranged(taps.astype(np.float32)), arranged(result)
    centres = [centres[axis] for axis in order[1:] if axis is not None]
    padding = [
        (before, size - 1 - before) for before, size in zip(centres, w.shape[2:], strict=True)
    ]
    conv(x, w, out=y, padding=padding, **keywords)
    return True
