"""With no option set, an output's error follows its own window and whole numbers stay whole."""

import copy

import numpy as np
import pytest
import torch

import faltung
import faltung.torch

pytestmark = pytest.mark.usefixtures("seed")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_within_own_window(got, x, w, operation="conv", **geometry):
    """Each position's error is at most 1e-4 of the largest conv(|x|, |w|) among its channels."""
    x, w = (torch.as_tensor(array).double() for array in (x, w))
    conv = getattr(torch.nn.functional, f"{operation}{x.dim() - 2}d")
    error = (torch.as_tensor(got).double() - conv(x, w, **geometry)).abs()
    allowed = 1e-4 * conv(x.abs(), w.abs(), **geometry).amax(1, keepdim=True)
    assert int((~(error <= allowed)).sum()) == 0


def test_bright_pixel_on_a_faint_sky(rng):
    sky = rng.uniform(1e-3, 2e-3, (1, 1, 200, 200)).astype(np.float32)
    sky[..., 97, 103] = 1e6
    psf = rng.random((1, 1, 31, 31), np.float32)
    assert_within_own_window(faltung.conv(sky, psf), sky, psf)


@pytest.mark.parametrize("fill", [-9999, 1e9, 9.96921e36])
@pytest.mark.parametrize("size", [1, 20])
def test_fill_value_in_many_bands(fill, size):
    bands = np.full((1, 32, 64, 64), 0.25, np.float32)
    bands[..., 32 : 32 + size, 32 : 32 + size] = fill
    mean = np.full((32, 32, 3, 3), 1 / 288, np.float32)
    assert_within_own_window(faltung.conv(bands, mean), bands, mean)


@pytest.mark.parametrize("scale", [1e-30, 1e-20, 1e20])
def test_spike_at_any_scale(scale):
    x, w = torch.rand(1, 32, 30, 30) * scale, torch.randn(32, 32, 3, 3)
    x[:, 3, 14, 14] *= 1e7
    assert_within_own_window(faltung.conv(x, w, algorithm="winograd"), x, w)


@pytest.mark.parametrize("channels", [64, 256])
@pytest.mark.parametrize("spread", [0, 0.5])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_data_whose_signs_match_the_weights(channels, spread, layout):
    signs = torch.randn(channels, 1, 1).sign()
    w = signs * (0.7 - spread * torch.rand(96, channels, 3, 3))
    w[:40] = torch.randn(40, channels, 3, 3) / 3
    brightness = 10 ** (3 * torch.rand(1, 1, 48, 48) * (torch.rand(48, 48) < 0.03))
    x = (signs * brightness).contiguous(memory_format=layout)
    y = faltung.conv(x, w, threads=1)
    assert_within_own_window(y, x, w)
    assert torch.equal(faltung.conv(x, w, threads=24), y)


def test_spike_in_a_transposed_layer():
    x, w = torch.rand(1, 64, 20, 20), torch.randn(64, 32, 4, 4)
    x[..., 9, 9] = 1e8
    y = faltung.conv_transpose(x, w, stride=2, padding=1, algorithm="winograd")
    assert_within_own_window(y, x, w, "conv_transpose", stride=2, padding=1)


def test_silence_before_the_first_sound(rng):
    sound = np.zeros((1, 32, 4000), np.float32)
    sound[..., 2003:] = rng.standard_normal((32, 1997))
    y = faltung.conv(sound, rng.standard_normal((32, 32, 7), np.float32), padding="causal")
    assert not y[..., :2003].any()


def test_masked_taps_read_nothing():
    x, w = torch.zeros(1, 64, 24, 24), torch.rand(64, 64, 5, 5)
    x[..., 2:, 2:], w[..., 2:, 2:] = 1, 0
    assert_within_own_window(faltung.torch.conv2d(x, w), x, w)


def test_gradient_stays_inside_the_receptive_field():
    layer = torch.nn.Conv2d(16, 16, 3, padding=1, bias=False)
    torch.nn.init.uniform_(layer.weight, 0, 1)
    x = torch.rand(2, 16, 32, 32, requires_grad=True)
    upstream = torch.rand(2, 16, 32, 32) * (torch.rand(2, 1, 32, 32) < 0.03)
    (want,) = torch.autograd.grad(layer(x), x, upstream)
    (got,) = torch.autograd.grad(faltung.torch.optimize(layer)(x), x, upstream)
    assert got.min() >= 0 and torch.equal(got == 0, want == 0)


@pytest.mark.parametrize("kind", [torch.nn.Conv2d, torch.nn.ConvTranspose2d])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@torch.no_grad()
def test_repaired_positions_get_the_folded_batch_norm(kind, dtype):
    plain = torch.nn.Sequential(kind(64, 96, 3, groups=2), torch.nn.BatchNorm2d(96)).eval()
    plain[1].weight.uniform_(2, 9)
    plain.to(dtype)
    x = torch.rand(1, 64, 40, 40, dtype=dtype) * (torch.rand(1, 1, 40, 40) < 0.05)
    got = faltung.torch.optimize(copy.deepcopy(plain))(x)
    want = plain.double()(x.double())
    assert (got - want).norm() <= 20 * torch.finfo(dtype).eps * want.norm()


def test_erosion_by_counting():
    mask = np.zeros((1, 1, 256, 256), np.float32)
    mask[..., 100:150, 100:150] = 1
    for side in (11, 31):
        counts = faltung.conv(mask, np.ones((1, 1, side, side), np.float32))
        assert (counts == side**2).sum() == (51 - side) ** 2


def test_counts_beside_a_filter_with_fractions(rng):
    x = rng.integers(0, 256, (1, 32, 40, 40)).astype(np.float32)
    w = rng.standard_normal((32, 32, 3, 3), np.float32)
    w[7] = 1
    counts = faltung.conv(x, w, algorithm="winograd")[0, 7]
    windows = np.lib.stride_tricks.sliding_window_view(x.sum((0, 1)), (3, 3))
    np.testing.assert_array_equal(counts, windows.sum((2, 3)))
