"""What a forward sees in place of its globals and modules. The tracer answers for them."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from torch import nn

from faltung.torch._graph import UnprovableError

if TYPE_CHECKING:
    from faltung.torch._tracer import Tracer


class Globals(dict[str, Any]):
    def __init__(self, look_up: Callable[[str], Any]) -> None:
        super().__init__(__builtins__={}, __name__=__name__)
        self._look_up = look_up

    def __missing__(self, name: str) -> Any:
        return self._look_up(name)


class Namespace:
    """Stands for a Python module."""

    def __init__(self, look_up: Callable[[str], Any]) -> None:
        self.__look_up = look_up

    def __getattr__(self, name: str) -> Any:
        return self.__look_up(name)


class StandIn:
    """Stands for an nn.Module."""

    def __init__(self, tracer: "Tracer", module: nn.Module) -> None:
        self.__tracer = tracer
        self.__module = module

    def __getattr__(self, name: str) -> Any:
        return self.__tracer.attribute(self.__module, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__tracer.call(self.__module, args, kwargs)

    def __iter__(self) -> Iterator[Any]:
        yield from self.__tracer.from_container(self.__module, "__iter__")

    def __getitem__(self, key: int | str) -> Any:
        return self.__tracer.from_container(self.__module, "__getitem__", key)

    def __len__(self) -> Any:
        return self.__tracer.from_container(self.__module, "__len__")

    def __bool__(self) -> bool:
        if hasattr(self.__module, "__bool__"):
            raise UnprovableError("tests a module's truth")
        return not hasattr(self.__module, "__len__") or len(self) > 0


def _getattr(owner: object, name: str, *default: object) -> Any:
    if not isinstance(owner, StandIn) or name.startswith("__"):
        raise UnprovableError(f"looks for an attribute {name}")
    return getattr(owner, name, *default)


def _hasattr(owner: object, name: str) -> bool:
    return _getattr(owner, name, ...) is not ...


BUILTINS: dict[str, Any] = {"getattr": _getattr, "hasattr": _hasattr}
for _pure in bool, enumerate, float, int, len, list, max, min, range, reversed, sum, tuple, zip:
    BUILTINS[_pure.__name__] = _pure
