"""What lets a pickle outlast the release that made it."""

import pickle
from collections.abc import Mapping
from typing import Any

from faltung import _core

# Raise it when the contents change their meaning, and go on reading every earlier format.
FORMAT = 1


def publish(package: dict[str, Any]) -> None:
    """Makes pickles name the package's exports by the package, since private modules may move."""
    for name in package["__all__"]:
        package[name].__module__ = package["__name__"]


def stamped(**contents: object) -> dict[str, object]:
    return {"format": FORMAT, "version": _core.version, **contents}


def require_readable(saved: Mapping[str, Any], what: str) -> None:
    if saved["format"] > FORMAT:
        raise pickle.UnpicklingError(
            f"this {what} was pickled by Faltung {saved['version']} in format {saved['format']}; "
            f"Faltung {_core.version} reads up to format {FORMAT}, so upgrade it"
        )
