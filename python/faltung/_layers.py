"""Layers: convolutions that keep their weights packed between calls."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from faltung._arrays import kind_of
from faltung._dtypes import short_name
from faltung._functions import run_integer_layer, run_layer
from faltung._keywords import Activation, ArrayT, Keywords, PerAxis, read_settings
from faltung._weights import borrow_weights

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _snapshot(value: Any) -> Any:
    is_array = hasattr(value, "shape") or hasattr(value, "__dlpack__")
    return kind_of(value).copy(value) if is_array else copy.deepcopy(value)


def _rebuild(layer_type: type, w: Any, bias: Any, arguments: dict[str, Any]) -> Any:
    return layer_type(w, bias, **arguments)


class _Layer:
    """Keeps a copy of its arguments, which is all that is pickled: packings suit one machine."""

    def __init__(self, w: Any, bias: Any, own: dict[str, Any], keywords: Keywords) -> None:
        self._settings = read_settings(type(self).__name__, keywords, own["activation"], True)
        self._w, self._bias = _snapshot(w), _snapshot(bias)
        self._arguments = {name: _snapshot(value) for name, value in own.items()}
        self._arguments.update(copy.deepcopy(keywords))
        self._weights = borrow_weights(self._w, self._bias, own["w_scale"], own.get("w_zero_point"))

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), self._w, self._bias, self._arguments)

    def __repr__(self) -> str:
        def shown(value: Any) -> str:
            return f"<{tuple(value.shape)}>" if getattr(value, "shape", ()) else str(value)

        arguments = {"w": self._w, "bias": self._bias, **self._arguments}
        parts = (f"{name}={shown(value)}" for name, value in arguments.items() if value is not None)
        return f"{type(self).__name__}({', '.join(parts)})"


class Conv(_Layer):
    """`conv` with fixed weights, which are copied now and packed on first use.

    One layer takes any batch and image size, may be called from many threads, and pickles.
    """

    def __init__(
        self,
        w: Any,
        bias: Any = None,
        *,
        w_scale: Any = None,
        activation: Activation = None,
        **keywords: Unpack[Keywords],
    ) -> None:
        super().__init__(w, bias, {"w_scale": w_scale, "activation": activation}, keywords)

    def __call__(self, x: ArrayT, residual: Any = None, out: ArrayT | None = None) -> ArrayT:
        y: ArrayT = run_layer(self._settings, x, self._weights, False, residual, out)
        return y


class ConvTranspose(_Layer):
    """`conv_transpose` with fixed weights; see `Conv`."""

    def __init__(
        self,
        w: Any,
        bias: Any = None,
        *,
        output_padding: PerAxis = 0,
        output_shape: Sequence[int] | None = None,
        w_scale: Any = None,
        activation: Activation = None,
        **keywords: Unpack[Keywords],
    ) -> None:
        own = {
            "output_padding": output_padding,
            "output_shape": output_shape,
            "w_scale": w_scale,
            "activation": activation,
        }
        super().__init__(w, bias, own, keywords)
        self._settings.set_output(output_padding, output_shape)

    def __call__(self, x: ArrayT, residual: Any = None, out: ArrayT | None = None) -> ArrayT:
        y: ArrayT = run_layer(self._settings, x, self._weights, True, residual, out)
        return y


class QuantizedConv(_Layer):
    """ONNX's QLinearConv: uint8 or int8 in and out, where real = scale * (stored - zero point).

    The bias is int32, in units of x_scale * w_scale. `w_scale` and `w_zero_point` are one value,
    or one for each output channel. The result has type `y_dtype`, or else that of x. The
    activation is "relu", "relu6" or a clamp, in real units. See `conv` and `Conv` for the rest.
    """

    def __init__(
        self,
        w: Any,
        bias: Any = None,
        *,
        x_scale: float,
        x_zero_point: int,
        w_scale: Any,
        w_zero_point: Any = 0,
        y_scale: float,
        y_zero_point: int,
        y_dtype: Any = None,
        activation: Activation = None,
        **keywords: Unpack[Keywords],
    ) -> None:
        self._y_dtype = None if y_dtype is None else short_name(y_dtype, "y_dtype")
        if self._y_dtype not in (None, "u8", "s8"):
            raise TypeError(f"y_dtype is {y_dtype!r}; it must be uint8 or int8")
        own = {
            "x_scale": x_scale,
            "x_zero_point": x_zero_point,
            "w_scale": w_scale,
            "w_zero_point": w_zero_point,
            "y_scale": y_scale,
            "y_zero_point": y_zero_point,
            "y_dtype": self._y_dtype,
            "activation": activation,
        }
        super().__init__(w, bias, own, keywords)
        self._settings.set_quantization(x_scale, x_zero_point, y_scale, y_zero_point)

    def __call__(self, x: ArrayT, *, out: ArrayT | None = None) -> ArrayT:
        y: ArrayT = run_integer_layer(self._settings, x, self._weights, self._y_dtype, out)
        return y
