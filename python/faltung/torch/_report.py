"""What `optimize` makes of a model, for people."""

import inspect
from dataclasses import dataclass, field

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.conv import _ConvNd

from faltung.torch import _layers
from faltung.torch._bound import is_ours
from faltung.torch._chain import Chain
from faltung.torch._graph import UnprovableError
from faltung.torch._kinds import conv_kind
from faltung.torch._optimize import require_module
from faltung.torch._program import Program
from faltung.torch._tracer import Tracer


@dataclass(frozen=True)
class Report:
    """Both parts go by the names in `named_modules`. Printing it gives a table."""

    fused: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The convolutions that keep their weights packed, each with what is fused into it."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The modules that nothing is fused across, and why. Their submodules are judged apart."""

    def __str__(self) -> str:
        rows = [(name, " + ".join(("conv", *parts))) for name, parts in self.fused.items()]
        rows += [(name, f"skipped: {reason}") for name, reason in self.skipped.items()]
        rows = [(name or "(model)", text) for name, text in rows]
        width = max((len(name) for name, _ in rows), default=0)
        return "\n".join(f"{name:{width}}  {text}" for name, text in rows) or "no convolutions"


def _parts(chain: Chain) -> tuple[str, ...]:
    parts = {
        "batch_norm": any(isinstance(node.function, _layers.Norm) for node in chain.nodes),
        "residual": chain.residual is not None,
        chain.activation: chain.activation != "none",
    }
    return tuple(part for part, present in parts.items() if present)


def _read(module: nn.Module) -> tuple[Program, dict[nn.Module, str]]:
    if isinstance(module, _ConvNd) and not conv_kind(module):
        raise _layers.may_do_more(module)
    if not is_ours(vars(module).get("forward"), module):
        raise UnprovableError("is not optimized")
    if module.training:
        raise UnprovableError("is in training mode")
    required = [
        parameter
        for parameter in inspect.signature(type(module).forward).parameters.values()
        if parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD
    ]
    tracer = Tracer()
    return Program(tracer.trace(module, max(len(required) - 1, 1))), tracer.called


def report(model: nn.Module) -> Report:
    """What an optimized model fuses in its present state, and what it skips. Runs nothing."""
    require_module(model)
    names = {module: name for name, module in model.named_modules()}
    result = Report()

    def visit(module: nn.Module, reason: str | None = None) -> None:
        name = names.get(module)
        if name is None:
            return
        reason = reason or Tracer().interference(module)
        if not any(isinstance(part, _ConvNd) for part in module.modules()):
            if reason and isinstance(module, _BatchNorm):
                result.skipped[name] = reason
            return
        inner: dict[nn.Module, str | None] = dict.fromkeys(module.children())
        try:
            if type(module).forward is not nn.Module.forward:
                program, called = _read(module)
                inner = dict(called)
                for step in program.steps:
                    if isinstance(step, Chain) and step.conv.module in names:
                        result.fused[names[step.conv.module]] = _parts(step)
        except UnprovableError as error:
            reason = str(error)
        if reason:
            result.skipped[name] = reason
        for part, why in inner.items():
            visit(part, why)

    visit(model)
    return result
