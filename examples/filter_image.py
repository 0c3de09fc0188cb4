"""Filters a photograph three ways, and saves the results side by side with the original.

    python examples/filter_image.py filtered.png [PHOTOGRAPH]

Needs Pillow. The default photograph is scikit-image's cup of coffee (CC0).
"""

import argparse
import time
from importlib import resources

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from faltung import ndimage

Pixels = NDArray[np.uint8]
ROWS_AND_COLUMNS = (0, 1)


def out_of_focus(image: Pixels, radius: int = 7) -> Pixels:
    disc = np.hypot(*np.mgrid[-radius : radius + 1, -radius : radius + 1]) <= radius
    return ndimage.convolve(image, disc / disc.sum(), axes=ROWS_AND_COLUMNS)


def sharpened(image: Pixels) -> Pixels:
    weights = [[0, -1, 0], [-1, 5, -1], [0, -1, 0]]
    # In a wider type, since uint8 would wrap.
    sums = ndimage.correlate(image, weights, np.int16, axes=ROWS_AND_COLUMNS)
    return sums.clip(0, 255).astype(np.uint8)


def edges(image: Pixels) -> Pixels:
    sobel = np.outer([1, 2, 1], [-1, 0, 1])
    across, down = (
        ndimage.correlate(image, weights, np.float32, axes=ROWS_AND_COLUMNS)
        for weights in (sobel, sobel.T)
    )
    strength: Pixels = np.hypot(across, down).clip(0, 255).astype(np.uint8)
    return strength


def main() -> None:
    parser = argparse.ArgumentParser(description="Blur and sharpen a photograph, and find edges.")
    parser.add_argument("output", help="the picture to write")
    parser.add_argument("photograph", nargs="?", help="an image file; by default, a cup of coffee")
    arguments = parser.parse_args()
    try:
        path = arguments.photograph or resources.files("skimage.data") / "coffee.png"
        image = np.asarray(Image.open(str(path)).convert("RGB"))
    except (ImportError, OSError) as error:
        parser.error(f"cannot read the photograph: {error}")

    panels = [image]
    for effect in (out_of_focus, sharpened, edges):
        start = time.perf_counter()
        panels.append(effect(image))
        print(f"{effect.__name__:14}{(time.perf_counter() - start) * 1e3:6.1f} ms")
    picture = np.vstack([np.hstack(panels[:2]), np.hstack(panels[2:])])
    try:
        Image.fromarray(picture).save(arguments.output)
    except (OSError, ValueError) as error:
        parser.error(f"cannot write {arguments.output}: {error}")


if __name__ == "__main__":
    main()
