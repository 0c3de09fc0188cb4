"""The functions whose meaning is known: activations, pools, and dropout that does nothing."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional as F  # noqa: N812

from faltung.torch._graph import Method, Node, slots_in

# Each takes the arguments after the tensor, and gives the activation in Faltung's text form.
_ACTIVATIONS: dict[Any, Callable[..., str | None]] = {
    **dict.fromkeys(
        (F.relu, torch.relu, torch.relu_, Method("relu"), Method("relu_")),
        lambda inplace=False: "relu",
    ),
    **dict.fromkeys((F.sigmoid, torch.sigmoid, Method("sigmoid")), lambda: "sigmoid"),
    **dict.fromkeys((F.tanh, torch.tanh, Method("tanh")), lambda: "tanh"),
    F.relu6: lambda inplace=False: "relu6",
    F.hardtanh: lambda min_val=-1, max_val=1, inplace=False: f"clamp:{min_val}:{max_val}",
    F.leaky_relu: lambda negative_slope=0.01, inplace=False: f"leaky_relu:{negative_slope}",
    F.silu: lambda inplace=False: "silu",
    F.gelu: lambda *, approximate="none": "gelu" if approximate == "none" else None,
    F.hardswish: lambda inplace=False: "hardswish",
}

# With their numbers of axes. Their results are new tensors, and their layout follows the input's.
POOLS: dict[Any, int] = {
    **dict.fromkeys((F.max_pool2d, F.avg_pool2d, F.adaptive_avg_pool2d), 2),
    **dict.fromkeys((F.max_pool3d, F.avg_pool3d, F.adaptive_avg_pool3d), 3),
}


def activation(node: Node) -> str | None:
    """The activation that the node applies to its first argument, if it is one."""
    describe = _ACTIVATIONS.get(node.function)
    if describe is None or not node.args or list(slots_in((node.args[1:], node.kwargs))):
        return None
    try:
        return describe(*node.args[1:], **node.kwargs)
    except TypeError:  # an argument such as `out`
        return None


def returns_its_input(function: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if function is not F.dropout or not args:
        return False
    given = dict(zip(("p", "training"), args[1:], strict=False)) | kwargs
    p = given.get("p", 0.5)
    return given.get("training") is False and isinstance(p, int | float) and 0 <= p <= 1
