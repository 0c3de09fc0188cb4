"""Times layers on the inputs that make the accuracy guard work hardest, against math="strict".

Each figure is the time with fast math over that with strict. A missed bar gives exit status 1.
"""

import argparse
import functools
import sys
from typing import NamedTuple

import numpy as np
from clock import measure
from numpy.typing import NDArray
from options import make_parser, parse_with_cases

import faltung

Floats = NDArray[np.float32]
MOST_SLOWDOWN = 1.5


class Layer(NamedTuple):
    weights: tuple[int, ...]
    size: tuple[int, ...]
    stride: int = 1
    groups: int = 1


LAYERS = {
    "stem": Layer((64, 3, 7, 7), (224, 224), stride=2),
    "shallow": Layer((64, 64, 3, 3), (112, 112)),
    "middle": Layer((256, 256, 3, 3), (14, 14)),
    "deep": Layer((512, 512, 3, 3), (7, 7)),
    "strided": Layer((256, 128, 3, 3), (28, 28), stride=2),
    "volume": Layer((32, 32, 3, 3, 3), (32, 32, 32)),
    "audio": Layer((32, 32, 3), (25600,)),
    "depthwise": Layer((64, 1, 31, 31), (56, 56), groups=64),
    "filter": Layer((1, 1, 21, 21), (720, 1280)),
}


def data(layer: Layer) -> dict[str, tuple[Floats, Floats]]:
    """Channels-first inputs, and the weights for each."""
    rng = np.random.default_rng(0)
    shape = (1, layer.weights[1] * layer.groups, *layer.size)
    x = rng.standard_normal(shape, np.float32)
    w = rng.standard_normal(layer.weights, np.float32)

    def spikes(share: float, value: float) -> Floats:
        return np.where(rng.random(layer.size) < share, np.float32(value), x)

    return {
        "ordinary": (x, w),
        "few spikes": (spikes(0.002, 1e9), w),
        "many spikes": (spikes(0.03, 1e9), w),
        "NaN": (spikes(0.03, np.nan), w),
        "wild": (x * (10 ** rng.uniform(-8, 8, layer.size)).astype(np.float32), w),
        "whole": (np.round(4 * x), np.round(4 * w)),
    }


def slowdown(layer: Layer, x: Floats, w: Floats, arguments: argparse.Namespace) -> float:
    if arguments.layout == "channels_last":
        x = np.moveaxis(x, 1, -1).copy()
    make = functools.partial(
        faltung.Conv,
        w,
        stride=layer.stride,
        groups=layer.groups,
        padding="same",
        layout=arguments.layout,
        threads=arguments.threads,
    )
    fast, strict = make(), make(math="strict")
    y, expected = fast(x), strict(x)
    np.testing.assert_allclose(
        y, expected, rtol=0, atol=1e-4 * np.nanmax(np.abs(expected), initial=0)
    )
    sides = {"fast": lambda: fast(x, out=y), "strict": lambda: strict(x, out=y)}
    times, _ = measure(dict(sides), arguments.rounds)
    return times["fast"] / times["strict"]


def main() -> int:
    parser = make_parser(__doc__, rounds=2)
    parser.add_argument(
        "--layout", choices=("channels_first", "channels_last"), default="channels_first"
    )
    arguments = parse_with_cases(parser, LAYERS)
    worst = 0.0
    for name in arguments.cases:
        figures = []
        for kind, (x, w) in data(LAYERS[name]).items():
            ratio = slowdown(LAYERS[name], x, w, arguments)
            worst = max(worst, ratio)
            figures.append(f"{kind} {ratio:.2f}")
        print(f"{name:10}", ", ".join(figures), flush=True)
    print(f"The worst is {worst:.2f}, and the bar {MOST_SLOWDOWN}.")
    return int(worst > MOST_SLOWDOWN)


if __name__ == "__main__":
    sys.exit(main())
