"""Forwards on which fusing carelessly would change the answer."""

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch_support import Block, assert_same, compare, image, lay_out, twins

import faltung.torch as ft

pytestmark = pytest.mark.usefixtures("inference")


SCALE = 2.0
CALLS = []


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
    *(adds_with_a_factor, shares_a_layer, edits_a_weight, collects_in_a_list),
    *(looks_for_options, names_its_arguments),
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


def test_results_outlive_later_calls():
    eager, fast = twins(type("Pooled", (Block,), {"forward": pools})())
    inputs = [lay_out(image(16), channels_last) for channels_last in (False, True) * 3]
    assert_same([fast(x) for x in inputs], [eager(x) for x in inputs])
