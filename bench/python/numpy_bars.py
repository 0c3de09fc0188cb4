"""Times faltung.ndimage against SciPy, and a tiny layer against PyTorch, on two threads.

    make python && PYTHONPATH=build/python/site build/pyenv/bin/python bench/python/numpy_bars.py

The sides take turns and each keeps its best round. The exit status is 1 if a bar is missed.
"""

import os
import sys
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.fft
import scipy.ndimage
import scipy.signal
import torch
from numpy.typing import NDArray

import faltung
import faltung.ndimage

THREADS = 2
ROUNDS = 5
ROUND_SECONDS = 0.1
RANDOM = np.random.default_rng(0)


class Duel(NamedTuple):
    name: str
    ours: Callable[[], Any]
    peer_name: str
    peer: Callable[[], Any]
    bar: float | None = None


def against_ndimage(
    name: str, image: NDArray[Any], weights: NDArray[Any], bar: float | None = None, **options: Any
) -> Duel:
    ours = partial(faltung.ndimage.correlate, image, weights, **options)
    return Duel(name, ours, "ndimage", partial(scipy.ndimage.correlate, image, weights), bar)


def image_duels() -> Iterator[Duel]:
    image = RANDOM.standard_normal((1080, 1920), np.float32)
    small, medium, large = (RANDOM.standard_normal((k, k), np.float32) for k in (3, 11, 31))
    yield against_ndimage("1080p f32 3x3", image, small, bar=15)
    yield against_ndimage("1080p f32 11x11", image, medium, bar=15)
    yield against_ndimage("3x3, f32 sums", image, small, bar=10, compute_dtype=np.float32)
    yield against_ndimage("11x11, f32 sums", image, medium, bar=40, compute_dtype=np.float32)

    exact = partial(faltung.ndimage.convolve, image, large, mode="constant")
    ours = partial(exact, compute_dtype=np.float32)
    by_fft = partial(scipy.signal.fftconvolve, image, large, mode="same")
    yield Duel("1080p f32 31x31", exact, "fftconvolve", by_fft)
    yield Duel("31x31, f32 sums", ours, "fftconvolve", by_fft, bar=3)

    def by_threaded_fft() -> Any:
        with scipy.fft.set_workers(THREADS):
            return by_fft()

    yield Duel("31x31, f32 sums", ours, "fftconvolve, 2 workers", by_threaded_fft)

    masked = np.where(np.arange(1920) < 960, image, 0)
    ours = partial(faltung.ndimage.convolve, masked, large, **ours.keywords)
    peer = partial(scipy.signal.fftconvolve, masked, large, mode="same")
    yield Duel("the same, half black", ours, "fftconvolve", peer)

    sobel = np.outer([1, 2, 1], [-1, 0, 1])
    colour = RANDOM.integers(0, 256, (1080, 1920, 3), np.uint8)
    yield against_ndimage("1080p f32 Sobel", image, sobel)
    yield against_ndimage("1080p f64 11x11", image.astype(np.float64), medium)
    yield against_ndimage("1080p u8 RGB 5x5", colour, np.full((5, 5, 1), 1 / 25))


def tiny_duels() -> Iterator[Duel]:
    x, w, bias = torch.randn(1, 4, 8, 8), torch.randn(4, 4, 3, 3), torch.randn(4)
    layer = faltung.Conv(w, bias, padding=1)
    peer = partial(torch.nn.functional.conv2d, x, w, bias, padding=1)
    yield Duel("tiny Conv, NumPy array", partial(layer, x.numpy()), "conv2d", peer, bar=1)
    yield Duel("tiny Conv, tensor", partial(layer, x), "conv2d", peer, bar=1)


def check(duel: Duel) -> None:
    ours, theirs = (np.asarray(side(), np.float64) for side in (duel.ours, duel.peer))
    if not np.linalg.norm(ours - theirs) <= 1e-5 * np.linalg.norm(theirs):
        sys.exit(f"{duel.name}: the results differ")


def median_seconds(call: Callable[[], Any]) -> float:
    once = timeit.timeit(call, number=1)
    count = max(1, int(ROUND_SECONDS / once))
    return float(np.median(timeit.repeat(call, number=1, repeat=count)))


def main() -> int:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])
    torch.set_num_threads(THREADS)
    missed = False
    print(f"{'':24}{'Faltung ms':>11}{'peer ms':>11}{'ratio':>7}{'bar':>5}  peer")
    for duel in (*image_duels(), *tiny_duels()):
        check(duel)
        rounds = [(median_seconds(duel.ours), median_seconds(duel.peer)) for _ in range(ROUNDS)]
        ours, peer = np.min(rounds, axis=0)
        short = duel.bar is not None and peer / ours < duel.bar
        missed |= short
        print(
            f"{duel.name:24}{ours * 1e3:11.4f}{peer * 1e3:11.4f}{peer / ours:7.2f}"
            f"{duel.bar or '':>5}  {duel.peer_name}{'  MISSED' if short else ''}"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
