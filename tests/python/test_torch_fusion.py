"""What optimize fuses, and code on which fusing carelessly would change the answer."""

import itertools

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch_support import Block, assert_same, image, lay_out, network, operators_in, twins

import faltung.torch as ft

SCALE = 2.0
CALLS = []


@pytest.fixture(autouse=True)
def inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def compare(eager, fast, *inputs):
    """Twice, and also what becomes of the inputs."""
    for _ in range(2):
        theirs, ours = ([x.clone() for x in inputs] for _ in range(2))
        assert_same(fast(*ours), eager(*theirs))
        assert_same(ours, theirs)


def test_a_whole_network_becomes_fused_calls():
    eager, fast = twins(network())
    compare(eager, fast, image())
    assert ft.report(fast) == ft.Report(
        {"0": ("relu",)}
        | {f"{i}.conv1": ("batch_norm", "relu") for i in (3, 4)}
        | {f"{i}.conv2": ("batch_norm", "residual", "relu") for i in (3, 4)}
    )
    x = image()
    unwanted = {"aten::conv2d", "aten::batch_norm", "aten::relu_", "aten::add_", "aten::clone"}
    assert operators_in(lambda: eager(x)) > unwanted - {"aten::clone"}
    assert not operators_in(lambda: fast(x)) & (unwanted | {"faltung::_forward"})


@pytest.mark.parametrize(
    ("activation", "name"),
    [
        (nn.ReLU(), "relu"),
        (nn.ReLU6(inplace=True), "clamp:0.0:6.0"),
        (nn.Hardtanh(-0.5, 0.25), "clamp:-0.5:0.25"),
        (nn.LeakyReLU(0.2), "leaky_relu:0.2"),
        (nn.Sigmoid(), "sigmoid"),
        (nn.Tanh(), "tanh"),
        (nn.SiLU(), "silu"),
        (nn.GELU(), "gelu"),
        (nn.Hardswish(), "hardswish"),
        (nn.GELU("tanh"), None),
        (nn.PReLU(), None),
    ],
)
def test_activations(activation, name):
    eager, fast = twins(nn.Sequential(nn.Conv2d(3, 8, 3), nn.Identity(), nn.Dropout(), activation))
    compare(eager, fast, 10 * image())
    assert ft.report(fast).fused == {"0": (name,) if name else ()}
    x = image()
    assert "faltung::_forward" not in operators_in(lambda: fast(x))


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {"kernel_size": 3, "stride": 2, "padding": 1, "groups": 2, "bias": False},
        {"kernel_size": 4, "padding": "same"},
        {"kernel_size": 4, "padding": "same", "padding_mode": "reflect"},
        {"kernel_size": 2, "padding": 2, "dilation": 2, "padding_mode": "circular"},
        {"kernel_size": 3, "padding": 1, "padding_mode": "replicate"},
        {"kernel_size": 3, "stride": 2, "padding": 1, "output_padding": 1, "groups": 2},
    ],
)
def test_every_kind_of_convolution(rank, settings):
    kind = getattr(nn, f"Conv{'Transpose' * ('output_padding' in settings)}{rank}d")
    norm = getattr(nn, f"BatchNorm{rank}d")
    layers = (
        kind(4, 16, **settings),
        norm(16),
        nn.ReLU(),
        kind(16, 6, **settings),
        norm(6, affine=False),
    )
    for channels_last in False, True:
        eager, fast = twins(lay_out(nn.Sequential(*layers), channels_last))
        x = lay_out(torch.randn(2, 4, *[7, 6, 5][:rank]), channels_last)
        compare(eager, fast, x)
        assert "aten::batch_norm" not in operators_in(lambda: fast(x))  # noqa: B023
        compare(eager[0], fast[0], x[0])
        with torch.enable_grad():
            compare(eager, fast, x)


def test_the_output_size_of_a_transposed_convolution():
    eager, fast = twins(nn.ConvTranspose2d(3, 4, 3, stride=2))
    x = image()
    assert_same(fast(x, output_size=(26, 29)), eager(x, output_size=(26, 29)))
    assert_same(fast(input=x), eager(input=x))


class Sum(nn.Module):
    def __init__(self, channels, activation, swapped):
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 1)
        self.conv = nn.Conv2d(channels, channels, 1)
        self.bn = nn.BatchNorm2d(channels)
        self.activation, self.swapped = activation, swapped

    def forward(self, x, other):
        y = self.bn(self.conv(self.first(x)))
        return self.activation(other + y if self.swapped else y + other)


@pytest.mark.parametrize("shape", [(2, 16, 5, 4), (1, 16, 1, 4), (2, 16, 1, 1), (2, 1, 5, 4)])
def test_strides_are_eagers_for_every_mix_of_layouts(shape):
    for weights, first, second, swapped, activation in itertools.product(
        *[(False, True)] * 4, (nn.ReLU(), nn.ReLU6())
    ):
        eager, fast = twins(lay_out(Sum(shape[1], activation, swapped), weights))
        x, other = lay_out(torch.randn(shape), first), lay_out(torch.randn(shape), second)
        assert_same(fast(x, other), eager(x, other))


@pytest.mark.parametrize(
    "other",
    [
        torch.ones(1, 16, 1, 1),
        torch.ones(3, 2, 16, 5, 4),
        torch.ones(2, 16, 5, 4, dtype=torch.float64),
        torch.ones(2, 16, 5, 4, dtype=torch.int32),
        torch.arange(640.0).view(2, 16, 4, 5).mT,
        torch.arange(4.0).expand(2, 16, 5, 4),
        torch.ones(2, 16, 5, 4)._neg_view(),
        1.5,
    ],
)
def test_odd_residuals(other):
    eager, fast = twins(Sum(16, nn.ReLU(), True))
    x = torch.randn(2, 16, 5, 4)
    assert_same(fast(x, other), eager(x, other), 1e-5)


def used_twice(self, x):
    y = self.conv1(x)
    return self.bn1(y) + y


def changed_in_place_later(self, x):
    y = self.conv1(x)
    self.relu(y)
    return y


def adds_into_the_input(self, x):
    x += self.conv1(x)
    return self.relu(x)


def adds_into_a_kept_result(self, x):
    kept = total = self.conv1(x)
    total += self.conv2(x)
    return kept, total


def input_changes_before_the_sum(self, x):
    y = self.conv1(x)
    x.mul_(2)
    return y + x


def looks_at_strides(self, x):
    y = self.conv2(functional.max_pool2d(self.conv1(x), 2))
    return {"flat": y.view(y.size(0), -1), "strides": [y.stride(), None]}


def pools(self, x):
    y = self.conv1(x)
    same = functional.max_pool2d(y, 1), functional.adaptive_avg_pool2d(y, (12, 14))
    return functional.adaptive_avg_pool2d(y, 1), functional.avg_pool2d(y, 2), self.conv2(y), same


def pools_with_indices(self, x):
    return functional.max_pool2d(self.conv1(x), 2, return_indices=True)


def adds_with_a_factor(self, x):
    return torch.add(self.conv1(x), x, alpha=SCALE)


def names_its_arguments(self, x):
    return functional.relu(input=self.conv1(input=x)), torch.relu(input=self.conv2(x))


def shares_a_layer(self, x):
    return self.bn2(self.conv1(self.bn1(self.conv1(x)))), self.conv1(x)


def edits_a_weight(self, x):
    y = self.conv1(x)
    self.conv1.weight.mul_(0.5)
    return self.conv1(y)


def collects_in_a_list(self, x):
    found = [x]
    for layer in self.conv1, self.conv2:
        found.append(layer(torch.cat(found, 1)[:, -16:]))
    return found


def looks_for_options(self, x):
    extra = getattr(self, "extra", None)
    y = self.conv1(x)
    return extra(y) if extra is not None and hasattr(self, "skip") else y


def drops_at_random(self, x):
    torch.manual_seed(1)
    return functional.dropout(self.conv1(x), 0.5, True)


def branches_on_values(self, x):
    return self.relu(self.conv1(x)) if x.sum() > 0 else self.conv2(x)


def asks_for_a_type(self, x):
    return self.conv1(x) if isinstance(x, torch.Tensor) else x


def compares_identities(self, x):
    y = self.conv1(x)
    return y if self.relu(y) is y else x


def catches_errors(self, x):
    try:
        return self.conv1(x) * float(x.sum())
    except Exception:
        return x


def counts_on_itself(self, x):
    self.skip += 1
    return self.conv1(x) * self.skip


def counts_in_a_global(self, x):
    CALLS.append(self)
    return self.conv1(x) * CALLS.count(self)


def asks_for_the_mode(self, x):
    return self.conv1(x) * 2 if torch.is_grad_enabled() else self.conv1(x)


PROVABLE = [
    *(used_twice, changed_in_place_later, adds_into_the_input, adds_into_a_kept_result),
    *(input_changes_before_the_sum, looks_at_strides, pools, pools_with_indices),
    *(
        adds_with_a_factor,
        shares_a_layer,
        edits_a_weight,
        collects_in_a_list,
        looks_for_options,
        names_its_arguments,
    ),
]
UNPROVABLE = {
    drops_at_random: "manual_seed",
    branches_on_values: "depends on a tensor's shape or values",
    asks_for_a_type: "uses isinstance",
    compares_identities: "`is`",
    catches_errors: "try",
    counts_on_itself: "sets an attribute",
    counts_in_a_global: "uses CALLS",
    asks_for_the_mode: "depends on",
}


@pytest.mark.parametrize("forward", [*PROVABLE, *UNPROVABLE], ids=lambda f: f.__name__)
def test_treacherous_forwards(forward):
    kind = type("Treacherous", (Block,), {"forward": forward})
    eager, fast = twins(nn.Sequential(kind()))
    x = image(16)
    compare(eager, fast, x)
    compare(eager, fast, -x)
    report = ft.report(fast)
    assert "0.conv1" in report.fused
    if forward in PROVABLE:
        assert "0" not in report.skipped
    else:
        assert UNPROVABLE[forward] in report.skipped["0"]


def test_globals_are_read_afresh(monkeypatch):
    eager, fast = twins(type("Scaled", (Block,), {"forward": adds_with_a_factor})())
    compare(eager, fast, image(16))
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    compare(eager, fast, image(16))


def test_an_attribute_may_appear():
    eager, fast = twins(type("Optional", (Block,), {"forward": looks_for_options})())
    compare(eager, fast, image(16))
    eager.extra = fast.extra = nn.Tanh()
    compare(eager, fast, image(16))


class Gate(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else None


class Gated(Block):
    def __init__(self):
        super().__init__()
        self.gate = Gate()

    def forward(self, x):
        gated = self.gate(x)
        return self.conv1(x if gated is None else 2 * gated)


def test_a_submodule_may_return_none():
    eager, fast = twins(Gated())
    compare(eager, fast, image(16).abs())
    compare(eager, fast, -image(16).abs())


class Tapped(Block):
    """A hook hands a result back to the forward that caused it."""

    def __init__(self):
        super().__init__()
        self.tapped = torch.zeros(())
        self.conv1.register_forward_hook(self.keep)

    def keep(self, module, args, output):
        self.tapped = output

    def forward(self, x):
        return self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x))))) + self.tapped


def test_what_a_hook_sets_is_seen():
    eager, fast = twins(Tapped())
    compare(eager, fast, image(16))
    assert "reads tapped after code that might change it" in ft.report(fast).skipped[""]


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


def test_infinite_folded_weights_are_not_used():
    eager, fast = twins(nn.Sequential(nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2, eps=1e-30)))
    for model in eager, fast:
        model[0].weight.mul_(1e30)
        model[1].running_var.zero_()
    x = image() * 1e-30
    assert_same(fast(x), eager(x))


def test_folded_weights_may_not_underflow():
    eager, fast = twins(nn.Sequential(nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2, affine=False)).half())
    x = 1000 * image().half()
    compare(eager, fast, x)
    assert "aten::batch_norm" not in operators_in(lambda: fast(x))
    for model in eager, fast:
        model[0].weight.mul_(1e-3)
        model[1].running_mean.copy_(model[0].bias.zero_())
        model[1].running_var.fill_(6e4)
    compare(eager, fast, x)


def test_nan_spreads_as_it_does_in_pytorch():
    eager, fast = twins(Block())
    x = image(16)
    x[0, 3, 5, 5] = torch.nan
    assert torch.equal(fast(x).isnan(), eager(x).isnan())


def test_results_outlive_later_calls():
    eager, fast = twins(type("Pooled", (Block,), {"forward": pools})())
    inputs = [lay_out(image(16), channels_last) for channels_last in (False, True) * 3]
    assert_same([fast(x) for x in inputs], [eager(x) for x in inputs])


def test_sizes_and_thread_counts_may_change():
    eager, fast = twins(network())
    for size in range(4, 44):
        x = torch.randn(1 + size % 2, 3, size, 6)
        assert_same(fast(x), eager(x))
    first, threads = fast(x), torch.get_num_threads()
    torch.set_num_threads(threads + 1)
    try:
        assert torch.equal(fast(x), first)
    finally:
        torch.set_num_threads(threads)
    assert_same(fast(x[:0]), eager(x[:0]))
