"""Faltung for PyTorch on a CPU: `optimize(model)`, and operators with autograd.

All of it runs on PyTorch's own threads, so `torch.set_num_threads` applies.
"""

from faltung import _saved
from faltung.torch import _required  # noqa: F401
from faltung.torch._adoption import _unpickle  # noqa: F401
from faltung.torch._columns import fold, unfold
from faltung.torch._functional import (
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
)
from faltung.torch._optimize import optimize, refresh
from faltung.torch._report import Report, report

__all__ = [
    "Report",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "fold",
    "optimize",
    "refresh",
    "report",
    "unfold",
]
_saved.publish(globals())
