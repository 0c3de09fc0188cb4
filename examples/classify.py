"""Classifies a photograph with a pretrained ResNet-18, before and after faltung.torch.optimize.

    python examples/classify.py [PHOTOGRAPH]

Needs timm, which downloads the weights. The default photograph is scikit-image's cat (CC0).
"""

import argparse
import statistics
import timeit
from importlib import resources
from typing import Any

import timm
import torch
from PIL import Image
from timm.data.config import resolve_data_config
from timm.data.imagenet_info import ImageNetInfo
from timm.data.transforms_factory import create_transform

import faltung.torch


def classify(label: str, model: torch.nn.Module, x: torch.Tensor) -> torch.Tensor:
    with torch.no_grad():
        scores: torch.Tensor = model(x)[0]  # the first call of an optimized model packs its weights
        seconds = statistics.median(timeit.repeat(lambda: model(x), number=1, repeat=30))
    names = ImageNetInfo()
    shares, classes = scores.softmax(0).topk(3)
    answers = (
        f"{names.index_to_description(index).split(',')[0]} {share:.1%}"
        for index, share in zip(classes.tolist(), shares.tolist(), strict=True)
    )
    print(f"{label:8}{1e3 * seconds:6.1f} ms  {', '.join(answers)}")
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description="Classify a photograph, with and without Faltung.")
    parser.add_argument("photograph", nargs="?", help="an image file; by default, a cat")
    path = parser.parse_args().photograph or resources.files("skimage.data") / "chelsea.png"
    try:
        photograph = Image.open(str(path)).convert("RGB")
    except OSError as error:
        parser.error(str(error))

    model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    settings = resolve_data_config(model=model)  # type: ignore[no-untyped-call]
    transform: Any = create_transform(**settings)
    x = transform(photograph).unsqueeze(0)

    before = classify("PyTorch", model, x)
    after = classify("Faltung", faltung.torch.optimize(model), x)
    print(f"The scores differ by at most {(after - before).abs().max():.1e}.")


if __name__ == "__main__":
    main()
