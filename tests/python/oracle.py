"""Random layers, and what PyTorch makes of them in float64."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as functional
from hypothesis import strategies as st

LAYOUTS = ["channels_first", "channels_last", "blocked4"]
NUMPY_MODES = {
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
    "symmetric": "symmetric",
}
MODES = ["zeros", "constant", *NUMPY_MODES]
ACTIVATIONS = {
    None: lambda y: y,
    "relu": functional.relu,
    "relu6": functional.relu6,
    ("clamp", -0.5, 2.0): lambda y: y.clamp(-0.5, 2),
    ("leaky_relu", 0.25): lambda y: functional.leaky_relu(y, 0.25),
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "silu": functional.silu,
    "gelu": functional.gelu,
    "hardswish": functional.hardswish,
}


@dataclass
class Layer:
    """Its shapes are channels-first, whatever the layout."""

    x_shape: tuple
    w_shape: tuple
    geometry: dict
    seed: int

    def __post_init__(self):
        self._random = np.random.default_rng(self.seed)

    def draw(self, shape):
        """Values that every float type holds exactly."""
        return torch.from_numpy(self._random.integers(-64, 65, shape) / 64)

    def pad(self, x):
        mode, fill = self.geometry["padding_mode"], self.geometry["pad_value"]
        for dim, (begin, end) in enumerate(self.geometry["padding"], 2):
            size, reach = x.shape[dim], max(begin, end, 0)
            if mode in NUMPY_MODES:
                x = x.index_select(dim, torch.tensor(np.pad(range(size), reach, NUMPY_MODES[mode])))
            else:
                x = functional.pad(x, [0, 0] * (x.ndim - 1 - dim) + [reach, reach], value=fill)
            x = x.narrow(dim, reach - begin, size + begin + end)
        return x

    def conv(self, x, w, bias=None):
        g = self.geometry
        w = w.flip(list(range(2, w.ndim))) if g["flip"] else w
        convolve = getattr(functional, f"conv{w.ndim - 2}d")
        return convolve(self.pad(x), w, bias, g["stride"], 0, g["dilation"], g["groups"])

    def arranged(self, tensor):
        """A NumPy view of a channels-first tensor in this layer's layout."""
        array = tensor.detach().numpy()
        if self.geometry["layout"] == "channels_last":
            return np.moveaxis(array, 1, -1)
        if self.geometry["layout"] == "blocked4":
            n, c, *axes = array.shape
            return np.moveaxis(array.reshape(n, c // 4, 4, *axes), 2, -1)
        return array


@st.composite
def layers(draw, modes=MODES, ranks=(1, 2, 3), groups=(1, 1, 2, 3, 8), least_padding=-2):
    layout, mode = draw(st.sampled_from(LAYOUTS)), draw(st.sampled_from(modes))
    rank, group_count = draw(st.sampled_from(ranks)), draw(st.sampled_from(groups))
    lanes = 4 if layout == "blocked4" else 1
    inputs, outputs = (lanes * draw(st.integers(1, 6 // lanes + 1)) for _ in "io")
    axes = []
    for _ in range(rank):
        kernel, stride, dilation = (draw(st.integers(1, most)) for most in (4, 3, 2))
        padding = draw(st.tuples(*[st.integers(least_padding, 5)] * 2))
        least = max(1, (kernel - 1) * dilation + 1 - sum(padding))
        axes.append(
            (least + draw(st.integers(0, 40 // rank**2)), kernel, stride, dilation, padding)
        )
    sizes, kernels, strides, dilations, paddings = zip(*axes, strict=True)
    geometry = {
        "stride": strides,
        "padding": paddings,
        "padding_mode": mode,
        "pad_value": 2 if mode == "constant" else 0,
        "dilation": dilations,
        "groups": group_count,
        "layout": layout,
        "flip": draw(st.booleans()),
    }
    x_shape = (draw(st.integers(1, 3)), group_count * inputs, *sizes)
    return Layer(x_shape, (group_count * outputs, inputs, *kernels), geometry, draw(st.integers(0)))


@st.composite
def views(draw):
    """Functions that copy an array into memory of some other arrangement."""
    seed = draw(st.integers(0))

    def scattered(array, dtype=np.float32):
        random = np.random.default_rng(seed)
        order = random.permutation(array.ndim) if seed % 2 else np.arange(array.ndim)
        steps = random.choice([1, 1, 1, 2, -1] if seed % 3 else [1], array.ndim)
        shape = np.multiply(array.shape, abs(steps))
        memory = np.zeros(shape[order], dtype).transpose(np.argsort(order))
        view = memory[tuple(slice(None, None, step) for step in steps)]
        view[...] = array
        return view

    return scattered


def assert_close(actual, expected, tolerance=1e-5):
    """The L2 error, against a norm of at least 1 for each element, since sums can cancel."""
    assert actual.shape == expected.shape
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    scale = max(np.linalg.norm(expected), expected.size**0.5)
    assert np.linalg.norm(actual - expected) <= tolerance * scale
