"""Seals, which show that a tensor is unedited without reading it.

A sealed storage is copy-on-write, with no second owner. PyTorch ends that state, without copying,
before it hands out a writable pointer. So a seal is set only while nobody can hold or be asking
for one: the tensor has no alias, and every other thread is waiting.
"""

import ctypes
import functools
import threading
import weakref

import torch
from torch import Tensor

from faltung import _core
from faltung._arrays import torch_function
from faltung.torch._native import Readings
from faltung.torch._waiting import where_others_wait

_is_copy_on_write = torch._C._is_cow_tensor
# c10::impl::cow::has_simple_data_ptr: the memory is not mapped, shared or another library's.
_has_ordinary_memory = ctypes.PYFUNCTYPE(ctypes.c_bool, ctypes.c_void_p)(
    ("_ZN3c104impl3cow19has_simple_data_ptrERKNS_11StorageImplE", ctypes.PyDLL(torch._C.__file__))
)
_cloner = _core.LazyCloner(
    torch_function("aoti_torch_new_tensor_handle"),
    torch_function("torch_call_dispatcher"),
    torch_function("aoti_torch_delete_tensor_object"),
)


def _without_alias(tensor: Tensor, storage: torch.UntypedStorage) -> Readings:
    """A NumPy view or a DLPack export would hold the tensor or its storage."""
    owners = functools.partial(torch._C._storage_Use_Count, storage._cdata)
    return [(owners, 2), (tensor._use_count, 1)]  # the storage's Python object is its second


class Seal:
    """One for each storage, so that a layer which renews it hides no edit from another."""

    def __init__(self) -> None:
        self._token: object | None = None  # a new one for each renewal
        self._lock = threading.Lock()

    def token(self, tensor: Tensor) -> object | None:
        """None if the seal is broken."""
        return self._token if _is_copy_on_write(tensor) else None

    def renew(self, tensor: Tensor) -> object | None:
        """Returns the token, or None if edits could pass unseen."""
        if token := self.token(tensor):
            return token
        storage = tensor.untyped_storage()
        if not (_has_ordinary_memory(storage._cdata) or _is_copy_on_write(tensor)):
            return None
        places = where_others_wait()
        # Nobody waits for the lock, so a forked child cannot hang on it.
        if places is None or not self._lock.acquire(blocking=False):
            return None
        try:
            self._token = None
            with torch.no_grad():
                if _cloner.seal(tensor._cdata, _without_alias(tensor, storage), places):
                    self._token = object()
            return self._token
        finally:
            self._lock.release()


_seals: weakref.WeakKeyDictionary[torch.UntypedStorage, Seal] = weakref.WeakKeyDictionary()


def seal_of(tensor: Tensor) -> Seal:
    return _seals.setdefault(tensor.untyped_storage(), Seal())
