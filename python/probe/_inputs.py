"""Copies of a kernel's arguments, with or without noise."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._fields import Field
from ._leaves import Leaf, is_xarray, leaves, on_host
from ._native import Error

# A leaf that can take noise, with its values on the host.
_Real: TypeAlias = tuple[Leaf, NDArray[Any]]


class Inputs:
    """A kernel's arguments, and those among them that get noise."""

    def __init__(self, arguments: Mapping[str, Any], perturb: Sequence[str] | None) -> None:
        self.arguments = dict(arguments)
        # Equal numbers may be one object, so only an argument's name can tell a number's place.
        named = [
            leaf
            for leaf in leaves(self.arguments)
            if not leaf.is_coordinate and (leaf.name in arguments or not np.isscalar(leaf.value))
        ]
        if perturb is None:
            reals = _widest(_reals(named))
        else:
            reals = [real for name in perturb for real in _chosen(named, name)]
        # An array that is given twice stays one array.
        self._reals = list({_place(leaf): (leaf, array) for leaf, array in reals}.values())
        if not self._reals:
            raise Error("there is no floating-point array to perturb; name an input in `perturb`")
        self._is_widened = False

    def plain(self) -> dict[str, Any]:
        """The arguments without noise."""
        if self._is_widened:
            return self._with([copy.deepcopy(array) for _, array in self._reals])
        return copied(self.arguments)

    def widened(self) -> Self:
        """The same values, but those that get noise are float64."""
        wide = copy.copy(self)
        wide._is_widened = True
        wide._reals = [
            (leaf, array.astype(np.promote_types(array.dtype, np.float64)))
            for leaf, array in self._reals
        ]
        return wide

    def noisy(
        self, seed: int, amplitude: float | None, noise: str, missing: Sequence[float]
    ) -> tuple[dict[str, Any], float]:
        """The arguments of a member, and the relative size of their noise."""
        if self._is_widened:
            # A marker such as -999.9 has other digits once it has been a float32.
            with np.errstate(over="ignore"):
                missing = [*missing, *(float(np.float32(marker)) for marker in missing)]
        copies = [copy.deepcopy(array) for _, array in self._reals]
        parts = [
            part
            for (leaf, _), array in zip(self._reals, copies, strict=True)
            for part in _real_parts(leaf.name, array)
        ]
        described = [Field.of(name, part, None, {}) for name, part in parts]
        relative, moved = _native.perturb(described, seed, amplitude, noise, missing)
        for (_, part), values in zip(parts, moved, strict=True):
            new = np.frombuffer(values, part.dtype.newbyteorder("=")).reshape(part.shape)
            np.copyto(np.asarray(part), new, where=~np.ma.getmask(part))
        return self._with(copies), relative

    def _with(self, arrays: list[NDArray[Any]]) -> dict[str, Any]:
        """The arguments, with these arrays in place of those that get noise."""
        pairs = zip(self._reals, arrays, strict=True)
        new = {_place(leaf): _like(leaf, own) for (leaf, _), own in pairs}
        numbers = {name: own for name, own in new.items() if isinstance(name, str)}
        return copied(self.arguments, new) | numbers


def copied(
    arguments: Mapping[str, Any], replacements: dict[Any, Any] | None = None
) -> dict[str, Any]:
    """Every run gets a deep copy, since kernels write into their arguments."""
    try:
        return copy.deepcopy(dict(arguments), replacements)
    except TypeError as error:
        raise Error(
            f"cannot copy the inputs ({error}); bind that argument with functools.partial"
        ) from error


def _place(leaf: Leaf) -> int | str:
    """An array's key is its identity, by which `deepcopy` replaces it wherever it lies."""
    return leaf.name if np.isscalar(leaf.value) else id(leaf.value)


def _reals(named: list[Leaf]) -> list[_Real]:
    found = []
    for name, given, _ in named:
        # The copy of an xarray object is made from a copy of this array.
        value = given.load().data if is_xarray(given, "Variable") else given
        if not callable(value) and (array := on_host(value)).dtype.kind in "fc" and array.size:
            found.append((Leaf(name, value), array))
    return found


def _chosen(named: list[Leaf], name: str) -> list[_Real]:
    """A name stands for all that lies below it, too."""
    reals = _reals([leaf for leaf in named if f"{leaf.name}.".startswith(f"{name}.")])
    if not reals:
        choices = ", ".join(leaf.name for leaf, _ in _reals(named)) or "none"
        raise Error(
            f"there is no floating-point input {name} to perturb; the choices are {choices}"
        )
    return reals


def _widest(reals: list[_Real]) -> list[_Real]:
    """The default choice. One float32 array would make all noise and limits coarse."""
    arrays = [(leaf, array) for leaf, array in reals if array.ndim]
    size = max((array.real.itemsize for _, array in arrays), default=0)
    return [(leaf, array) for leaf, array in arrays if array.real.itemsize == size]


def _real_parts(name: str, array: NDArray[Any]) -> list[tuple[str, NDArray[Any]]]:
    if array.dtype.kind == "c":
        return [(f"{name}.real", array.real), (f"{name}.imag", array.imag)]
    return [(name, array)]


def _like(leaf: Leaf, noisy: NDArray[Any]) -> Any:
    """The noisy values in the type, and on the device, that the kernel was given."""
    original = leaf.value
    if isinstance(original, np.ndarray):
        return noisy
    if isinstance(original, np.generic):
        return noisy[()]
    if isinstance(original, float | complex):
        return type(original)(noisy)
    if hasattr(original, "__array_namespace__"):
        return original.__array_namespace__().asarray(noisy, device=original.device)
    own = copy.deepcopy(original)
    view = on_host(own)
    if view.flags.writeable and not np.may_share_memory(view, on_host(original)):
        np.copyto(view, noisy)
    if on_host(own).tobytes() != noisy.tobytes():
        raise Error(
            f"cannot put noise into {leaf.name}, a {type(original).__name__}; "
            "give a numpy array, and convert it inside the kernel"
        )
    return own
