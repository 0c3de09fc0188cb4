"""An optimized model holds its packings, and little else."""

import mmap
from pathlib import Path

import pytest
import torch
from torch import nn
from torch_support import network, twins

import faltung.torch as ft
from faltung.torch import _chain, _hidden, _packing

pytestmark = pytest.mark.usefixtures("inference")


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def test_a_batch_norm_is_folded_in_without_a_lasting_copy():
    model = nn.Sequential(nn.Conv2d(4096, 4096, 1), nn.BatchNorm2d(4096)).eval()
    x, size = torch.randn(1, 4096, 2, 2), model[0].weight.nbytes
    before = resident_bytes()
    ft.optimize(model)(x)
    packed = resident_bytes()
    assert packed - before < 1.5 * size
    ft.refresh(model)
    assert packed - resident_bytes() > 0.9 * size


def test_many_sizes_leave_few_plans_and_buffers():
    _, fast = twins(network())
    for size in range(6, 6 + 3 * _chain._MAX_CALLS):
        fast(torch.randn(1, 3, size, 8))
    packing = _packing.packing_of(_packing.Sources(fast[0].weight, fast[0].bias, False, 1))
    assert 0 < len(packing.snapshot.calls) <= _chain._MAX_CALLS
    assert 0 < len(_hidden._spares.blocks) <= _hidden._SPARE_BLOCKS
