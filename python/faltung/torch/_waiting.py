"""Telling a thread that merely waits from one that could be inside an operator of PyTorch's.

An operator runs without the GIL and leaves no mark on its tensor. So a thread counts as waiting
only while its innermost frame is calling a function whose name says so.
"""

import dis
import functools
import sys
import threading
from types import CodeType

Place = tuple[CodeType, int]  # the offset is that of an instruction

# They cover locks, queues, sockets, pipes and event loops, and ZeroMQ's relay in a Jupyter kernel.
_WAITING_FUNCTIONS = {
    *("acquire", "get", "join", "sleep", "wait", "waitpid"),
    *("accept", "recv", "recv_into", "input", "read", "readline"),
    *("poll", "select", "device", "proxy"),
}
_CALLS = {"CALL", "CALL_FUNCTION", "CALL_METHOD", "PRECALL"}
_CALLS_WITH_NAMES = {"CALL_KW", "CALL_FUNCTION_KW"}  # the keywords' names are one more operand
_LOADS_BY_NAME = {"LOAD_ATTR", "LOAD_GLOBAL", "LOAD_METHOD", "LOAD_NAME"}


@functools.lru_cache(256)
def _callee(code: CodeType, offset: int) -> str | None:
    """The name of what the instruction calls, found by walking back over its arguments."""
    steps = [step for step in dis.get_instructions(code) if step.offset <= offset]
    if not steps or (call := steps.pop()).opname not in _CALLS | _CALLS_WITH_NAMES:
        return None
    if steps[-1].opname == "PRECALL":
        steps.pop()
    operands = call.argval + (call.opname in _CALLS_WITH_NAMES)
    for step in reversed(steps):
        if operands == 0 and step.opname != "PUSH_NULL":
            return step.argval.lstrip("_") if step.opname in _LOADS_BY_NAME else None
        if operands < 0 or step.opcode in dis.hasjrel + dis.hasjabs:
            return None
        if operands > 0:
            operands -= dis.stack_effect(step.opcode, step.arg)
    return None


def where_others_wait() -> list[Place] | None:
    """None if any other thread may be at work."""
    frames = sys._current_frames()
    del frames[threading.get_ident()]
    places = [(frame.f_code, frame.f_lasti) for frame in frames.values()]
    return places if all(_callee(*place) in _WAITING_FUNCTIONS for place in places) else None
