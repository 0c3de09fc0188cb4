"""Convolution of Dask arrays, for volumes beyond one machine's memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from faltung import _functions
from faltung._arrays import as_array, refuse_masked
from faltung._core import Request
from faltung._halo import Axis, Piece, Window, windows
from faltung._keywords import Activation, Keywords, read_settings

try:
    import dask.array as da
    from dask.base import tokenize
    from dask.highlevelgraph import HighLevelGraph
except ImportError as error:
    raise ImportError("faltung.dask needs Dask: pip install 'faltung[dask]'") from error

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["conv"]

Chunks = tuple[tuple[int, ...], ...]


def conv(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    w_scale: Any = None,
    activation: Activation = None,
    residual: Any = None,
    **keywords: Unpack[Keywords],
) -> da.Array:
    """`faltung.conv` as a lazy Dask array. Bad arguments raise now; nothing is read until later.

    x and `residual` are Dask arrays, or anything that Dask can wrap, such as Zarr's. Chunks may
    have any size, even below the kernel's; those along the channels are merged. The result has
    regular chunks: the input's largest, divided by the stride. `threads` is 1 unless given, since
    Dask runs chunks side by side.
    """
    settings = read_settings("conv", keywords, activation)
    x = _as_dask(x, "x")
    layer: dict[str, Any] = {
        "w": as_array(w, "w").copy(),
        "bias": None if bias is None else as_array(bias, "bias").copy(),
        "w_scale": None if w_scale is None else as_array(w_scale, "w_scale").copy(),
        "activation": activation,
        "threads": 1,
        **keywords,
    }
    request = Request.forward(settings, x.shape, np.shape(layer["w"]))
    first = 1 if settings.layout == "channels_last" else 2
    axes = dict(enumerate(itertools.starmap(Axis, request.axes), first))
    dtype = _try_on_empty_batch(x, axes, layer)

    x = x.rechunk({dim: -1 for dim in range(1, x.ndim) if dim not in axes})
    chunks = _result_chunks(x.chunks, axes, request.result_shape)
    sources = [x]
    if residual is not None:
        sources.append(_as_residual(residual, request.result_shape, dtype).rechunk(chunks))

    name = f"faltung-conv-{tokenize(*sources, layer)}"
    reads = [
        windows(axes[dim], request.padding_mode, sizes, chunks[dim])
        if dim in axes
        else [Window([Piece(i, range(size))], (0, 0)) for i, size in enumerate(sizes)]
        for dim, sizes in enumerate(x.chunks)
    ]
    tasks: dict[Any, Any] = {f"layer-{name}": partial(_functions.conv, **layer)}
    for index in itertools.product(*(range(len(sizes)) for sizes in chunks)):
        window = [reads[dim][i] for dim, i in enumerate(index)]
        boxes = itertools.product(*(axis.pieces for axis in window))
        tasks[(name, *index)] = (
            partial(_convolve_chunk, window, list(axes)),
            f"layer-{name}",
            [_key_of_box(box, x, f"halo-{name}", tasks) for box in boxes],
            *((source.name, *index) for source in sources[1:]),
        )
    graph = HighLevelGraph.from_collections(name, tasks, dependencies=sources)
    return da.Array(graph, name, chunks, meta=np.empty((0,) * x.ndim, dtype))


def _as_dask(array: Any, name: str) -> Any:
    refuse_masked(array, name)
    lazy = da.asarray(np.asarray(array) if isinstance(array, np.ndarray) else array)
    refuse_masked(lazy, name)
    if any(math.isnan(size) for size in lazy.shape):
        raise ValueError(f"{name} has shape {lazy.shape}; call compute_chunk_sizes() on it first")
    return lazy


def _as_residual(array: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    residual = _as_dask(array, "residual")
    if residual.shape != shape:
        raise ValueError(f"residual has shape {residual.shape}; it must be {shape}")
    if residual.dtype.newbyteorder("=") != dtype:
        raise TypeError(f"residual has dtype {residual.dtype}; it must be the result's, {dtype}")
    return residual


def _try_on_empty_batch(x: Any, axes: dict[int, Axis], layer: dict[str, Any]) -> np.dtype[Any]:
    """Raises what every chunk would, or returns the result's type."""
    shape = [axes[dim].extent if dim in axes else size for dim, size in enumerate(x.shape)]
    nothing: NDArray[Any] = np.empty((0, *shape[1:]), x.dtype)
    return _functions.conv(nothing, **{**layer, "padding": 0}).dtype


def _result_chunks(inputs: Chunks, axes: dict[int, Axis], shape: tuple[int, ...]) -> Chunks:
    def regular(dim: int) -> tuple[int, ...]:
        size = -(-max(inputs[dim]) // axes[dim].stride) if dim in axes else shape[dim]
        return tuple(min(size, shape[dim] - first) for first in range(0, shape[dim], size))

    return (inputs[0], *map(regular, range(1, len(shape))))


def _key_of_box(box: Sequence[Piece], x: Any, name: str, tasks: dict[Any, Any]) -> Any:
    """Part of a chunk is cut out by a task of its own, so that only it travels between workers."""
    chunk = (x.name, *(piece.chunk for piece in box))
    cells = [piece.cells for piece in box]
    if cells == [range(sizes[piece.chunk]) for sizes, piece in zip(x.chunks, box, strict=True)]:
        return chunk
    key = (name, len(tasks))
    tasks[key] = (partial(_cut, cells), chunk)
    return key


def _cut(cells: Sequence[range | tuple[int, ...]], chunk: NDArray[Any]) -> NDArray[Any]:
    slices = (slice(c.start, c.stop) if isinstance(c, range) else slice(None) for c in cells)
    part = chunk[tuple(slices)]
    for dim, chosen in enumerate(cells):
        if not isinstance(chosen, range):
            part = part.take(chosen, dim)
    # A view would keep the whole chunk in memory.
    return part if part.flags.owndata else part.copy()


def _convolve_chunk(
    window: Sequence[Window],
    axes: Sequence[int],
    layer: partial[NDArray[Any]],
    parts: Sequence[NDArray[Any]],
    residual: NDArray[Any] | None = None,
) -> NDArray[Any]:
    x = parts[0]
    if len(parts) > 1:
        ends = [[0, *itertools.accumulate(len(p.cells) for p in axis.pieces)] for axis in window]
        places = [itertools.starmap(slice, itertools.pairwise(axis)) for axis in ends]
        x = np.empty([axis[-1] for axis in ends], x.dtype.newbyteorder("="))
        for place, part in zip(itertools.product(*places), parts, strict=True):
            x[place] = as_array(part, "x")
    return layer(x, padding=[window[dim].padding for dim in axes], residual=residual)
