#!/usr/bin/env python3
"""Prints a workload of random layers like those of networks and filters, to find cliffs."""

import argparse
import math
import random

FEW_CHANNELS = [8, 16, 24, 32, 40, 48, 64, 72, 80, 96]
CHANNELS = [*FEW_CHANNELS, 112, 128, 160, 192, 256, 320, 384, 512, 768, 1024]
FAMILIES = ["dense", "pointwise", "first", "last", "depthwise", "grouped", "filter"]
KERNELS = {1: [3, 4, 5, 7, 11, 15], 2: [2, 3, 3, 3, 5, 7], 3: [3, 3, 3, 5]}
SIZES = {1: (100, 50_000), 2: (7, 400), 3: (6, 64)}
MULTIPLY_ADDS = (4e6, 1e9)
MOST_ELEMENTS = 6e6


def draw_channels(rng: random.Random, family: str) -> tuple[int, int, int]:
    """Returns the groups, and the input and output channels of all of them."""
    some, other = rng.choice(CHANNELS), rng.choice(CHANNELS)
    groups, width = rng.choice([2, 4, 8, 16, 32]), rng.choice([2, 4, 8, 16, 24, 32])
    few = rng.randint(1, 4)
    return {
        "first": (1, few, some),
        "last": (1, some, few),
        "depthwise": (some, some, some * rng.choice([1, 1, 1, 2])),
        "grouped": (groups, groups * width, groups * width),
        "filter": (few, few, few),
    }.get(family, (1, some, other))


def draw_layer(rng: random.Random, family: str) -> str | None:
    """Returns a descriptor, or nothing if the layer is too small or too large."""
    rank = rng.choice([1, 2, 2, 2, 3])
    groups, inputs, outputs = draw_channels(rng, family)
    batch = rng.choice([1, 1, 1, 2, 4, 8])
    kernel = 1 if family == "pointwise" else rng.choice(KERNELS[rank])
    stride = rng.choice([1, 1, 1, 2])
    dilation = rng.choice([1, 1, 1, 1, 2, 4]) if stride == 1 and kernel > 1 else 1
    thin_axis = rng.randrange(8 * rank) if rank > 1 else -1

    text = f"g{groups}mb{batch}_ic{inputs}oc{outputs}"
    cells, work = batch, inputs * outputs // groups * batch
    for axis, letter in enumerate("dhw"[-rank:]):
        size = round(math.exp(rng.uniform(*map(math.log, SIZES[rank]))))
        taps = 1 if axis == thin_axis else kernel
        settings = {"i": size, "k": taps, "s": stride, "d": dilation - 1}
        settings["p"] = taps // 2 * dilation
        text += "_" + "".join(f"{key}{letter}{value}" for key, value in settings.items())
        cells *= size
        work *= taps * math.ceil(size / stride)
    fits = cells * max(inputs, outputs) <= MOST_ELEMENTS
    return text if fits and MULTIPLY_ADDS[0] <= work <= MULTIPLY_ADDS[1] else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    for number in range(arguments.count):
        family = FAMILIES[number % len(FAMILIES)]
        while not (layer := draw_layer(rng, family)):
            pass
        print(f'{layer}_n"{family}:{number}"')


if __name__ == "__main__":
    main()
