"""A forward pass as a straight list of calls."""

import enum
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import EllipsisType, NoneType
from typing import Any, NoReturn

import torch

CONSTANTS = (
    *(NoneType, EllipsisType, bool, int, float, complex, str, enum.Enum),
    *(torch.dtype, torch.device, torch.memory_format),
)


class UnprovableError(Exception):
    """The code might do more than its list of calls shows. The message says what it does."""


@dataclass(frozen=True)
class Method:
    name: str

    def __call__(self, receiver: object, /, *args: object, **kwargs: object) -> Any:
        return getattr(receiver, self.name)(*args, **kwargs)


class Value:
    """Stands for an argument, a parameter or a call's result, which need not be a tensor.

    Whatever is done with it is recorded, and whatever would need its content is refused.
    """

    __slots__ = ("_graph", "_slot")

    def __init__(self, graph: "Graph", slot: int) -> None:
        self._graph = graph
        self._slot = slot

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "ndim", "dtype", "device"):
            return self._graph.record(getattr, (self, name))
        if not callable(getattr(torch.Tensor, name, None)):
            raise UnprovableError(f"reads the attribute {name} of a tensor")
        return lambda *args, **kwargs: self._graph.record(Method(name), (self, *args), kwargs)

    def _refuse(self, *args: object) -> NoReturn:
        raise UnprovableError("depends on a tensor's shape or values")

    __bool__ = __len__ = __iter__ = __contains__ = __index__ = __float__ = _refuse
    __hash__ = __repr__ = __format__ = _refuse


def _record_operators() -> None:
    def direct(function: Callable[..., Any]) -> Callable[..., Value]:
        return lambda self, *others: self._graph.record(function, (self, *others))

    def reflected(function: Callable[..., Any]) -> Callable[..., Value]:
        return lambda self, other: self._graph.record(function, (other, self), lists=False)

    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"):
        setattr(Value, f"__{name}__", direct(getattr(operator, name)))
        setattr(Value, f"__i{name}__", direct(getattr(operator, f"i{name}")))
        setattr(Value, f"__r{name}__", reflected(getattr(operator, name)))
    for name in ("neg", "getitem", "setitem", "eq", "ne", "lt", "le", "gt", "ge"):
        setattr(Value, f"__{name}__", direct(getattr(operator, name)))


_record_operators()


def slot_of(argument: object) -> int | None:
    return argument._slot if isinstance(argument, Value) else None


def rebuild(nest: Any, replace: Callable[[Any], Any]) -> Any:
    """A copy of nested tuples, lists, dicts and slices, with `replace` applied to the rest."""
    kind = type(nest)
    if kind is tuple or kind is list:
        return kind([rebuild(item, replace) for item in nest])
    if kind is dict:
        return {replace(key): rebuild(item, replace) for key, item in nest.items()}
    if kind is slice:
        return slice(*rebuild((nest.start, nest.stop, nest.step), replace))
    return replace(nest)


def fill(nest: Any, slots: Any) -> Any:
    return rebuild(nest, lambda leaf: slots[leaf._slot] if type(leaf) is Value else leaf)


def slots_in(nest: Any) -> Iterator[int]:
    leaves: list[object] = []
    rebuild(nest, leaves.append)
    return (leaf._slot for leaf in leaves if isinstance(leaf, Value))


def freeze(nest: Any) -> Any:
    """A copy, since the code may change its lists later. All in it must be values or constants."""

    def check(leaf: object) -> object:
        if not isinstance(leaf, (Value, torch.Size, *CONSTANTS)):
            raise UnprovableError("passes on a module, a function or a generator")
        return leaf

    return rebuild(nest, check)


@dataclass
class Node:
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: int

    def reads(self) -> list[int]:
        return list(slots_in((self.args, self.kwargs)))

    def run(self, slots: Any) -> Any:
        return self.function(*fill(self.args, slots), **fill(self.kwargs, slots))


@dataclass
class Graph:
    slots: list[object] = field(default_factory=list)  # the model's tensors; None where computed
    nodes: list[Node] = field(default_factory=list)
    output: Any = None

    def new_value(self, tensor: torch.Tensor | None = None) -> Value:
        self.slots.append(tensor)
        return Value(self, len(self.slots) - 1)

    def record(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any] | None = None,
        lists: bool = True,
    ) -> Value:
        """`lists` says that `function` neither changes nor keeps the containers that it gets."""
        args, kwargs = freeze(args), freeze(kwargs or {})
        if not lists and not all(map(_is_immutable, (*args, *kwargs.values()))):
            raise UnprovableError("passes a list or a dict to code that might change it")
        value = self.new_value()
        self.nodes.append(Node(function, args, kwargs, value._slot))
        return value


def _is_immutable(nest: object) -> bool:
    if isinstance(nest, tuple):
        return all(map(_is_immutable, nest))
    return not isinstance(nest, list | dict)
