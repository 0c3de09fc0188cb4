"""Which classes count as a convolution or a batch norm: only those that run the known code."""

import functools
import itertools

import pytest
import timm.layers
import torch
import torchvision.ops
from torch import nn
from torch.nn import functional
from torch_support import (
    assert_same,
    compare,
    image,
    is_fused,
    operators_in,
    twins,
)

import faltung.torch as ft
from faltung.torch._kinds import ConvKind

pytestmark = pytest.mark.usefixtures("inference")


class Doubled(nn.Conv2d):
    def _conv_forward(self, x, weight, bias):
        return 2 * super()._conv_forward(x, weight, bias)


class Pointwise(nn.Conv2d):
    def __init__(self):
        super().__init__(4, 4, 1)


class Shifted(nn.BatchNorm2d):
    def forward(self, x):
        return super().forward(x) + 1


def test_subclasses_keep_their_ways():
    free = nn.BatchNorm2d(4, track_running_stats=False)
    layers = Doubled(3, 4, 1), nn.Conv2d(4, 4, 1), Shifted(4), Pointwise(), free
    eager, fast = twins(nn.Sequential(*layers))
    compare(eager, fast, image())
    assert str(ft.report(fast)).splitlines() == [
        "1  conv",
        "3  conv",
        "0  skipped: is a Doubled, which may do more; PyTorch runs it",
        "2  skipped: Shifted.forward is decorated, calls super() or is a closure",
        "4  skipped: has no running statistics",
    ]


def conv_with(**additions):
    return nn.Sequential(type("Added", (nn.Conv2d,), additions)(3, 4, 3), nn.ReLU())


def test_a_subclass_may_add_what_no_call_reaches():
    model = conv_with(halved=staticmethod(lambda n: n // 2), KIND=1, extra_repr=lambda _: "")
    eager, fast = twins(model)
    compare(eager, fast, image())
    assert ft.report(fast).fused == {"0": ("relu",)}


IGNORED = property(lambda _: (2, 2), lambda *_: None)


@pytest.mark.parametrize(
    "addition",
    [
        {"forward": lambda self, x: -nn.Conv2d.forward(self, x)},
        {"__call__": lambda self, x: -nn.Conv2d.__call__(self, x)},
        {"stride": IGNORED},
        {"dilation": IGNORED},
        {"train": lambda self, mode=True: nn.Conv2d.train(self, mode)},
        {"__setattr__": lambda *arguments: nn.Conv2d.__setattr__(*arguments)},
    ],
    ids=lambda addition: next(iter(addition)),
)
def test_a_subclass_that_overrides_anything_stays_with_pytorch(addition):
    eager, fast = twins(conv_with(**addition))
    x = image()
    assert torch.equal(fast(x), eager(x))
    assert not any(name.startswith("faltung") for name in operators_in(lambda: fast(x)))
    assert "may do more" in ft.report(fast).skipped["0"]


def test_a_subclass_may_gain_a_property_later():
    eager, fast = twins(conv_with())
    compare(eager, fast, image())
    type(fast[0]).stride = IGNORED
    compare(eager, fast, image())


def test_a_lazy_layer_is_fused_once_it_has_weights():
    model = ft.optimize(nn.Sequential(nn.LazyConv2d(4, 3), nn.ReLU())).eval()
    x = image()
    first = model(x)
    assert_same(first, functional.conv2d(x, model[0].weight, model[0].bias).relu())
    assert is_fused(model)


def many_kinds():
    norms = timm.layers.BatchNormAct2d(4), torchvision.ops.FrozenBatchNorm2d(4), nn.BatchNorm2d(4)
    convolutions = nn.Conv2d(3, 4, 3), nn.Conv2d(4, 4, 1), nn.ConvTranspose2d(4, 4, 3, stride=2)
    return nn.Sequential(*itertools.chain(*zip(convolutions, norms, strict=True)))


def test_the_batch_norms_of_timm_and_torchvision_are_folded():
    """If this fails after an upgrade, read their new forwards and renew the digests."""
    eager, fast = twins(many_kinds())
    compare(eager, fast, image())
    folded = {"0": ("batch_norm", "relu"), "2": ("batch_norm",), "4": ("batch_norm",)}
    assert ft.report(fast) == ft.Report(folded)


@pytest.mark.parametrize("first", [True, False], ids=["before", "after"])
@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (nn.Conv2d, "forward"),
        (nn.Conv2d, "_conv_forward"),
        (nn.ConvTranspose2d, "forward"),
        (nn.ConvTranspose2d, "_output_padding"),
        (nn.BatchNorm2d, "forward"),
        (timm.layers.BatchNormAct2d, "forward"),
        (torchvision.ops.FrozenBatchNorm2d, "forward"),
        (functional, "conv2d"),
        (functional, "conv_transpose2d"),
        (functional, "batch_norm"),
    ],
    ids=lambda part: getattr(part, "__name__", part),
)
def test_a_patch_of_the_library_takes_effect(owner, name, first, monkeypatch):
    original = getattr(owner, name)

    @functools.wraps(original)
    def patch(*args, **kwargs):
        result = original(*args, **kwargs)
        return [1, 1] if name == "_output_padding" else 1 - result

    if first:
        monkeypatch.setattr(owner, name, patch)
    eager, fast = twins(many_kinds())
    compare(eager, fast, image())
    monkeypatch.setattr(owner, name, patch)
    compare(eager, fast, image())
    with torch.enable_grad():
        compare(eager, fast, image())


def test_a_patch_from_before_the_import_is_not_taken_for_pytorchs(monkeypatch):
    layer = nn.Conv2d(1, 1, 1)
    assert ConvKind(nn.Conv2d, "conv2d").is_unaltered(layer)
    monkeypatch.setattr(nn.Conv2d, "forward", functools.wraps(nn.Conv2d.forward)(lambda _, x: x))
    assert not ConvKind(nn.Conv2d, "conv2d").is_unaltered(layer)
