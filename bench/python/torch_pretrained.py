"""Times optimized, pretrained ResNets on a photograph, for work whose cost depends on the data.

To compare two builds, run it with each on the PYTHONPATH in turn. It needs timm, which downloads
the weights.
"""

import argparse
import functools
from importlib import resources
from typing import Any

# isort: off
from clock import Run, measure
# isort: on

import timm
import torch
from options import make_parser
from PIL import Image
from timm.data.config import resolve_data_config
from timm.data.transforms_factory import create_transform

import faltung.torch

MODELS = ("resnet18.a1_in1k", "resnet50.a1_in1k")


def prepare(name: str, photograph: Image.Image, arguments: argparse.Namespace) -> Run:
    """Warmed up, and with its answer checked."""
    model = timm.create_model(f"hf-hub:timm/{name}", pretrained=True).eval()
    transform: Any = create_transform(**resolve_data_config(model=model))  # type: ignore[no-untyped-call]
    x = transform(photograph)[None]
    expected = model(x)
    faltung.torch.optimize(model, math=arguments.math)
    error = (model(x) - expected).norm() / expected.norm()
    if not error < 1e-4:
        raise SystemExit(f"{name} differs from eager PyTorch by {error:.1e} of the norm")
    return functools.partial(model, x)


@torch.no_grad()
def main() -> None:
    parser = make_parser(__doc__, rounds=10)
    parser.add_argument("photograph", nargs="?", help="an image file; by default, a cat")
    parser.add_argument("--math", choices=("fast", "strict"), default="fast")
    arguments = parser.parse_args()
    path = arguments.photograph or resources.files("skimage.data") / "chelsea.png"
    try:
        photograph = Image.open(str(path)).convert("RGB")
    except OSError as error:
        parser.error(str(error))

    torch.set_num_threads(arguments.threads)
    sides = {name: prepare(name, photograph, arguments) for name in MODELS}
    times, lost = measure(sides, arguments.rounds)
    for name, milliseconds in times.items():
        print(f"{name}: {milliseconds:.2f} ms")
    print(f"Others took {lost:.0%} of the machine.")


if __name__ == "__main__":
    main()
