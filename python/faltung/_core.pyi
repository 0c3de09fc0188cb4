"""The compiled part, from python/native. An argument typed `object` is checked there."""

from collections.abc import Mapping

version: str
max_cached_plans: int

def cached_plans() -> int: ...

class Array:
    def __init__(
        self, object: object, name: str, writable: bool = False, dtype: str | None = None
    ) -> None: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    def set_stream(self, stream: int, /) -> None: ...

class Settings:
    @property
    def layout(self) -> str: ...
    def set_output(self, output_padding: object, output_shape: object, /) -> None: ...
    def set_quantization(
        self, x_scale: object, x_zero_point: object, y_scale: object, y_zero_point: object, /
    ) -> None: ...

def read_settings(
    caller: str, keywords: Mapping[str, object], activation: object, constant_weights: bool, /
) -> Settings: ...

class Weights:
    def __init__(
        self, taps: Array, bias: Array | None, scale: Array | None, zero_point: Array | None, /
    ) -> None: ...

class Request:
    @staticmethod
    def layer(settings: Settings, x: Array, weights: Weights, transposed: bool, /) -> Request: ...
    @staticmethod
    def forward(settings: Settings, input_shape: object, weight_shape: object, /) -> Request: ...
    @staticmethod
    def grad_input(settings: Settings, input_shape: object, weight_shape: object, /) -> Request: ...
    @staticmethod
    def grad_weight(
        settings: Settings, input_shape: object, weight_shape: object, /
    ) -> Request: ...
    @property
    def result_shape(self) -> tuple[int, ...]: ...
    @property
    def padding_mode(self) -> str: ...
    @property
    def axes(self) -> list[tuple[int, int, int, int]]:
        """Size, extent of the kernel, stride and padding at the beginning."""

    def run(
        self, input: Array, weights: Weights, out: Array, residual: Array | None, /
    ) -> None: ...
    def run_grad_weight(
        self, x: Array, grad_y: Array, grad_w: Array, grad_bias: Array | None, /
    ) -> None: ...

class MatrixFormat:
    def packed_shape(self, w: Array, /) -> tuple[int, ...]: ...
    def pack_weights(self, w: Array, out: Array, /) -> None: ...

def read_format(order: object, align: object, align_out: object, /) -> MatrixFormat: ...

class Unfolding:
    def __init__(
        self,
        settings: Settings,
        input_shape: object,
        kernel: object,
        format: MatrixFormat,
        positions: object,
        /,
    ) -> None: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def input_shape(self) -> tuple[int, ...]: ...
    def im2col(self, settings: Settings, x: Array, out: Array, /) -> None: ...
    def col2im(
        self, settings: Settings, columns: Array, out: Array, accumulate: object, /
    ) -> None: ...

def convert(x: Array, out: Array, /) -> None: ...
def correlate(
    settings: Settings,
    input: object,
    weights: object,
    pad_begin: list[int],
    output: object,
    single: bool,
    /,
) -> None: ...

# Address, type, shape and strides.
_RawTensor = tuple[int, str, tuple[int, ...], tuple[int, ...]]

class TorchOptions:
    def __init__(self, loop: int, threads: int, math: str, constant_weights: bool, /) -> None: ...

class TorchWeights:
    def __init__(self, taps: _RawTensor, bias: _RawTensor | None, /) -> None: ...

class TorchPlan:
    def __init__(self, problem: str, options: TorchOptions, /) -> None: ...
    def run(self, input: int, weights: TorchWeights, output: int, residual: int, /) -> None: ...
    def run_grad_weight(
        self, x: int, grad_y: int, grad_w: int, grad_bias: _RawTensor | None, /
    ) -> None: ...

def torch_move_columns(
    image: _RawTensor, matrix: _RawTensor, window: object, fold: bool, options: TorchOptions, /
) -> None: ...
