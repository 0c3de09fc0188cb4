"""An optimized model is still the same model, and never uses stale weights."""

import copy
import inspect
import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode
from torch_support import (
    Block,
    assert_close,
    assert_same,
    image,
    lay_out,
    network,
    operators_in,
    smooth_network,
    twins,
)

import faltung.torch as ft


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@torch.no_grad()
def agree(eager, fast, x=None):
    x = image().to(next(eager.parameters()).dtype) if x is None else x
    assert_same(fast(x), eager(x))


@torch.no_grad()
def is_fused(model):
    x = image()
    return not operators_in(lambda: model(x)) & {
        "aten::batch_norm",
        "aten::conv2d",
        "faltung::_forward",
    }


def test_it_is_the_same_object_with_the_same_parts():
    model = network()

    def parts():
        modules = [(module, type(module)) for module in model.modules()]
        return modules, list(map(id, model.parameters())), list(model.state_dict()), repr(model)

    before, signature = parts(), inspect.signature(model.forward)
    assert ft.optimize(ft.optimize(model)) is model
    assert is_fused(model.eval())
    assert parts() == before
    assert inspect.signature(model.forward) == signature


def test_bad_arguments():
    for function in ft.optimize, ft.refresh, ft.report:
        with pytest.raises(TypeError, match="model is a dict"):
            function({})
    with pytest.raises(ValueError, match="math is 'exact'"):
        ft.optimize(network(), math="exact")
    assert ft.report(network().eval()).skipped["3.conv1"] == "is not optimized"
    assert ft.report(ft.optimize(network())).skipped[""] == "is in training mode"


@pytest.mark.parametrize(
    "x", [image(4), image()[..., :2], image()[0, 0], image().double(), image().long(), None]
)
def test_bad_input_raises_what_pytorch_raises(x):
    eager, fast = twins(network())
    with pytest.raises((RuntimeError, TypeError)) as expected:
        eager(x)
    with torch.no_grad(), pytest.raises(expected.type):
        fast(x)


def test_strict_math_gives_a_sample_the_same_bits_in_any_batch():
    _, fast = twins(Block(64), math="strict")
    x = torch.randn(5, 64, 28, 28)
    with torch.no_grad():
        assert torch.equal(fast(x)[:1], fast(x[:1]))


def step(model, optimiser, x):
    optimiser.zero_grad()
    model(x).square().mean().backward()
    optimiser.step()


def fused_step(model):
    """Counts no version, and comes after the weights have been packed again."""
    for parameter in model.parameters():
        parameter.grad = torch.ones_like(parameter)
    torch.optim.SGD(model.parameters(), lr=0.01, fused=True).step()


def edit_data(model):
    model[3].conv1.weight.data.mul_(2)
    model[4].bn2.running_mean.data.add_(1)


def update_statistics(model):
    model[3].bn1.training = True
    model[3].bn1(torch.arange(64.0).view(2, 16, 2, 1))
    model[3].bn1.training = False


def descend_by_hand(model):
    with torch.enable_grad():
        model(torch.ones(1, 3, 8, 8)).sum().backward()
    for parameter in model.parameters():
        parameter.data.sub_(1e-3)


def new_state():
    torch.manual_seed(1)
    return network().state_dict()


def same_layer():
    torch.manual_seed(2)
    return nn.Conv2d(16, 16, 3, padding=1).eval()


CHANGES = {
    "in place": lambda m: m[3].conv1.weight.mul_(2),
    "foreach": lambda m: torch._foreach_mul_(list(m.parameters()), 1.5),
    "bias": lambda m: m[0].bias.add_(1),
    "norm": lambda m: m[3].bn1.running_var.mul_(2),
    "eps": lambda m: setattr(m[3].bn1, "eps", 1.0),
    "new parameter": lambda m: setattr(m[0], "weight", nn.Parameter(m[0].weight * 2)),
    "new bias": lambda m: setattr(m[3].conv2, "bias", nn.Parameter(torch.ones(16))),
    "new data": lambda m: setattr(m[0].weight, "data", m[0].weight.data * 2),
    "fused optimiser": fused_step,
    "statistics": update_statistics,
    "descent by hand": descend_by_hand,
    "data, refresh": lambda m: (edit_data(m), ft.refresh(m)),
    "data, eval": lambda m: (edit_data(m), m.eval()),
    "data, train": lambda m: (m.train(), edit_data(m), m.eval()),
    "data, to": lambda m: (edit_data(m), m.to("cpu")),
    "data, load": lambda m: (edit_data(m), m.load_state_dict(m.state_dict())),
    "load": lambda m: m.load_state_dict(new_state()),
    "assign": lambda m: m.load_state_dict(new_state(), assign=True),
    "double": lambda m: m.double(),
    "bfloat16": lambda m: m.bfloat16(),
    "channels last": lambda m: m.to(memory_format=torch.channels_last),
    "stride": lambda m: setattr(m[0], "stride", (2, 1)),
    "padding mode": lambda m: setattr(m[3].conv1, "padding_mode", "circular"),
    "own attribute": lambda m: setattr(m[3], "skip", False),
    "one norm trains": lambda m: m[3].bn1.train(),
    "new activation": lambda m: setattr(m[3], "relu", nn.Tanh()),
    "new convolution": lambda m: setattr(m[3], "conv1", same_layer()),
    "appended": lambda m: m.append(nn.Sigmoid()),
    "removed": lambda m: m.pop(1),
    "new forward": lambda m: setattr(m[3].bn1, "forward", torch.sin),
    "new _conv_forward": lambda m: setattr(m[3].conv1, "_conv_forward", lambda x, w, b: -x),
    "weight norm": lambda m: nn.utils.parametrizations.weight_norm(m[0])(image()),
    "pre-hook": lambda m: m[3].bn1.register_forward_pre_hook(lambda _, args: -args[0]),
    "hook": lambda m: m[3].conv2.register_forward_hook(lambda _, args, y: y.flip(0)),
}


@pytest.mark.parametrize("name", CHANGES)
def test_changes_after_the_first_call_are_seen(name):
    eager, fast = twins(network())
    agree(eager, fast)
    with torch.no_grad():
        CHANGES[name](eager)
        CHANGES[name](fast)
    agree(eager, fast)


def test_weights_are_packed_once():
    eager, fast = twins(network())
    x = image()
    with torch.no_grad():
        before = fast(x)
        edit_data(fast)
        step_of_another_model = torch.optim.SGD(eager.parameters())
        step_of_another_model.step()
        assert torch.equal(fast(x), before)


def test_a_setting_that_changes_on_every_call():
    eager, fast = twins(network())
    for i in range(12):
        eager[3].bn1.eps = fast[3].bn1.eps = 0.1 * (i + 1)
        agree(eager, fast)
    assert any(is_fused(fast) for _ in range(6))


def test_hooks_see_what_they_would_have_seen():
    eager, fast = twins(network())
    agree(eager, fast)
    seen = {eager: [], fast: []}
    handles = [
        module.register_forward_hook(lambda _, x, y, log=log: log.append((x[0].clone(), y.clone())))
        for model, log in seen.items()
        for module in (model[0], model[3], model[3].conv2, model[3].relu, model[4].bn1)
    ]
    agree(eager, fast)
    assert len(seen[eager]) == 6
    assert_same(seen[fast], seen[eager])
    assert ft.report(fast).skipped["3.conv2"] == "has hooks"
    for handle in handles:
        handle.remove()
    assert is_fused(fast)

    called = []
    with nn.modules.module.register_module_forward_hook(lambda m, *_: called.append(type(m))):
        agree(eager, fast)
    assert called[: len(called) // 2] == called[len(called) // 2 :]


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("training", [True, False])
def test_gradients_and_backward_hooks(training, channels_last):
    x = lay_out(image(), channels_last)
    results = []
    for model in twins(lay_out(smooth_network(), channels_last)):
        found = []
        model[3].conv1.register_full_backward_hook(lambda _, i, o, f=found: f.append(i[0]))
        y = model.train(training)(x)
        y.square().sum().backward()
        weights = [p.grad for name, p in model.named_parameters() if "conv1.bias" not in name]
        results.append([y, found, weights, list(model.buffers())])
    assert_same(results[1], results[0], 2e-4)
    names = operators_in(lambda: model(x).sum().backward())
    assert "faltung::_grad_weight" in names
    assert "aten::convolution_backward" not in names


def test_a_frozen_model_stays_fused_until_its_input_needs_a_gradient():
    eager, fast = (model.requires_grad_(False) for model in twins(smooth_network()))
    x = image()
    assert "aten::batch_norm" not in operators_in(lambda: fast(x))
    x.requires_grad_()
    assert_close(*(torch.autograd.grad(model(x).sum(), x)[0] for model in (fast, eager)))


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


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_copies_are_optimized_and_independent(duplicate):
    eager, fast = twins(network())
    agree(eager, fast)
    twin = duplicate(duplicate(fast))
    edit_data(fast)
    ft.refresh(fast)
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


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize(
    "normalise",
    [
        nn.utils.weight_norm,
        nn.utils.parametrizations.weight_norm,
        nn.utils.parametrizations.spectral_norm,
    ],
)
def test_computed_weights(normalise, first):
    def build(optimize):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Conv1d(4, 16, 5, dilation=2), nn.LeakyReLU(0.1))
        if first:
            return optimize(nn.Sequential(normalise(model[0]), model[1]))
        normalise(optimize(model)[0])
        return model

    eager, fast = build(lambda model: model), build(ft.optimize)
    x = torch.randn(2, 4, 40)
    for model in eager, fast:
        step(model, torch.optim.SGD(model.parameters(), 0.1), x)
    agree(eager.eval(), fast.eval(), x)
    for parameter in *eager.parameters(), *fast.parameters():
        parameter.data.add_(0.5)
    agree(eager, fast, x)
    assert "faltung::_forward" in operators_in(lambda: fast(x))
    assert "computes its weight" in ft.report(fast).skipped["0"]
    if normalise is not nn.utils.weight_norm:  # PyTorch cannot copy those
        agree(eager, copy.deepcopy(fast), x)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast(dtype):
    eager, fast = twins(network())
    agree(eager, fast)
    with torch.autocast("cpu", dtype):
        agree(eager, fast)
        agree(eager, fast, lay_out(image(), True))
        assert is_fused(fast)
        agree(*twins(Block()), image(16))  # whose sum is in f32
        agree(*twins(network().double()))
    agree(eager, fast)
    with torch.autocast("cpu", dtype):
        y = fast.train()(image())
    assert y.dtype == dtype
    y.sum().backward()
    assert fast[0].weight.grad.dtype == torch.float32


def test_inference_mode():
    eager, fast = twins(network())
    with torch.inference_mode():
        agree(eager, fast)
        assert is_fused(fast)
        born_inside = twins(network())
        agree(*born_inside)
        for model in born_inside:
            model[0].weight.mul_(2)
        agree(*born_inside)
    agree(eager, fast)

    eager, fast = twins(nn.Conv2d(3, 4, 3, bias=False))
    agree(eager, fast)
    with torch.inference_mode():
        for change in lambda m: m.to(memory_format=torch.channels_last), lambda m: m.weight.mul_(2):
            change(eager), change(fast)
            agree(eager, fast)


def test_many_threads_share_a_model():
    eager, fast = twins(network())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: agree(eager, fast, torch.randn(1, 3, 8 + n % 5, 9)), range(40)))


def test_torch_compile_uses_the_operators():
    eager, fast = twins(network())
    compiled = torch.compile(fast, backend="aot_eager", fullgraph=True)
    agree(eager, compiled)
    x = image()
    with torch.no_grad():
        assert "faltung::_forward" in operators_in(lambda: compiled(x))


@pytest.mark.filterwarnings("ignore")
def test_exporters_and_transforms_see_pytorchs_operators():
    eager, fast = twins(network())
    x = image()
    with torch.no_grad():
        exported = torch.export.export(fast, (x,))
        assert "faltung" not in str(exported.graph)
        for derived in exported.module(), torch.jit.trace(fast, x), torch.fx.symbolic_trace(fast):
            agree(eager, derived)
        agree(eager, torch.jit.script(fast))
        assert is_fused(fast)
        torch.onnx.export(fast, (x,), io.BytesIO(), dynamo=False)
        with FlopCounterMode(display=False) as counter:
            fast(x)
        assert counter.get_total_flops() > 0
        with torch.device("cpu"):
            assert is_fused(fast)
        assert_close(torch.vmap(fast)(x[:, None])[:, 0], eager(x))
    assert_same(*(torch.func.jvp(model, (x,), (x,)) for model in (fast, eager)))
    assert fast.to("meta")(x.to("meta")).is_meta
