"""As much of CuPy as the package calls, over the CUDA driver alone, so that it also works on the simulated one.

An array lives in device memory. Arithmetic fetches it, uses NumPy, and queues the result's copy on the current stream.
"""

import ctypes
import weakref
from contextlib import contextmanager, nullcontext
from ctypes import byref, c_uint64
from functools import cache
from types import SimpleNamespace

import numpy as np

LEGACY_STREAM, NON_BLOCKING = 1, 1
streams = [LEGACY_STREAM]


@cache
def driver():
    # The core tries the names in this order. A real driver may have only the second.
    try:
        library = ctypes.CDLL("libcuda.so")
    except OSError:
        library = ctypes.CDLL("libcuda.so.1")
    context = c_uint64()
    assert library.cuInit(0) == library.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
    return library, context


def call(name, *arguments):
    library, context = driver()
    # The context is current only during our own calls, so the package cannot lean on it.
    library.cuCtxPushCurrent_v2(context)
    status = getattr(library, name)(*(c_uint64(one) if isinstance(one, int) else one for one in arguments))
    library.cuCtxPopCurrent_v2(byref(c_uint64()))
    assert status == 0, f"{name} failed with {status}"


class Memory:
    def __init__(self, size):
        address = c_uint64()
        call("cuMemAlloc_v2", byref(address), max(size, 1))
        self.address = address.value
        weakref.finalize(self, lambda: (call("cuCtxSynchronize"), call("cuMemFree_v2", address))).atexit = False


class Array:
    """Device memory, with a NumPy view of a host twin that keeps the shape, the strides and the offset."""

    device = nullcontext()

    def __init__(self, memory, twin, view):
        self.memory, self.twin, self.view, self.shape = memory, twin, view, view.shape

    @property
    def __cuda_array_interface__(self):
        address = self.memory.address + self.view.ctypes.data - self.twin.ctypes.data
        return self.view.__array_interface__ | {"data": (address, False), "stream": streams[-1]}

    def get(self):
        call("cuMemcpyDtoHAsync_v2", self.twin.ctypes.data, self.memory.address, self.twin.nbytes, streams[-1])
        call("cuStreamSynchronize", streams[-1])
        return self.view.copy()

    def reshape(self, shape):
        return Array(self.memory, self.twin, self.view.reshape(shape, copy=False))

    def __getitem__(self, key):
        return (
            asarray(self.get()[key.get()]) if isinstance(key, Array) else Array(self.memory, self.twin, self.view[key])
        )

    def __len__(self):
        return len(self.view)

    def __rsub__(self, number):
        return asarray(number - self.get())

    def __gt__(self, number):
        return asarray(self.get() > number)

    def __ge__(self, number):
        return asarray(self.get() >= number)


def empty(shape, dtype):
    twin = np.empty(shape, dtype)
    return Array(Memory(twin.nbytes), twin, twin)


def asarray(values, dtype=None, order=None):
    if isinstance(values, Array):
        if values.view.dtype == (dtype or values.view.dtype) and (order is None or values.view.flags.c_contiguous):
            return values
        values = values.get()
    values = np.ascontiguousarray(values, dtype)
    array = empty(values.shape, values.dtype)
    call("cuMemcpyHtoDAsync_v2", array.memory.address, values.ctypes.data, values.nbytes, streams[-1])
    return array


def stack(arrays, axis):
    return asarray(np.stack([array.get() for array in arrays], axis))


@contextmanager
def non_blocking_stream():
    stream = c_uint64()
    call("cuStreamCreate", byref(stream), NON_BLOCKING)
    streams.append(stream.value)
    try:
        yield
    finally:
        call("cuStreamDestroy_v2", streams.pop())


asnumpy = Array.get
cuda = SimpleNamespace(
    Device=nullcontext, runtime=SimpleNamespace(pointerGetAttributes=lambda address: SimpleNamespace(device=0))
)
