"""What a reading of a model took for granted, kept so that it can be checked before each call."""

import operator
from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import Any

from torch import nn

MISSING: Any = object()


class _Lookups:
    """Parallel lists, since `map` walks thousands of entries in tens of microseconds."""

    def __init__(self, look_up: Any) -> None:
        self._look_up = look_up
        self._seen: set[tuple[int, str]] = set()
        self._owners: list[object] = []
        self._names: list[str] = []
        self._found: list[object] = []

    def read(self, owner: object, name: str) -> Any:
        value = self._look_up(owner, name, MISSING)
        if (id(owner), name) not in self._seen:
            self._seen.add((id(owner), name))
            self._owners.append(owner)
            self._names.append(name)
            self._found.append(value)
        return value

    def hold(self) -> bool:
        now = map(self._look_up, self._owners, self._names, repeat(MISSING))
        return all(map(operator.is_, now, self._found))


class Guards:
    """Each method reads something, and `hold` tells whether all would still read the same."""

    def __init__(self) -> None:
        self._entries = _Lookups(dict.get)
        self._attributes = _Lookups(getattr)
        self._sized: dict[int, Mapping[Any, Any]] = {}
        self._sizes: list[int] = []
        self._listed: list[tuple[Iterable[Any], list[Any]]] = []

    def entry(self, dictionary: dict[str, Any], name: str) -> Any:
        """The entry, or MISSING."""
        return self._entries.read(dictionary, name)

    def attribute(self, owner: object, name: str) -> Any:
        """The attribute, or MISSING."""
        return self._attributes.read(owner, name)

    def registered(self, module: nn.Module, name: str) -> Any:
        """The submodule, parameter or buffer, or MISSING."""
        kinds = ["_modules", "_parameters", "_buffers"]
        holders = [kind for kind in kinds if name in vars(module)[kind]]
        for kind in holders or kinds:
            value = self.entry(self.entry(vars(module), kind), name)
        return value

    def size(self, dictionary: Mapping[Any, Any]) -> int:
        if id(dictionary) not in self._sized:
            self._sized[id(dictionary)] = dictionary
            self._sizes.append(len(dictionary))
        return len(dictionary)

    def contents(self, items: Iterable[Any]) -> None:
        """Of a list, or of a view of a dict."""
        self._listed.append((items, list(items)))

    def hold(self) -> bool:
        return (
            self._entries.hold()
            and self._attributes.hold()
            and list(map(len, self._sized.values())) == self._sizes
            and all(list(items) == listed for items, listed in self._listed)
        )
