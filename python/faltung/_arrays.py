"""Borrowing the arrays of each library, and making more of the same kind."""

import ctypes
import functools
import math
import sys
from typing import Any

import numpy as np

from faltung._core import Array
from faltung._dtypes import LONG_NAMES, numpy_type

Shape = tuple[int, ...]

_DLPACK_VERSION = (1, 1)
_DLPACK_HOST_DEVICES = (1, 3, 11)  # plain, and pinned by CUDA or ROCm
# Stands in for types that the buffer protocol cannot even describe, and is refused in their place.
_NO_NUMBERS = np.empty(1, bool)


class Kind:
    """NumPy's arrays and whatever it can view. Subclasses serve the other libraries."""

    def borrow(self, array: Any, name: str, writable: bool) -> Array:
        array = numpy_view(array, name) if writable else as_array(array, name)
        if array.dtype.kind not in "fiu" and array.dtype.name == "bfloat16":
            return _hold(array.view(np.uint16), array, name, writable, "bf16")
        try:
            return _hold(array if array.dtype.kind in "fiu" else _NO_NUMBERS, array, name, writable)
        except BufferError as error:
            if writable:
                raise ValueError(f"{name} cannot be written in place; {error}") from None
            return Array(array.astype(array.dtype.newbyteorder("=")), name)

    def empty(self, like: Any, shape: Shape, dtype: str) -> Any:
        """An array beside `like` that can be borrowed for writing."""
        return np.empty(shape, numpy_type(dtype))

    def finish(self, like: Any, result: Any) -> Any:
        """The result of `empty`, once written, as the caller is to get it."""
        return result

    def note_change(self, array: Any) -> None:
        """Tells the library that an array of the caller's has been written."""

    def copy(self, array: Any, name: str) -> Any:
        """A dense copy that can be pickled."""
        return as_array(array, name).copy()

    def dense(self, array: Any, name: str) -> Any:
        return np.asarray(as_array(array, name), order="C")

    def beside(self, like: Any, values: np.ndarray[Any, Any]) -> Any:
        """The values on the device of `like`."""
        return values


def torch_function(name: str) -> int:
    """The address of a function in PyTorch's libraries, or 0 if they lack it."""
    library = ctypes.CDLL(sys.modules["torch"]._C.__file__)
    return ctypes.cast(getattr(library, name, None), ctypes.c_void_p).value or 0  # type: ignore[arg-type]


class TorchKind(Kind):
    def __init__(self) -> None:
        self._torch: Any = sys.modules["torch"]
        self._types = {short: getattr(self._torch, long) for short, long in LONG_NAMES.items()}
        self._duals = self._torch.autograd.forward_ad
        # Several microseconds quicker than Tensor.__dlpack__.
        self._export = self._torch.utils.dlpack.to_dlpack
        self._loop = torch_function("torch_parallel_for")  # from PyTorch 2.10

    def borrow(self, array: Any, name: str, writable: bool) -> Array:
        if (array.requires_grad and self._torch.is_grad_enabled()) or (
            self._duals._current_level >= 0 and self._duals.unpack_dual(array).tangent is not None
        ):
            raise ValueError(
                f"{name} requires a gradient, which this function would lose; "
                "use faltung.torch, or detach it"
            )
        if array.is_neg():
            raise ValueError(f"{name} is a lazily negated view; call resolve_neg() on it")
        try:
            capsule = self._export(array)
        except (BufferError, RuntimeError) as error:
            raise TypeError(f"{name} does not lend its memory: {error}") from None
        memory = _hold(capsule, array, name, writable)
        if array.is_cuda:
            cuda = self._torch.cuda
            if array.device.index != cuda.current_device():
                raise ValueError(
                    f"{name} is on {array.device}; make that the current GPU with torch.cuda.device"
                )
            memory.set_stream(cuda.current_stream().cuda_stream)
        elif self._loop:  # Threads of our own would fight PyTorch's, which spin after each job.
            memory.set_torch_threads(self._loop, self._torch.get_num_threads())
        return memory

    def empty(self, like: Any, shape: Shape, dtype: str) -> Any:
        return like.new_empty(size=shape, dtype=self._types[dtype])

    def note_change(self, array: Any) -> None:
        if not array.is_inference():
            self._torch.autograd.graph.increment_version(array)

    def copy(self, array: Any, name: str) -> Any:
        return array.detach().clone(memory_format=self._torch.contiguous_format)

    def dense(self, array: Any, name: str) -> Any:
        return array.contiguous()

    def beside(self, like: Any, values: np.ndarray[Any, Any]) -> Any:
        return self._torch.tensor(values, device=like.device)


class DLPackKind(Kind):
    """Any other library. Its arrays may be immutable, so on the CPU results begin as NumPy's."""

    def borrow(self, array: Any, name: str, writable: bool) -> Array:
        # JAX's arrays have both protocols. Only the buffer says that they are read-only, and only
        # DLPack serves for bfloat16 and on a GPU.
        try:
            buffer = memoryview(array)
        except Exception:  # each library has its own
            return _borrow_by_dlpack(array, name, writable)
        return _hold(buffer, array, name, writable)

    def empty(self, like: Any, shape: Shape, dtype: str) -> Any:
        if (library := _gpu_library(like)) is None:
            return _aligned_empty(shape, numpy_type(dtype))
        return library.empty(shape, dtype=getattr(library, LONG_NAMES[dtype]))

    def finish(self, like: Any, result: Any) -> Any:
        if not isinstance(result, np.ndarray) or not hasattr(like, "__array_namespace__"):
            return result
        library = like.__array_namespace__()
        is_bfloat16 = result.dtype.kind not in "fiu"  # which NumPy cannot export
        return library.asarray(result) if is_bfloat16 else library.from_dlpack(result)

    def copy(self, array: Any, name: str) -> Any:
        if (library := _gpu_library(array)) is None:
            return super().copy(_as_numpy(array, name), name)
        return library.asarray(array, copy=True)

    def dense(self, array: Any, name: str) -> Any:
        return array if _gpu_library(array) else super().dense(_as_numpy(array, name), name)

    def beside(self, like: Any, values: np.ndarray[Any, Any]) -> Any:
        library = _gpu_library(like)
        return values if library is None else library.asarray(values)


def _aligned_empty(shape: Shape, dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    """JAX would copy anything that does not start on a cache line."""
    memory = np.empty(math.prod(shape) * dtype.itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 64)


def _export(array: Any, name: str, writable: bool) -> object:
    try:
        try:
            return array.__dlpack__(max_version=_DLPACK_VERSION, copy=False if writable else None)
        except TypeError:  # its library is older than these keywords
            return array.__dlpack__()
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        purpose = " for writing" if writable else ""
        raise ValueError(
            f"{name} does not lend its memory{purpose} through DLPack: {error}"
        ) from None


def _borrow_by_dlpack(array: Any, name: str, writable: bool) -> Array:
    memory = _hold(_export(array, name, writable), array, name, writable)
    # Not every library admits to a copy, but two that are alive at once cannot share an address.
    if writable and 0 not in memory.shape:
        again = _hold(_export(array, name, writable), array, name, writable)
        if again.address != memory.address:
            raise ValueError(f"{name} cannot be written in place; its DLPack export is a copy")
    return memory


def _as_numpy(array: Any, name: str) -> np.ndarray[Any, Any]:
    read(array, name)  # its refusals name their cause
    try:
        return np.from_dlpack(array)
    except (BufferError, RuntimeError):  # bfloat16
        return np.asarray(array)


def _gpu_library(array: Any) -> Any:
    """The module that makes such arrays, or None if this one is in the CPU's memory."""
    if array.__dlpack_device__()[0] in _DLPACK_HOST_DEVICES:
        return None
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__()
    return sys.modules[type(array).__module__.partition(".")[0]]


def as_array(values: Any, name: str) -> np.ndarray[Any, Any]:
    if type(values) is np.ndarray:
        return values
    refuse_masked(values, name)
    try:
        array = np.asanyarray(values)
    except ValueError as error:  # such as lists of uneven lengths
        raise ValueError(f"{name} is not an array: {error}") from None
    refuse_masked(array, name)  # as `__array__` may return one
    return np.asarray(array)


def refuse_masked(values: Any, name: str) -> None:
    """A masked array in which nothing is masked may pass, as netCDF4 returns one for any data."""
    if isinstance(values, list | tuple):
        for item in values:
            if not isinstance(item, float | int):
                refuse_masked(item, name)
    elif _is_masked_tensor(type(values)):
        raise _mask_error(name, "its method to_tensor")
    elif "numpy.ma" not in sys.modules:  # it is slow to import, and nothing is masked without it
        return
    elif isinstance(values, np.ndarray):
        if np.ma.is_masked(values):
            raise _mask_error(name, "numpy.ma.filled")
    elif isinstance(getattr(values, "_meta", None), np.ma.MaskedArray):  # Dask's sample of a chunk
        raise _mask_error(name, "dask.array.ma.filled")


def _is_masked_tensor(array_type: type) -> bool:
    return any(base.__module__.startswith("torch.masked") for base in array_type.__mro__)


def _mask_error(name: str, filler: str) -> ValueError:
    return ValueError(
        f"{name} has a mask, which would be lost, and the values under it taken for data; "
        f"replace them first, with {filler}"
    )


def numpy_view(array: Any, name: str) -> np.ndarray[Any, Any]:
    """Never a copy, to which a result would be written in vain."""
    if type(array) is np.ndarray:
        return array
    refuse_masked(array, name)
    try:
        return np.asarray(array if isinstance(array, np.ndarray) else memoryview(array))
    except TypeError:
        raise TypeError(f"{name} is a {type(array).__name__}; it must be an array") from None


def _hold(memory: Any, array: Any, name: str, writable: bool, dtype: str | None = None) -> Array:
    try:
        return Array(memory, name, writable, dtype)
    except TypeError as error:
        raise TypeError(f"{name} has dtype {getattr(array, 'dtype', '?')}; {error}") from None


@functools.lru_cache(maxsize=64)
def _kind_for(array_type: type) -> Kind:
    libraries = {base.__module__.partition(".")[0] for base in array_type.__mro__}
    if "numpy" in libraries or not hasattr(array_type, "__dlpack__"):
        return Kind()
    if _is_masked_tensor(array_type):
        return Kind()  # which refuses it
    return TorchKind() if "torch" in libraries else DLPackKind()


def kind_of(array: object) -> Kind:
    return _kind_for(type(array))  # type: ignore[arg-type]


def read(array: object, name: str) -> Array:
    return kind_of(array).borrow(array, name, False)


def read_optional(array: object, name: str) -> Array | None:
    return None if array is None else read(array, name)


class Result:
    """Where a call writes: the caller's `out`, or else a new array of the kind of `like`."""

    __slots__ = ("_like", "_new", "_value", "memory")

    def __init__(self, out: Any, like: Any, shape: Shape, dtype: str) -> None:
        self._like = like
        self._new = out is None
        self._value = kind_of(like).empty(like, shape, dtype) if out is None else out
        name = "the result" if out is None else "out"
        self.memory = kind_of(self._value).borrow(self._value, name, True)

    def finish(self) -> Any:
        if self._new:
            return kind_of(self._like).finish(self._like, self._value)
        kind_of(self._value).note_change(self._value)
        return self._value
