"""optimize on models that people use."""

import subprocess
import sys
from pathlib import Path

import pytest
import timm
import torch
from torch import nn
from torch_support import assert_same, lay_out, twins
from torchvision import models

import faltung.torch as ft

IMAGE = (2, 3, 64, 64)

# Each with the share of its convolutions into which something must be fused.
MODELS = {
    "resnet18": (models.resnet18, IMAGE, 1),
    "resnext50": (models.resnext50_32x4d, IMAGE, 1),
    "vgg11_bn": (lambda: models.vgg.make_layers(models.vgg.cfgs["A"], True), IMAGE, 1),
    "mobilenet_v2": (models.mobilenet_v2, IMAGE, 1),
    "mobilenet_v3_small": (models.mobilenet_v3_small, IMAGE, 0.8),
    "shufflenet_v2": (models.shufflenet_v2_x0_5, IMAGE, 1),
    "squeezenet": (models.squeezenet1_1, IMAGE, 1),
    "densenet": (lambda: models.DenseNet(16, (2, 3, 2), 32), IMAGE, 0),
    "googlenet": (lambda: models.googlenet(init_weights=False), IMAGE, 0.9),
    "r3d_18": (models.video.r3d_18, (1, 3, 4, 32, 32), 1),
    "lraspp": (
        lambda: models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None),
        IMAGE,
        0.8,
    ),
    "resnet18_fpn": (
        lambda: models.detection.backbone_utils.resnet_fpn_backbone(
            backbone_name="resnet18", weights=None
        ),
        IMAGE,
        0.6,
    ),
    **{
        f"timm/{name}": (lambda name=name: timm.create_model(name), IMAGE, share)
        for name, share in {
            "resnet18d": 1,
            "tf_efficientnet_b0": 0.7,
            "regnety_002": 0.8,
            "convnext_atto": 0,
            "repvgg_a0": 0.9,
            "nf_regnet_b0": 0,
        }.items()
    },
}


@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_answers_stay_the_same(name):
    build, shape, share = MODELS[name]
    torch.manual_seed(0)
    model, x = build(), torch.randn(shape)
    # Without real statistics, a new network's result hardly depends on its input.
    norms = [m for m in model.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]
    eager, fast = twins(model)
    for norm in norms:
        norm.momentum = 0.9
    eager.train()(torch.randn(4, *shape[1:]))
    fast.load_state_dict(eager.eval().state_dict())

    for channels_last in False, True:
        x = lay_out(x, channels_last)
        assert_same(lay_out(fast, channels_last)(x), lay_out(eager, channels_last)(x), 2e-4)
    convolutions = [m for m in fast.modules() if isinstance(m, nn.modules.conv._ConvNd)]
    fused = [parts for parts in ft.report(fast).fused.values() if parts]
    assert len(fused) >= share * len(convolutions)


def test_the_photograph_example():
    example = Path(__file__).parents[2] / "examples/classify.py"
    done = subprocess.run([sys.executable, example], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    before, after = (line.split(maxsplit=3)[3] for line in done.stdout.splitlines()[:2])
    assert before == after
    assert "cat" in after
