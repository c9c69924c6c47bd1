"""Arrays that PyTorch, CuPy or another library holds in CUDA memory."""

import importlib
import sys
from typing import Any

import numpy as np

from focalboost import _core

LEGACY_STREAM = 1


def is_cuda(array: Any) -> bool:
    # A tensor that needs a gradient raises when asked for its interface.
    return getattr(array, "is_cuda", False) is True or hasattr(array, "__cuda_array_interface__")


def _is_torch(array: Any) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def _cupy() -> Any:
    return importlib.import_module("cupy")


def _device(array: Any) -> Any:
    """An array's GPU, as CuPy names it. CuPy's `asarray` would move the array to the current one."""
    cuda, address = _cupy().cuda, array.__cuda_array_interface__["data"][0]
    return cuda.Device(cuda.runtime.pointerGetAttributes(address).device if address else None)


def layout(interface: dict[str, Any]) -> tuple[int, bool, tuple[int, int], tuple[int, int]]:
    """The address, whether the cells are f64, the shape, and the strides in cells. A vector has one column."""
    dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    if dtype not in (np.float32, np.float64) or len(shape) not in (1, 2):
        raise ValueError(f"an array on a GPU must be a vector or matrix of float32 or float64, not {dtype} {shape}")
    if interface.get("mask") is not None:
        raise ValueError("an array on a GPU cannot have a mask: write NaN for a missing value")
    rows, columns = (*shape, 1)[:2]
    strides = (*(interface.get("strides") or [columns * dtype.itemsize]), dtype.itemsize)[:2]
    if any(stride < 0 or stride % dtype.itemsize for stride in strides):
        raise ValueError(f"an array on a GPU cannot have the strides {strides}: make it contiguous")
    steps = (strides[0] // dtype.itemsize, strides[1] // dtype.itemsize)
    return interface["data"][0], dtype == np.float64, (rows, columns), steps


def view(array: Any) -> _core.CudaArray:
    """The array for the core, whose work will follow what the array's stream holds."""
    stream = None
    if _is_torch(array):
        # PyTorch's interface names no stream, and its number for the legacy stream is 0.
        array, stream = array.detach(), sys.modules["torch"].cuda.current_stream(array.device).cuda_stream
    interface = array.__cuda_array_interface__
    return _core.CudaArray(array, *layout(interface), stream or interface.get("stream") or LEGACY_STREAM)


def beside(like: Any, values: Any, dtype: str) -> Any:
    """Values from anywhere as a contiguous array on the GPU of `like`: a tensor if that is one, else CuPy's."""
    if _is_torch(like):
        torch = sys.modules["torch"]
        values = values if is_cuda(values) else np.array(values)
        return torch.as_tensor(values, device=like.device).detach().to(getattr(torch, dtype)).contiguous()
    with _device(like):
        return _cupy().asarray(values.detach() if _is_torch(values) else values, dtype, order="C")


def empty(like: Any, rows: int) -> Any:
    """A vector of f32 on the GPU of `like`."""
    if _is_torch(like):
        return like.new_empty(rows, dtype=sys.modules["torch"].float32)
    with _device(like):
        return _cupy().empty(rows, "float32")


def two_columns(positive: Any) -> Any:
    """Both classes' probabilities from those of the positive class."""
    if _is_torch(positive):
        return sys.modules["torch"].stack([1 - positive, positive], 1)
    with positive.device:
        return _cupy().stack([1 - positive, positive], 1)


def pick(classes: np.ndarray, positive: Any, threshold: float | None) -> Any:
    """The class of each probability. A GPU holds only numbers, so other classes come back on the host."""
    wide = beside(positive, positive, "float64")
    predicted = beside(positive, wide > 0.5 if threshold is None else wide >= threshold, "int64")
    if classes.dtype.kind in "bif":
        return beside(predicted, classes, classes.dtype.name)[predicted]
    return classes[to_host(predicted)]


def to_host(array: Any) -> Any:
    """The array as it is, unless it is on a GPU."""
    if not is_cuda(array):
        return array
    return array.detach().cpu().numpy() if _is_torch(array) else _cupy().asnumpy(_cupy().asarray(array))
