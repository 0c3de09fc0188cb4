"""How arrays of each library get in and out."""

import array
import ctypes
import sys
import tracemalloc
from functools import partial

import dask.array as da
import numpy as np
import pytest
import torch
from torch.autograd import forward_ad

import faltung

X = np.arange(12, dtype=np.float32).reshape(1, 2, 6)
W = np.ones((1, 2, 3), np.float32)
Y = [[[24, 30, 36, 42]]]


class Foreign:
    """An array of a library that speaks only DLPack and the array API."""

    def __init__(self, values):
        self.values = values

    def __dlpack__(self, **keywords):
        return self.values.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.values.__dlpack_device__()

    def __array_namespace__(self):
        return Foreign

    @staticmethod
    def from_dlpack(source):
        return Foreign(np.from_dlpack(source))


def misaligned(values):
    memory = bytearray(1) + values.tobytes()
    return np.frombuffer(memory, values.dtype, offset=1).reshape(values.shape)


def field_of_records(values):
    records = np.zeros(values.shape, [("flag", np.uint8), ("value", values.dtype)])
    records["value"] = values
    return records["value"]


def as_buffer(values):
    return memoryview(array.array("f", values.flat)).cast("B").cast("f", values.shape)


def read_only(values):
    return np.broadcast_to(values, values.shape)


def byte_swapped(values):
    return values.astype(values.dtype.newbyteorder())


@pytest.mark.parametrize(
    "wrap",
    [misaligned, field_of_records, as_buffer, read_only, byte_swapped, torch.tensor, Foreign],
)
def test_any_array_can_be_an_input(wrap):
    assert np.asarray(faltung.conv(X, wrap(W))).tolist() == Y
    assert np.asarray(faltung.Conv(wrap(W))(X)).tolist() == Y
    y = faltung.conv(wrap(X), W)
    assert (y.values if isinstance(y, Foreign) else y).tolist() == Y


@pytest.mark.parametrize(
    ("wrap", "kind"),
    [
        (np.array, np.ndarray),
        (as_buffer, np.ndarray),
        (torch.tensor, torch.Tensor),
        (Foreign, Foreign),
    ],
)
def test_the_result_is_of_the_inputs_library(wrap, kind):
    assert type(faltung.conv(wrap(X), W)) is kind
    assert type(faltung.im2col(wrap(X), 2)) is kind


def test_results_for_other_libraries_start_on_a_cache_line():
    results = [faltung.conv(Foreign(X), W) for _ in range(10)]
    assert {y.values.ctypes.data % 64 for y in results} == {0}


def test_dlpack_serves_where_the_buffer_protocol_fails():
    class Bfloat16(Foreign):
        def __buffer__(self, flags):
            raise BufferError("no such format")

    assert faltung.conv(X, Bfloat16(torch.tensor(W).bfloat16())).tolist() == Y


@pytest.mark.parametrize("wrap", [np.asarray, memoryview, torch.from_numpy, Foreign])
def test_out_is_written_in_place(wrap):
    memory = np.zeros((1, 1, 8), np.float32)
    out = wrap(memory[..., ::2])
    assert faltung.conv(X, W, out=out) is out
    assert memory.tolist() == [[[24, 0, 30, 0, 36, 0, 42, 0]]]


class Versioned(Foreign):
    """Exports through PyTorch, since an old NumPy knows neither versions nor `copy`."""

    def __dlpack__(self, **keywords):
        return torch.from_numpy(self.values).__dlpack__(**keywords)


class Copying(Versioned):
    def __dlpack__(self, **keywords):
        return Versioned(self.values.copy()).__dlpack__(**keywords)


class CopyingAndOld(Foreign):
    def __dlpack__(self, stream=None):
        return self.values.copy().__dlpack__()


class CopyingIfAllowed(Versioned):
    def __dlpack__(self, *, copy=None, **keywords):
        return super().__dlpack__(copy=copy is not False, **keywords)


class UnableToLend(Versioned):
    def __dlpack__(self, *, copy=None, **keywords):
        if copy is False:
            raise BufferError("only a copy can be exported")
        return super().__dlpack__(copy=True, **keywords)


class Header(ctypes.Structure):
    """The beginning of DLManagedTensorVersioned."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager_and_deleter", ctypes.c_void_p * 2),
        ("flags", ctypes.c_uint64),
    )


class WithHeader(Versioned):
    def __init__(self, values, version=(1, 0), flags=0):
        self.values, self.version, self.flags = values, version, flags

    def __dlpack__(self, *, max_version=None, **_):
        capsule = super().__dlpack__(max_version=max_version)
        if max_version is not None:
            signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
            contents = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
            header = Header.from_address(contents(capsule, b"dltensor_versioned"))
            header.version, header.flags = self.version, self.flags
        return capsule


def flagged_as_a_copy(values):
    return WithHeader(values, flags=2)


@pytest.mark.parametrize("wrap", [Copying, CopyingAndOld, flagged_as_a_copy, UnableToLend])
def test_a_copy_can_be_read_but_is_no_place_for_the_result(wrap):
    assert faltung.conv(X, wrap(W)).tolist() == Y
    with pytest.raises(ValueError, match=r"^out .* a copy"):
        faltung.conv(X, W, out=wrap(np.zeros((1, 1, 4), np.float32)))


def test_out_is_asked_not_to_copy():
    out = CopyingIfAllowed(np.zeros((1, 1, 4), np.float32))
    assert faltung.conv(X, W, out=out).values.tolist() == Y


@pytest.mark.parametrize("call", [partial(faltung.conv, X), lambda w: faltung.Conv(w)(X)])
def test_only_a_known_major_version_of_dlpack_is_read(call):
    w = W.copy()
    references = sys.getrefcount(w)
    assert call(WithHeader(w, version=(1, 99))).tolist() == Y
    with pytest.raises(ValueError, match=r"w is exported in DLPack's version 2\.0"):
        call(WithHeader(w, version=(2, 0)))
    assert sys.getrefcount(w) == references


def test_nothing_is_copied():
    x = np.ones((1, 4, 512, 1024), np.float32)[..., ::-2]
    out = np.empty((1, 512, 512, 4), np.float32).transpose(0, 3, 1, 2)
    tracemalloc.start()
    faltung.conv(x, np.ones((4, 4, 1, 1), np.float32), out=out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 100
    assert (out == 4).all()


def test_disjoint_channels_of_one_array_may_be_input_and_output():
    both = np.ones((2, 5, 4), np.float32)
    faltung.conv(both[..., :2], W, padding=1, groups=1, layout="channels_last", out=both[..., 2:3])
    assert both[0, :, 2].tolist() == [4, 6, 6, 6, 4]


@pytest.mark.parametrize("wrap", [np.asarray, torch.tensor])
def test_an_empty_batch(wrap):
    y = faltung.conv(wrap(X[:0]), W)
    assert y.shape == (0, 1, 4)
    assert faltung.conv_grad_input(y, W, (0, 2, 6)).shape == (0, 2, 6)
    assert faltung.conv_grad_weight(wrap(X[:0]), y, W.shape).tolist() == (W * 0).tolist()
    assert faltung.conv_grad_bias(y).tolist() == [0]
    assert faltung.col2im(faltung.im2col(wrap(X[:0]), 3), (0, 2, 6), 3).shape == (0, 2, 6)


@pytest.mark.parametrize("wrap", [np.array, torch.tensor])
def test_no_reference_is_kept(wrap):
    x, w = wrap(X), wrap(W)
    before = sys.getrefcount(x), sys.getrefcount(w)
    faltung.conv(x, w)
    faltung.Conv(w)(x)
    with pytest.raises(ValueError, match="read-only"):
        faltung.conv(x, w, out=read_only(np.zeros((1, 1, 4), np.float32)))
    assert (sys.getrefcount(x), sys.getrefcount(w)) == before


def test_a_gradient_is_not_dropped_in_silence():
    w = torch.nn.Parameter(torch.tensor(W))
    with pytest.raises(ValueError, match="w requires a gradient"):
        faltung.conv(X, w)
    with torch.no_grad():
        assert faltung.conv(X, w).tolist() == Y
    assert faltung.Conv(w)(X).tolist() == Y
    with forward_ad.dual_level(), pytest.raises(ValueError, match="x requires a gradient"):
        faltung.conv(forward_ad.make_dual(torch.tensor(X), torch.tensor(X)), W)


def test_autograd_notices_a_write_to_out():
    factor, out = torch.ones(4, requires_grad=True), torch.zeros(1, 1, 4)
    loss = (factor * out).sum()
    faltung.conv(X, W, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def masked(values):
    return np.ma.masked_array(values, np.arange(values.size).reshape(values.shape) == 0)


class MaskedOnDisk:
    """Like a variable of netCDF4."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return masked(self.values)


ONE, RESULT = np.ones(1, np.float32), np.zeros((1, 1, 4), np.float32)
BYTES, BYTE_TAPS = X.astype(np.uint8), W.astype(np.int8)
SCALES = {"x_scale": 1, "x_zero_point": 0, "y_scale": 1, "y_zero_point": 0}
# Each call, with the arrays that it can be given.
CALLS = [
    (faltung.conv, {"x": X, "w": BYTE_TAPS, "w_scale": ONE, "bias": ONE, "residual": RESULT}),
    (faltung.conv_transpose, {"x": RESULT, "w": W, "out": X.copy()}),
    (partial(faltung.conv_grad_input, input_shape=X.shape), {"grad_y": RESULT, "w": W}),
    (partial(faltung.conv_grad_weight, weight_shape=W.shape), {"x": X, "grad_y": RESULT}),
    (faltung.conv_grad_bias, {"grad_y": RESULT, "out": ONE.copy()}),
    (faltung.conv_integer, {"x": BYTES, "w": BYTE_TAPS, "w_zero_point": np.ones(1, int)}),
    (lambda x, **weights: faltung.Conv(**weights)(x), {"x": X, "w": W, "bias": ONE}),
    (partial(faltung.QuantizedConv, **SCALES), {"w": BYTE_TAPS, "w_scale": ONE}),
    (partial(faltung.im2col, kernel=3), {"x": X}),
    (partial(faltung.col2im, input_shape=(1, 1, 7), kernel=2), {"columns": X}),
    (partial(faltung.pack_weights, order="tap_major"), {"w": W}),
    (partial(faltung.convert, dtype="f16"), {"x": X}),
    (faltung.ndimage.convolve, {"input": X, "weights": W, "output": X.copy(), "cval": ONE[0]}),
    (faltung.dask.conv, {"x": X, "w": BYTE_TAPS, "w_scale": ONE, "bias": ONE, "residual": RESULT}),
]


@pytest.mark.parametrize(("call", "arrays"), CALLS)
def test_a_mask_is_not_dropped_in_silence(call, arrays):
    call(**{name: np.ma.masked_array(values, False) for name, values in arrays.items()})
    for name, values in arrays.items():
        with pytest.raises(ValueError, match=f"^{name} has a mask.*numpy.ma.filled"):
            call(**{**arrays, name: masked(values)})


@pytest.mark.filterwarnings("ignore:.*MaskedTensors is in prototype stage")
@pytest.mark.parametrize(
    "wrap",
    [
        MaskedOnDisk,
        lambda w: da.from_array(masked(w)),
        lambda w: [list(masked(w[0]))],
        lambda w: torch.masked.masked_tensor(torch.tensor(w), torch.tensor(w > 0)),
    ],
)
def test_other_kinds_of_mask_are_refused_too(wrap):
    with pytest.raises(ValueError, match="w has a mask"):
        faltung.conv(X, wrap(W))
    with pytest.raises(ValueError, match="w has a mask"):
        faltung.Conv(wrap(W))
