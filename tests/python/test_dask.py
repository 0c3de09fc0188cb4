import os

import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_close, layers

import faltung
import faltung.dask

RANDOM = np.random.default_rng(0)
W = RANDOM.standard_normal((3, 2, 3, 3, 3), np.float32)


@st.composite
def cuts(draw, size):
    """Up to three chunks, which may be empty."""
    edges = sorted(draw(st.lists(st.integers(0, size), max_size=2)))
    return tuple(np.diff([0, *edges, size]).tolist())


@given(layers(), st.booleans(), st.data())
def test_any_chunks_give_the_in_memory_result(layer, with_residual, data):
    x = layer.arranged(layer.draw(layer.x_shape).float())
    w, bias = (layer.draw(shape).float().numpy() for shape in (layer.w_shape, layer.w_shape[0]))
    # These values add up exactly in any order.
    keywords = {"activation": "relu", "math": "strict", **layer.geometry}
    residual = faltung.conv(x, w, **keywords) if with_residual else None
    chunked = da.from_array(x, [data.draw(cuts(size)) for size in x.shape])

    lazy = faltung.dask.conv(chunked, w, bias, residual=residual, **keywords)
    expected = faltung.conv(x, w, bias, residual=residual, **keywords)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(lazy.compute(scheduler="sync"), expected, strict=True)


def test_a_chunk_of_the_result_reads_only_its_neighbours():
    read = []

    def source(block_id):
        read.append(block_id[2:])
        return np.ones((1, 2, 10, 10, 10), np.float32)

    meta = np.empty((0,) * 5, np.float32)
    x = da.map_blocks(source, chunks=((1,), (2,), *[(10,) * 6] * 3), meta=meta)
    y = faltung.dask.conv(x, W, padding="same", padding_mode="circular")
    assert y.chunks[2:] == x.chunks[2:]
    assert not read
    y.blocks[0, 0, 0, 3, 3].compute(scheduler="sync")
    assert sorted(read) == [(d, h, w) for d in (0, 1, 5) for h in (2, 3, 4) for w in (2, 3, 4)]


def test_a_volume_far_larger_than_memory():
    x = da.ones((1, 2, 40_000, 40_000, 64), dtype=np.float32, chunks=(1, 2, 2000, 2000, 64))
    y = faltung.dask.conv(x, W, stride=2)
    assert y.shape == (1, 3, 19_999, 19_999, 31)
    assert y.chunksize == (1, 3, 1000, 1000, 31)


def test_different_layers_do_not_share_results():
    x = da.ones((1, 2, 4, 4, 4), dtype=np.float32, chunks=2)
    w = W.copy()
    first = faltung.dask.conv(x, w)
    assert first.name == faltung.dask.conv(x, W).name
    w *= 2
    once, twice = da.compute(first, faltung.dask.conv(x, w))
    np.testing.assert_array_equal(2 * once, twice)


def test_from_zarr_to_zarr_on_a_cluster(tmp_path):
    volume = RANDOM.standard_normal((1, 2, 50, 61, 70), np.float32)
    da.from_array(volume, chunks=(1, 1, 16, 25, 32)).to_zarr(tmp_path / "x.zarr")
    keywords = {"stride": (1, 2, 3), "dilation": (2, 1, 1), "padding": "same"}
    keywords |= {"padding_mode": "reflect", "activation": "relu"}

    local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, local_directory=tmp_path, **local)
    with cluster, Client(cluster) as client:
        assert len(set(client.run(os.getpid).values()) - {os.getpid()}) == 2
        y = faltung.dask.conv(zarr.open_array(tmp_path / "x.zarr"), W, **keywords)
        y.to_zarr(tmp_path / "y.zarr")
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert_close(zarr.open_array(tmp_path / "y.zarr")[:], faltung.conv(volume, W, **keywords))


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ({"x": da.ones((1, 2, 8, 8, 8), dtype=np.uint16)}, TypeError, "x has dtype uint16"),
        ({"x": da.ones((1, 5, 8, 8, 8), dtype=np.float32)}, ValueError, "5 channels"),
        (
            {"x": da.ones((2, 2, 8, 8, 8))[da.ones(2, dtype=bool)]},
            ValueError,
            "compute_chunk_sizes",
        ),
        ({"bias": np.ones(2, np.float32)}, ValueError, "bias has shape"),
        ({"residual": da.ones(3)}, ValueError, "residual has shape"),
        ({"residual": da.ones((1, 3, 6, 6, 6))}, TypeError, "residual has dtype float64"),
        ({"out": None}, TypeError, "keyword argument 'out'"),
    ],
)
def test_bad_arguments_raise_before_anything_is_computed(fault, error, message):
    with pytest.raises(error, match=message):
        faltung.dask.conv(**{"x": da.ones((1, 2, 8, 8, 8), dtype=np.float32), "w": W, **fault})


@pytest.mark.parametrize("chunks", [2, -1])
def test_masked_chunks_are_refused_as_soon_as_they_show(chunks):
    x = da.ma.masked_less(da.from_array(RANDOM.random((1, 2, 4, 4, 4)) - 0.5, chunks), 0)
    with pytest.raises(ValueError, match=r"x has a mask.*dask\.array\.ma\.filled"):
        faltung.dask.conv(x, W)
    undeclared = x.map_blocks(lambda chunk: chunk, meta=np.empty((0,) * 5))
    with pytest.raises(ValueError, match="x has a mask"):
        faltung.dask.conv(undeclared, W).compute()
    filled = da.ma.filled(x, 0)
    assert_close(faltung.dask.conv(filled, W).compute(), faltung.conv(filled.compute(), W))
