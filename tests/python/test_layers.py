"""Layers, the plan cache and threads."""

import copy
import mmap
import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch
from oracle import assert_close

import faltung
from faltung import _core

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((2, 4, 12, 12), np.float32)
W = RANDOM.standard_normal((4, 4, 3, 3), np.float32)
BIAS = RANDOM.standard_normal(4, np.float32)
QUANTIZED = {"x_scale": 0.5, "x_zero_point": 3, "y_scale": 8, "y_zero_point": 100}


def quantized(**keywords):
    w, bias = (W * 9).astype(np.int8), np.arange(4, dtype=np.int32)
    return faltung.QuantizedConv(w, bias, w_scale=[0.5, 1, 2, 0.25], **QUANTIZED, **keywords)


@pytest.mark.parametrize(
    ("make", "x"),
    [
        (partial(faltung.Conv, W, BIAS, padding="same", activation=("clamp", 0, 1)), X),
        (partial(faltung.Conv, torch.tensor(W), stride=[2, 1]), X),
        (partial(faltung.Conv, W.astype(ml_dtypes.bfloat16)), X),
        (partial(faltung.ConvTranspose, W, BIAS, stride=2, output_shape=(26, 24)), X),
        (partial(quantized, y_dtype=np.uint8), (X * 9).astype(np.int8)),
    ],
)
def test_a_layer_survives_pickling_and_copying(make, x):
    layer = make()
    expected = layer(x)
    for twin in (pickle.loads(pickle.dumps(layer)), copy.deepcopy(layer)):
        assert type(twin) is type(layer)
        assert repr(twin) == repr(layer)
        np.testing.assert_array_equal(twin(x), expected, strict=True)


class Scaled(faltung.Conv):
    def __init__(self, factor):
        super().__init__(factor * W, padding=1)
        self.factor = factor


@pytest.mark.parametrize("duplicate", [copy.copy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_subclass_keeps_its_constructor_and_attributes(duplicate):
    twin = duplicate(Scaled(2))
    assert (type(twin), vars(twin)) == (Scaled, {"factor": 2})
    np.testing.assert_array_equal(twin(X), Scaled(2)(X))


def test_a_layer_keeps_its_own_copy_of_everything():
    w, bias, stride = W.copy(), BIAS.tolist(), [1, 2]
    layer = faltung.Conv(w, np.float32(bias), stride=stride)
    expected = faltung.conv(X, W, BIAS, stride=(1, 2))
    w[...], stride[0] = 0, 3
    assert_close(layer(X), expected)
    assert_close(pickle.loads(pickle.dumps(layer))(X), expected)


def test_a_function_sees_new_weights_in_old_memory():
    w = W.copy()
    first = faltung.conv(X, w)
    w *= 2
    np.testing.assert_array_equal(faltung.conv(X, w), 2 * first)


def test_quantized_conv_requantises():
    x = (X * 9 + 60).astype(np.uint8)
    sums = torch.conv2d(torch.tensor(x).double() - 3, torch.tensor(W * 9).double().trunc())
    real = (sums.numpy().T.swapaxes(2, 3) + np.arange(4)) * [0.5, 1, 2, 0.25] * 0.5
    expected = np.clip(np.rint(np.maximum(real, 0) / 8) + 100, 0, 255).swapaxes(2, 3).T
    layer, expected = quantized(activation="relu"), expected.astype(np.uint8)
    np.testing.assert_array_equal(layer(x), expected, strict=True)
    np.testing.assert_array_equal(layer(x, None, np.empty_like(expected)), expected)


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def test_ten_thousand_lengths_take_no_more_memory_than_two_thousand():
    layer = faltung.Conv(np.ones((1, 1, 3), np.float32), padding="causal", threads=1)
    for size in range(1, 10_001):
        if size == 2000:
            before = resident_bytes()
        assert layer(np.ones((1, 1, size), np.float32))[0, 0, -1] == min(size, 3)
    assert _core.cached_plans() == _core.max_cached_plans
    assert resident_bytes() - before < 2 << 20


def test_one_layer_serves_many_threads_and_sizes():
    layer = faltung.Conv(W, BIAS, padding=1)
    inputs = [X[: 1 + i % 2, :, : 1 + i % 12, i % 5 :] for i in range(120)]
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(layer, inputs))
    for x, y in zip(inputs, results, strict=True):
        np.testing.assert_array_equal(y, layer(x))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: faltung.conv(x, W),
        lambda x: faltung.conv_grad_weight(x, x, W.shape, padding=1),
        lambda x: faltung.im2col(x, 3),
        lambda x: faltung.convert(x, np.float16),
    ],
)
def test_the_gil_is_released(call):
    """With no forced switches, the other thread can run only when a call lets go."""
    x = np.ones((1, 4, 300, 300), np.float32)
    call(x)  # planning releases it too
    gate, passed = threading.Event(), []
    other = threading.Thread(target=lambda: passed.append(gate.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        gate.set()
        for _ in range(1000):
            call(x)
            if passed:
                break
        assert passed
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_a_forked_child_can_compute():
    layer, x = faltung.Conv(W, threads=2), np.tile(X, (1, 1, 20, 20))
    expected = layer(x)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(layer, [x]).get(timeout=120), expected)
