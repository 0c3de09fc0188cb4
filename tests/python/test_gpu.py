"""Arrays on a GPU. Without one, only the refusals can be tested."""

import ctypes

import numpy as np
import pytest
import torch
from oracle import assert_close

import faltung

X = np.ones((1, 2, 6), np.float32)
W = np.ones((1, 2, 3), np.float32)
DLPACK_CUDA, DLPACK_VULKAN = 2, 7


class Elsewhere:
    """Host memory that tells DLPack that it is on another device."""

    def __init__(self, values, device=DLPACK_CUDA):
        self.values, self.device = values, device

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, **_):
        capsule = self.values.__dlpack__()
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        # The device follows the data pointer.
        ctypes.c_int32.from_address(tensor + ctypes.sizeof(ctypes.c_void_p)).value = self.device
        return capsule


def test_the_arrays_of_a_call_share_one_device():
    with pytest.raises(ValueError, match="bias is on cuda:0; it must be on the CPU like w"):
        faltung.conv(X, W, Elsewhere(np.ones(1, np.float32)))
    with pytest.raises(ValueError, match="out is on cuda:0; it must be on the CPU like x"):
        faltung.im2col(X, 6, out=Elsewhere(np.empty((1, 12, 1), np.float32)))
    with pytest.raises(NotImplementedError, match="w is on DLPack's device type 7"):
        faltung.conv(X, Elsewhere(W, DLPACK_VULKAN))


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_gpu_memory_never_reaches_the_cpus_kernels():
    out = np.zeros((1, 1, 4), np.float32)
    with pytest.raises(NotImplementedError, match=r"(?i)cuda"):
        faltung.conv(Elsewhere(X), Elsewhere(W), out=Elsewhere(out))
    assert not out.any()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU")
def test_gpu_tensors_on_a_side_stream():
    x, w, bias = torch.randn(2, 8, 20, 20), torch.randn(16, 8, 3, 3), torch.randn(16)
    calls = [
        lambda x, w, bias: faltung.Conv(w, bias, activation="relu")(x),
        lambda x, w, bias: faltung.conv_grad_weight(x, faltung.conv(x, w), w.shape),
        lambda x, w, bias: faltung.col2im(faltung.im2col(x, 3), x.shape, 3),
    ]
    with torch.cuda.stream(torch.cuda.Stream()):
        for call in calls:
            result = call(x.cuda(), w.cuda(), bias.cuda())
            assert result.is_cuda
            assert_close(result.cpu(), call(x, w, bias))
