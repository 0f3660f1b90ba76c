"""Finding the arrays in a user's objects, and seeing each one as a numpy array."""

import dataclasses
import sys
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_PROTOCOLS = ("__array__", "__array_interface__", "__dlpack__")


class Leaf(NamedTuple):
    """Something that holds no further fields: an array, a number, an `xarray.Variable`."""

    name: str
    value: Any
    is_coordinate: bool = False


def is_a(value: object, package: str, kind: str) -> bool:
    """Whether the value is of this class of a package that is too slow to import just to ask."""
    return isinstance(value, getattr(sys.modules.get(package), kind, ()))


def is_xarray(value: object, kind: str) -> bool:
    return is_a(value, "xarray", kind)


def leaves(tree: Any, path: tuple[str, ...] = ()) -> Iterator[Leaf]:
    """Every leaf, named by its path: `state.T`, `0`, or `result` if it stands alone."""
    name = ".".join(path) or "result"
    if isinstance(tree, np.ndarray):
        yield Leaf(name, tree)
    elif is_xarray(tree, "Dataset"):
        for key, variable in tree.variables.items():
            yield Leaf(".".join((*path, str(key))), variable, key in tree.coords)
    elif is_xarray(tree, "DataArray"):
        yield Leaf(name, tree.variable)
        # Beside the array, so that a mapping of DataArrays is the same as their Dataset.
        for key, coordinate in tree.coords.variables.items():
            yield Leaf(".".join((*path[:-1], str(key))), coordinate, is_coordinate=True)
    elif (children := _children(tree)) is not None:
        for key, child in children.items():
            yield from leaves(child, (*path, str(key)))
    elif tree is not None:
        yield Leaf(name, tree)


def _children(tree: Any) -> Mapping[Any, Any] | None:
    if is_xarray(tree, "DataTree"):
        return {**tree.to_dataset(inherit=False).variables, **tree.children}
    if isinstance(tree, Mapping):
        return tree
    if isinstance(tree, tuple | list):
        return dict(zip(getattr(tree, "_fields", range(len(tree))), tree, strict=True))
    if isinstance(tree, SimpleNamespace):
        return vars(tree)
    is_instance = dataclasses.is_dataclass(tree) and not isinstance(tree, type)
    if is_instance and not any(hasattr(tree, protocol) for protocol in _PROTOCOLS):
        return {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}
    return None


def on_host(value: Any) -> NDArray[Any]:
    """A view of the value's own memory, or a copy if that is on a device.

    Anything that is no array, number or text gives an array of objects.
    """
    if is_xarray(value, "Variable"):
        value = value.data
    if isinstance(value, np.ndarray):
        return value
    if hasattr(value, "__dlpack__"):
        # PyTorch exports no tensor that records gradients.
        value = value.detach() if getattr(value, "requires_grad", False) else value
        try:
            if value.__dlpack_device__()[0] == 1:  # kDLCPU
                return np.from_dlpack(value)
            return np.from_dlpack(value, device="cpu")
        except (BufferError, RuntimeError, TypeError, ValueError):
            # Older libraries copy to the host only in their own way: PyTorch, CuPy, all others.
            for method in "cpu", "get":
                if hasattr(value, method):
                    return np.asarray(getattr(value, method)())
    # It keeps the mask of an object that gives a masked array, as netCDF4's variables do.
    array: NDArray[Any] = np.asanyarray(value)
    return array
