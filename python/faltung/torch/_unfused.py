"""One convolution module through the operators, which can train, or else through PyTorch."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.utils._device import DeviceContext

from faltung._keywords import Math
from faltung.torch import _functional
from faltung.torch._geometry import Call
from faltung.torch._kinds import ConvKind
from faltung.torch._native import TYPES

PLAIN = (Tensor, nn.Parameter)

_TENSORS_HAVE_NAMES = hasattr(Tensor, "has_names")
# Releases with the flag may answer is_exporting() with True under any torch.compile.
_EXPORT_HAS_A_FLAG = hasattr(torch.compiler, "_is_exporting_flag")


def _is_exporting() -> bool:
    compiler: Any = torch.compiler
    return bool(compiler._is_exporting_flag if _EXPORT_HAS_A_FLAG else compiler.is_exporting())


def is_observed() -> bool:
    """Whether an exporter, a transform or a mode expects to see PyTorch's own operators."""
    if _is_exporting() or torch._C._are_functorch_transforms_active():
        return True
    if forward_ad._current_level >= 0:
        return True
    if torch.compiler.is_dynamo_compiling():
        return False
    if torch._C._get_tracing_state() or torch._C._len_torch_dispatch_stack():
        return True
    modes = range(torch._C._len_torch_function_stack())
    return any(type(torch._C._get_function_stack_at(i)) is not DeviceContext for i in modes)


def is_plain(value: Any) -> bool:
    """Whether the value is an ordinary tensor of floats in the CPU's memory, and not empty."""
    return (
        type(value) in PLAIN
        and value.is_cpu
        and value.dtype in TYPES
        and value.layout is torch.strided
        and not value.is_nested
        and value.numel() > 0
        and (
            torch.compiler.is_dynamo_compiling()
            or not (value.is_neg() or (_TENSORS_HAVE_NAMES and value.has_names()))
        )
    )


def convolve(module: Any, kind: ConvKind, math: Math, *args: Any, **kwargs: Any) -> Any:
    if not args or not is_plain(args[0]) or not kind.is_unaltered(module) or is_observed():
        return type(module).forward(module, *args, **kwargs)
    run = _transposed if module.transposed else _forward
    return run(module, kind.function_name, math, *args, **kwargs)


def _suits(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    mixed = torch.is_autocast_enabled("cpu") and x.dtype != torch.float64
    return all(
        is_plain(tensor) and (tensor.dtype != torch.float64 if mixed else tensor.dtype == x.dtype)
        for tensor in ((weight,) if bias is None else (weight, bias))
    )


def _forward(module: Any, function_name: str, math: Math, x: Tensor) -> Any:
    # Read once: a parametrisation computes on each read, and spectral norm also moves on.
    weight, bias, padding = module.weight, module.bias, module.padding
    if not _suits(x, weight, bias):
        return module._conv_forward(x, weight, bias)
    if module.padding_mode != "zeros":
        cells = module._reversed_padding_repeated_twice
        x, padding = nn.functional.pad(x, cells, module.padding_mode), 0
    call = Call(module.stride, padding, module.dilation, module.groups)
    if torch.compiler.is_compiling():
        return getattr(_functional, function_name)(x, weight, bias, *call[:4], math=math)
    return _functional.convolve(len(module.kernel_size), x, weight, bias, call, math, plain=True)


def _transposed(
    module: Any, function_name: str, math: Math, x: Tensor, output_size: Any = None
) -> Any:
    if module.padding_mode != "zeros":
        return type(module).forward(module, x, output_size)  # which refuses
    stride, padding, dilation = module.stride, module.padding, module.dilation
    kernel = module.kernel_size
    extra = module._output_padding(x, output_size, stride, padding, kernel, len(kernel), dilation)
    weight, bias = module.weight, module.bias
    arguments = x, weight, bias, stride, padding, extra, module.groups, dilation
    if not _suits(x, weight, bias):
        return getattr(nn.functional, function_name)(*arguments)
    if torch.compiler.is_compiling():
        return getattr(_functional, function_name)(*arguments, math=math)
    call = Call(stride, padding, dilation, module.groups, extra)
    return _functional.convolve(len(kernel), x, weight, bias, call, math, plain=True)
