"""Reads a module's forward by running it on stand-ins, where it can reach nothing real.

So a reading has no side effects, and the code either fails or does exactly what the graph says for
as long as the guards hold. A submodule that cannot be read is simply called.
"""

import functools
import inspect
import operator
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from faltung.torch import _calls, _kinds, _layers
from faltung.torch._bound import is_ours
from faltung.torch._graph import CONSTANTS, Graph, UnprovableError, freeze
from faltung.torch._guards import MISSING, Guards
from faltung.torch._screen import screen
from faltung.torch._stand_ins import BUILTINS, Globals, Namespace, StandIn

_TORCH_FUNCTIONS = ("torch", "torch.functional", "torch.nn.functional", "torch._C._nn")
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_MACHINERY = ("__call__", "_call_impl", "__getattr__", "__getattribute__")
_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)


class Tracer:
    def __init__(self) -> None:
        self.graph = Graph()
        self.guards = Guards()
        self.called: dict[nn.Module, str] = {}  # the modules that could not be read, and why
        self._stand_ins: dict[int, StandIn] = {}
        # Once code that was not read has run, any setting may have changed since the guards held.
        self._blind = False
        self._tests_for_none = 0  # how many of the functions met so far have such tests

    def trace(self, module: nn.Module, arguments: int) -> Graph:
        """Raises UnprovableError. The guards then tell when another try could fare better."""
        values = tuple(self.graph.new_value() for _ in range(arguments))
        self.graph.output = freeze(self._inline(module, values, {}))
        return self.graph

    def call(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        nodes, called = len(self.graph.nodes), dict(self.called)
        blind, tests = self._blind, self._tests_for_none
        interference = self.interference(module)
        try:
            if interference:
                raise UnprovableError(interference)
            return self._inline(module, args, kwargs)
        except UnprovableError as error:
            del self.graph.nodes[nodes:]
            self._tests_for_none = tests
            self.called = called | {module: str(error)}
            self._blind = blind or bool(interference) or not _kinds.changes_no_settings(module)
            return self.graph.record(module, args, kwargs, lists=False)

    def interference(self, module: nn.Module) -> str | None:
        """Why calling the module is more than running its class's forward."""
        state, everyone = vars(module), vars(nn.modules.module)
        hooks = [self.guards.entry(state, name) for name in _HOOKS]
        hooks += [self.guards.entry(everyone, f"_global{name}") for name in _HOOKS]
        if any(self.guards.size(kind) for kind in hooks):
            return "has hooks"
        if self.guards.entry(state, "_compiled_call_impl") not in (MISSING, None):
            return "is compiled"
        forward = self.guards.entry(state, "forward")
        if forward is not MISSING and not is_ours(forward, module):
            return "has had its forward replaced"
        return None

    def _inline(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        kind = self.guards.attribute(module, "__class__")
        if any(getattr(kind, name) is not getattr(nn.Module, name) for name in _MACHINERY):
            raise UnprovableError("changes how it is called")
        if layer := _layers.read(module, self.guards):
            if len(args) != 1 or kwargs:
                raise UnprovableError("gets more than one positional tensor")
            value = self.graph.record(layer, args, lists=False)
            for name in layer.followed_by:
                value = self.attribute(module, name)(value)
            return value

        tests = self._tests_for_none
        forward = self._sandbox(self.guards.attribute(kind, "forward"))
        try:
            result = forward(self._admit(module, "self"), *args, **kwargs)
        except UnprovableError:
            raise
        except Exception as error:
            raise UnprovableError(f"cannot run on stand-ins ({error})") from None
        if self._tests_for_none > tests and self._results_may_be_none():
            raise UnprovableError("tests for None what might be a call's result")
        return result

    def _results_may_be_none(self) -> bool:
        return self._blind or any(node.function is operator.getitem for node in self.graph.nodes)

    def attribute(self, module: nn.Module, name: str) -> Any:
        """In Python's order: the instance, its class, and then what nn.Module registers."""
        state = vars(module)
        static = inspect.getattr_static(type(module), name, MISSING)
        if hasattr(static, "__set__"):
            raise UnprovableError(f"reads the property {name}")
        value = self.guards.entry(state, name)
        if value is MISSING and static is not MISSING:
            if name in ("children", "items", "keys", "values"):
                return functools.partial(self.from_container, module, name)
            value = self._admit_shared(self.guards.attribute(type(module), name), name)
            is_method = isinstance(static, FunctionType)
            return functools.partial(value, self._admit(module, "self")) if is_method else value
        if value is MISSING:
            value = self.guards.registered(module, name)
        if self._blind and not isinstance(value, nn.Module) and not _kinds.is_pytorchs(module):
            raise UnprovableError(f"reads {name} after code that might change it")
        if value is MISSING:
            raise AttributeError(name)
        return self._admit(value, name)

    def from_container(self, module: nn.Module, method: str, *args: int | str) -> Any:
        function = self.guards.attribute(type(module), method)
        if not any(function is getattr(kind, method, None) for kind in _CONTAINERS):
            raise UnprovableError(f"uses {method} of a {type(module).__name__}")
        self.guards.contents(self.guards.entry(vars(module), "_modules").items())
        found = function(module, *args)
        return self._admit(found if method in ("__len__", "__getitem__") else tuple(found), method)

    def _admit(self, value: Any, name: str) -> Any:
        """The stand-in for something real."""
        if isinstance(value, CONSTANTS):
            return value
        if type(value) in (tuple, torch.Size):
            return type(value)([self._admit(item, name) for item in value])
        if isinstance(value, Tensor):
            return self.graph.new_value(value)
        if isinstance(value, nn.Module):
            return self._stand_ins.setdefault(id(value), StandIn(self, value))
        if isinstance(value, ModuleType):
            return Namespace(functools.partial(self._global, vars(value)))
        if isinstance(value, FunctionType | BuiltinFunctionType):
            if value.__module__ in _TORCH_FUNCTIONS:
                return functools.partial(self._call_torch, value)
            return self._sandbox(value)
        raise UnprovableError(f"uses {name}")

    def _admit_shared(self, value: Any, name: str) -> Any:
        if self._blind and not isinstance(value, FunctionType | BuiltinFunctionType | ModuleType):
            raise UnprovableError(f"reads {name} after code that might change it")
        return self._admit(value, name)

    def _global(self, scope: dict[str, Any], name: str) -> Any:
        value = self.guards.entry(scope, name)
        if value is MISSING and name in BUILTINS:
            return BUILTINS[name]
        return self._admit_shared(value, name)

    def _call_torch(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if _calls.returns_its_input(function, args, kwargs):
            return args[0]
        return self.graph.record(function, args, kwargs)

    def _sandbox(self, function: Any) -> Callable[..., Any]:
        """A copy of the function that sees stand-ins for its globals and defaults."""
        name = getattr(function, "__qualname__", "a callable")
        if not isinstance(function, FunctionType):
            raise UnprovableError(f"calls {name}")
        if function.__closure__:
            raise UnprovableError(f"{name} is decorated, calls super() or is a closure")
        objection, tests_for_none = screen(function.__code__)
        if objection:
            raise UnprovableError(f"{name} {objection}")
        self._tests_for_none += tests_for_none
        scope = Globals(functools.partial(self._global, function.__globals__))
        copy = FunctionType(function.__code__, scope)
        copy.__defaults__ = self._admit(function.__defaults__, "a default argument")
        keywords = function.__kwdefaults__ or {}
        copy.__kwdefaults__ = {key: self._admit(value, key) for key, value in keywords.items()}
        return copy
