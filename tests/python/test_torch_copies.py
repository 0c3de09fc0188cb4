"""Copies of an optimized model. test_pickles.py has those of earlier releases."""

import copy
import functools
import pickle

import pytest
import torch
from torch import nn
from torch_support import (
    Block,
    agree,
    assert_same,
    edit_data,
    image,
    is_fused,
    network,
    smooth_network,
    step,
    twins,
)

pytestmark = pytest.mark.usefixtures("seed")


def test_fine_tune_save_and_reload(tmp_path):
    eager, fast = twins(smooth_network())
    x = image()
    optimisers = [torch.optim.SGD(m.parameters(), 0.05, 0.9, fused=True) for m in (eager, fast)]
    for _ in range(3):
        for model, optimiser in zip((eager, fast), optimisers, strict=True):
            step(model.train(), optimiser, x)
        agree(eager.eval(), fast.eval())

    torch.save(fast.state_dict(), tmp_path / "state.pt")
    torch.save(fast, tmp_path / "model.pt")
    for fresh in twins(smooth_network()):
        agree(fresh, fresh)
        fresh.load_state_dict(torch.load(tmp_path / "state.pt"))
        agree(eager, fresh)
    agree(eager, torch.load(tmp_path / "model.pt", weights_only=False))


def test_safe_loading_needs_only_the_models_own_classes(tmp_path):
    eager, fast = twins(network())
    torch.save(fast, tmp_path / "model.pt")
    classes = [nn.Sequential, nn.Conv2d, nn.BatchNorm2d, nn.ReLU, nn.MaxPool2d, Block]
    with torch.serialization.safe_globals(classes):
        loaded = torch.load(tmp_path / "model.pt", weights_only=True)
    agree(eager, loaded)
    assert is_fused(loaded)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_copies_are_optimized_and_independent(duplicate):
    eager, fast = twins(network())
    agree(eager, fast)
    twin = duplicate(duplicate(fast))
    edit_data(fast)
    agree(eager, twin)
    assert is_fused(twin)
    edit_data(eager)
    edit_data(twin)
    agree(eager, twin.eval())


@pytest.mark.parametrize("duplicate", [copy.copy, lambda m: m._replicate_for_data_parallel()])
def test_shallow_copies_use_their_own_settings(duplicate):
    _, fast = twins(Block())
    twin = duplicate(fast)
    twin.skip = False
    with torch.no_grad():
        x = image(16)
        assert_same(twin(x), Block.forward(twin, x))


def call_the_old_forward(module, x):
    return -module.old_forward(x)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_wrapper_keeps_the_forward_that_it_replaced(duplicate):
    eager, fast = twins(network())
    for model in eager, fast:
        model[0].old_forward = model[0].forward
        model[0].forward = functools.partial(call_the_old_forward, model[0])
    agree(eager, duplicate(fast))
