"""The forward of an optimized module: a program where one can be proved right, else the old way."""

from types import CodeType, MethodType
from typing import Any

import torch
from torch import nn

from faltung._keywords import Math
from faltung.torch import _unfused
from faltung.torch._bound import Bound
from faltung.torch._graph import UnprovableError
from faltung.torch._guards import Guards
from faltung.torch._kinds import conv_kind
from faltung.torch._program import Program
from faltung.torch._tracer import Tracer

# How often in a row a changed module is read again at once. After that, ever more rarely.
_PATIENCE = 4


class Forward(Bound):
    def __init__(self, module: nn.Module, name: str, math: Math) -> None:
        super().__init__(module, name, math)
        self._conv = conv_kind(module)
        self._readings: dict[int, tuple[Guards, Program | None]] = {}  # by number of arguments
        self._misses = 0

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        module = self.module
        if not (torch.compiler.is_compiling() or module.training or kwargs):
            fit = all(map(_unfused.is_plain, args)) and not _unfused.is_observed()
            if fit and (program := self._program(len(args))):
                return program.run(args)
        if self._conv is not None:
            return _unfused.convolve(module, self._conv, self.math, *args, **kwargs)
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
