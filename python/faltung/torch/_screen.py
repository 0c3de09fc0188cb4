"""What stand-ins cannot intercept, found by looking at the bytecode before it runs."""

import dis
import functools
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

_REFUSED = {
    "STORE_ATTR": "sets an attribute",
    "DELETE_ATTR": "deletes an attribute",
    "STORE_GLOBAL": "sets a global",
    "DELETE_GLOBAL": "deletes a global",
    "IMPORT_": "imports a module",
    "MATCH_": "has a match statement",
    "PUSH_EXC_INFO": "has a try or with block",
    "SETUP_FINALLY": "has a try block",
    "SETUP_WITH": "has a with block",
}


class Verdict(NamedTuple):
    objection: str | None = None  # why running the code on stand-ins would prove nothing
    tests_for_none: bool = False  # a variable, which might hold a call's result


def _parts(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _parts(constant)


def _loads(steps: list[dis.Instruction], user: int, *names: str) -> bool:
    """Whether the step `user` always comes straight after steps with these names."""
    first = user - len(names)
    joined = any(step.is_jump_target for step in steps[first + 1 : user + 1])
    return not joined and tuple(step.opname for step in steps[first:user]) == names


@functools.lru_cache(1024)
def screen(code: CodeType) -> Verdict:
    """An attribute's stand-in is a constant exactly when it is one, so `is` may compare those."""
    tests_for_none = False
    for part in _parts(code):
        if part.co_flags & inspect.CO_COROUTINE or any(n.startswith("__") for n in part.co_names):
            return Verdict("uses Python's special methods")
        steps = list(dis.get_instructions(part))
        for index, step in enumerate(steps):
            for prefix, reason in _REFUSED.items():
                if step.opname.startswith(prefix):
                    return Verdict(reason)
            if step.opname.endswith("_NONE"):
                tests_for_none |= not _loads(steps, index, "LOAD_ATTR")
            elif step.opname == "IS_OP" and not _loads(steps, index, "LOAD_ATTR", "LOAD_CONST"):
                if not _loads(steps, index, "LOAD_CONST") or steps[index - 1].argval is not None:
                    return Verdict("compares variables with `is`")
                tests_for_none = True
    return Verdict(None, tests_for_none)
