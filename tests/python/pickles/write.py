"""Pickles one of everything into a folder named after the version. Run it once for each release.

Each file holds a layer, an input and the result. The data are small integers, so sums are exact.
"""

import enum
import pickle
from pathlib import Path

import numpy as np
import torch
from torch import nn

import faltung


class Mode(str, enum.Enum):
    """Keywords in such types must not find their way into a pickle."""

    CONSTANT = "constant"


def layers():
    """By name, each layer with an input."""
    random = np.random.default_rng(0)

    def small(*shape, dtype=np.float32):
        return random.integers(-4, 5, shape).astype(dtype)

    conv = faltung.Conv(
        small(4, 1, 3, 2),
        small(4),
        activation=["clamp", np.float32(-20), 20],
        stride=np.array([2, 1]),
        padding=[(1, 2), np.int64(1)],
        padding_mode=Mode.CONSTANT,
        pad_value=3,
        dilation=range(1, 3),
        groups=2,
        layout="channels_last",
        flip=np.True_,
        algorithm="auto",
        math="strict",
        compute_dtype=torch.bfloat16,
        isa="avx2",
        threads=2,
    )
    transposed = faltung.ConvTranspose(
        small(2, 3, 3, dtype=np.int8), w_scale=torch.tensor([1, 0.5, 2]), stride=2, output_shape=[8]
    )
    quantized = faltung.QuantizedConv(
        small(3, 2, 2, dtype=np.int8),
        small(3, dtype=np.int32),
        x_scale=np.float32(0.5),
        x_zero_point=np.array(1, np.int8),
        w_scale=np.array([1, 0.5, 2], np.float32),
        w_zero_point=[0, 1, -1],
        y_scale=0.25,
        y_zero_point=100,
        y_dtype=np.uint8,
        activation="relu",
    )
    model = nn.Sequential(nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2, eps=3), nn.ReLU()).eval()
    for parameter in model.parameters():
        parameter.data = torch.tensor(small(*parameter.shape))
    return {
        "conv": (conv, small(1, 5, 4, 2)),
        "conv_transpose": (transposed, small(2, 2, 4)),
        "quantized_conv": (quantized, small(1, 2, 6, dtype=np.int8)),
        "model": (faltung.torch.optimize(model, math="strict"), torch.tensor(small(1, 3, 4, 5))),
    }


if __name__ == "__main__":
    folder = Path(__file__).parent / faltung.__version__
    folder.mkdir()  # which fails for a release that has its pickles
    for name, (layer, x) in layers().items():
        with torch.no_grad():
            (folder / f"{name}.pickle").write_bytes(pickle.dumps((layer, x, layer(x)), protocol=4))
