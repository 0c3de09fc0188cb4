import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_close, layers, views

import faltung

# Each gives (N, K, P) from the packed weights and the columns.
PRODUCTS = {
    "channel_major": lambda w, columns, n: w @ columns,
    "batch_inner": lambda w, columns, n: np.einsum("kr,rpn->nkp", w, columns),
    "tap_major": lambda w, columns, n: (columns @ w.T).reshape(n, -1, len(w)).swapaxes(1, 2),
    "blocked4": lambda w, columns, n: np.einsum("kctv,nctpv->nkp", w, columns),
}


@given(layers(groups=[1]), views(), st.sampled_from(list(PRODUCTS)))
def test_weights_times_columns_is_the_convolution(layer, view, order):
    if layer.x_shape[1] % 4 and order == "blocked4":
        order = "tap_major"
    x, w = layer.draw(layer.x_shape), layer.draw(layer.w_shape)
    align = 8 if order == "tap_major" else 1
    source = view(layer.arranged(x))
    columns = faltung.im2col(source, w.shape[2:], order=order, align=align, **layer.geometry)
    packed = faltung.pack_weights(view(w.numpy()), order=order, align=align, align_out=align)
    product = PRODUCTS[order](packed, columns, len(x))
    assert_close(product[:, : len(w)], layer.conv(x, w).flatten(2))
    assert not product[:, len(w) :].any()


def test_positions_cut_the_work_into_pieces():
    x = np.arange(2 * 3 * 6 * 7, dtype=np.float32).reshape(2, 3, 6, 7)
    whole = faltung.im2col(x, 3, padding=1)
    total = np.zeros_like(x)
    for first, count in [(0, 10), (10, 27), (37, 5)]:
        piece = faltung.im2col(x, 3, padding=1, positions=(first, count))
        np.testing.assert_array_equal(piece, whole[..., first : first + count])
        faltung.col2im(
            piece, x.shape, 3, padding=1, positions=(first, count), accumulate=True, out=total
        )
    np.testing.assert_array_equal(total, faltung.col2im(whole, x.shape, 3, padding=1))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_copies_can_narrow(dtype):
    x = np.random.default_rng(0).standard_normal((2, 4, 9), np.float32)
    for narrow, wide in [
        (faltung.im2col(x, 3, dtype=dtype), faltung.im2col(x, 3)),
        (faltung.pack_weights(x, order="channel_major", dtype=dtype), x.reshape(2, -1)),
        (faltung.convert(x[:, ::-1], dtype), x[:, ::-1]),
    ]:
        assert narrow.dtype == dtype
        assert narrow.tobytes() == wide.astype(dtype).tobytes()


@pytest.mark.parametrize("name", [torch.bfloat16, ml_dtypes.bfloat16, "bfloat16", "bf16"])
def test_a_type_has_several_spellings(name):
    x = torch.randn(50)
    assert torch.equal(faltung.convert(x, name), x.bfloat16())


def test_integers_are_padded_with_a_constant():
    x = np.array([[[1, 2]]], np.uint8)
    columns = faltung.im2col(x, 2, padding=1, padding_mode="constant", pad_value=128)
    assert columns.dtype == np.uint8
    assert columns.tolist() == [[[128, 1, 2], [1, 2, 128]]]
