"""`optimize`, which sets a few attributes on the modules themselves and replaces no object."""

import copy
import functools
import itertools
from types import CodeType, MethodType
from typing import Any, TypeVar

import torch
from torch import nn

from faltung.torch import _layers, _packing, _unfused
from faltung.torch._graph import UnprovableError
from faltung.torch._guards import Guards
from faltung.torch._native import Math
from faltung.torch._program import Program
from faltung.torch._tracer import Tracer

Model = TypeVar("Model", bound=nn.Module)

# How often in a row a changed module is read again at once. After that, ever more rarely.
_PATIENCE = 4


class _Forward(_layers.Forward):
    """Runs the module's program where there is one, and otherwise its class's forward."""

    def __init__(self, module: nn.Module, math: Math, is_conv: bool) -> None:
        self.module, self.math, self._is_conv = module, math, is_conv
        self._readings: dict[int, tuple[Guards, Program | None]] = {}  # by number of arguments
        self._misses = 0

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        module = self.module
        if not (torch.compiler.is_compiling() or module.training or kwargs):
            fit = all(map(_unfused.is_plain, args)) and not _unfused.is_observed()
            if fit and (program := self._program(len(args))):
                return program.run(args)
        if self._is_conv:
            return _unfused.convolve(module, self.math, *args, **kwargs)
        return type(module).forward(module, *args, **kwargs)

    def _program(self, arguments: int) -> Program | None:
        if reading := self._readings.get(arguments):
            if reading[0].hold():
                self._misses = 0
                return reading[1]
            self._misses += 1
            if self._misses > _PATIENCE and self._misses.bit_count() > 1:
                return None
        tracer = Tracer()
        try:
            program = Program(tracer.trace(self.module, arguments))
        except UnprovableError:
            program = None
        self._readings[arguments] = tracer.guards, program
        return program

    @property
    def __wrapped__(self) -> MethodType:
        """For inspect.signature."""
        return MethodType(type(self.module).forward, self.module)

    @property
    def __code__(self) -> CodeType:
        """For torch.export."""
        return self.__wrapped__.__code__

    def __reduce__(self) -> tuple[Any, ...]:
        return _Forward, (self.module, self.math, self._is_conv)


def _own_tensors(module: nn.Module) -> Any:
    return itertools.chain(module._parameters.values(), module._buffers.values())


def _forget_then(name: str, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    _packing.forget(_own_tensors(module))
    return getattr(type(module), name)(module, *args, **kwargs)


def _is_bound(value: object, module: nn.Module) -> bool:
    if isinstance(value, functools.partial):
        return value.func in (_forget_then, _state, _replica, _scriptable)
    return _layers.is_ours(value, module)


class _Adoption:
    """In a module's state. Unpickled or deep-copied, it adopts the new module."""

    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return _adopt, self._arguments


def _state(role: str, math: Math, module: nn.Module) -> dict[str, Any]:
    """A shallow copy must not get attributes that are bound to the original."""
    state = type(module).__getstate__(module)  # type: ignore[no-untyped-call]
    kept = {name: value for name, value in state.items() if not _is_bound(value, module)}
    return kept | {"_faltung": _Adoption(module, role, math)}


def _replica(module: nn.Module) -> nn.Module:
    replica: nn.Module = type(module)._replicate_for_data_parallel(module)  # type: ignore[no-untyped-call]
    replica.__dict__ = {k: v for k, v in vars(replica).items() if not _is_bound(v, module)}
    return replica


def _scriptable(module: nn.Module) -> nn.Module:
    """Plain modules with the same tensors, for TorchScript."""
    if isinstance(module, torch.jit.ScriptModule):
        return module
    plain = copy.copy(module)
    plain._modules = {
        name: None if child is None else _scriptable(child)
        for name, child in module._modules.items()
    }
    return plain


def _adopt(module: nn.Module, role: str, math: Math) -> None:
    """`role` is conv, norm or parent. Pickles name this function, and call it on empty modules."""
    attributes: dict[str, Any] = {
        "__getstate__": functools.partial(_state, role, math, module),
        "__prepare_scriptable__": functools.partial(_scriptable, module),
        "_replicate_for_data_parallel": functools.partial(_replica, module),
    }
    if role != "norm":
        attributes["forward"] = _Forward(module, math, role == "conv")
    if role != "parent":  # parents pass these calls down; load_state_dict counts versions
        for name in "train", "_apply":
            attributes[name] = functools.partial(_forget_then, name, module)
    if hasattr(type(module), "__prepare_scriptable__"):
        del attributes["__prepare_scriptable__"]
    state = vars(module)
    for name, value in attributes.items():
        if name not in state or _is_bound(state[name], module):
            state[name] = value


def _role(module: nn.Module) -> str | None:
    if _layers.is_conv(module):
        return "conv"
    if _layers.is_norm(module):
        return "norm"
    kind = type(module)
    copies_plainly = all(
        getattr(kind, name, None) is getattr(nn.Module, name, None)
        for name in ("__getstate__", "__reduce__", "__reduce_ex__", "__deepcopy__", "__copy__")
    )
    if copies_plainly and kind.forward is not nn.Module.forward:
        return "parent" if any(map(_layers.is_conv, module.modules())) else None
    return None


def require_module(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model is a {type(model).__name__}; it must be a torch.nn.Module")


def optimize(model: Model, *, math: Math = "fast") -> Model:
    """Makes the model's convolutions run on Faltung, in place, and returns the model.

    Its class, Parameters, state_dict and hooks stay, and it still trains. In eval mode, where no
    gradient is needed, weights are packed once, and batch norms, residual sums and activations are
    fused wherever that can be proved to change nothing but rounding; `report` tells where.
    After editing a parameter through `.data` in eval mode, call `refresh`.

    With math="strict" it uses no Winograd and keeps subnormals.
    """
    require_module(model)
    if math not in ("fast", "strict"):
        raise ValueError(f"math is {math!r}; it must be 'fast' or 'strict'")
    for module in model.modules():
        if role := _role(module):
            _adopt(module, role, math)
    return model


def refresh(model: nn.Module) -> None:
    """Drops the model's packed weights, so that the next call sees edits made through `.data`."""
    require_module(model)
    _packing.forget(itertools.chain(model.parameters(), model.buffers()))
