"""A result as the flat list of named buffers that the library reads."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._leaves import Leaf, is_a, is_xarray, leaves, on_host
from ._native import Error
from ._table import Dims, Layouts

_Attributes: TypeAlias = dict[str, str]

# The length is a part of the name, since the first axes of two arrays need not be one dimension.
_UNNAMED = re.compile(r"dim\d+_\d+")


class Field(NamedTuple):
    """One array. `python/src/buffer.rs` reads these attributes."""

    name: str
    dims: Sequence[str]
    values: NDArray[Any]
    dtype: str
    mask: NDArray[np.bool_] | None
    attrs: _Attributes

    @classmethod
    def of(
        cls, name: str, array: NDArray[Any], dims: Sequence[str] | None, attrs: _Attributes
    ) -> "Field":
        """`dims` is None if nothing has named them."""
        if dims is None:
            dims = [f"dim{axis}_{length}" for axis, length in enumerate(array.shape)]
        mask = getattr(array, "_mask", np.False_)
        # A buffer with no dimensions has no strides to tell.
        mask = None if mask is np.False_ else np.atleast_1d(mask)
        return cls(name, dims, np.atleast_1d(np.asarray(array)), array.dtype.str, mask, attrs)


def fields(result: Any, dims: Dims | None, like: Layouts) -> list[Field]:
    """Arrays without names for their dimensions get those of `dims`, or else of `like`."""
    found, ranks = [], {}
    for leaf in _without_repeats(_by_column(leaves(result))):
        if leaf.is_coordinate and leaf.name not in like and like and _is_unnamed(like):
            # The reference was plain arrays, so it has no coordinates to hold these against.
            continue
        own, array, attrs = _described(leaf.value)
        ranks[leaf.name] = array.ndim
        for name, part, more in _numbers(leaf.name, array):
            known = like.get(name, [])
            names = own if part.shape == array.shape else None
            names = _given(dims, leaf.name, array) if names is None and not more else names
            if known and (names is None or _is_unnamed({name: known})):
                units, names = _matching(known, part.shape)
                more = {"units": units} | more
            found.append(Field.of(name, part, names, attrs | more))
    if not found:
        raise Error(
            "the result holds no array. If the kernel only writes into its arguments, return them"
        )
    if isinstance(dims, Mapping):
        for name in dims.keys() - ranks.keys():
            raise Error(f"dims: there is no field {name}; choose from {', '.join(ranks)}")
    elif dims is not None and len(dims) not in ranks.values():
        raise Error(f"dims: no field has {len(dims)} dimensions")
    return found


def layouts(of: Sequence[Field]) -> Layouts:
    """What `Table.layouts` would say of these fields."""
    return {
        own.name: [
            (own.attrs.get("units", ""), list(zip(own.dims, own.values.shape, strict=False)))
        ]
        for own in of
    }


def _by_column(found: Iterator[Leaf]) -> Iterator[Leaf]:
    """A data frame's columns count by name. As one array, they would count by position."""
    for leaf in found:
        frame = leaf.value
        if is_a(frame, "pandas", "Series"):
            yield leaf
            # Without its values, it is a frame of only the index.
            frame = frame.to_frame().iloc[:, :0]
        if is_a(frame, "pandas", "DataFrame"):
            is_numbered = frame.index.tolist() == list(range(len(frame)))
            columns = frame.reset_index(drop=is_numbered, allow_duplicates=True).items()
        elif is_a(frame, "polars", "DataFrame"):
            columns = frame.to_dict().items()
        else:
            yield leaf
            continue
        prefix = "" if leaf.name == "result" else f"{leaf.name}."
        yield from (Leaf(f"{prefix}{name}", column.to_numpy()) for name, column in columns)


def _without_repeats(found: Iterator[Leaf]) -> Iterator[Leaf]:
    """Several DataArrays may bring the same coordinate. Unequal ones are numbered."""
    seen: dict[str, list[Any]] = {}
    for leaf in found:
        earlier = seen.setdefault(leaf.name, [])
        if not (leaf.is_coordinate and earlier):
            yield leaf
        elif any(leaf.value.equals(other) for other in earlier):
            continue
        else:
            yield leaf._replace(name=f"{leaf.name}.{len(earlier) + 1}")
        earlier.append(leaf.value)


def _described(value: Any) -> tuple[Sequence[str] | None, NDArray[Any], _Attributes]:
    """The names of the dimensions, the values, and the attributes that a file would have."""
    if not is_xarray(value, "Variable"):
        return None, on_host(value), {}
    was_time = value.dtype.kind in "MmO" and "units" in value.encoding
    if was_time or (
        value.size and hasattr(value.dtype.kind == "O" and value.values.flat[0], "calendar")
    ):
        value = sys.modules["xarray"].conventions.encode_cf_variable(value.to_base_variable())
    attrs = {"_FillValue": "nan"} if value.dtype.kind == "f" else {}
    if "coordinates" in value.encoding:
        attrs["coordinates"] = str(value.encoding["coordinates"])
    for key, attribute in value.attrs.items():
        if isinstance(attribute, str | int | float | np.number):
            attrs[str(key)] = str(
                attribute.item() if isinstance(attribute, np.number) else attribute
            )
    return [str(dim) for dim in value.dims], on_host(value), attrs


def _numbers(name: str, array: NDArray[Any]) -> Iterator[tuple[str, NDArray[Any], _Attributes]]:
    """The array as one or more of the library's types, with any units that this gives it."""
    kind = array.dtype.kind
    if array.size == 0:
        # A table has no rows for it, so values in its place would go unjudged.
        yield f"{name} (empty)", np.array(0), {}
    elif kind in "biu" or (kind == "f" and array.itemsize in (4, 8)):
        yield name, array, {}
    elif kind == "c":
        yield from _numbers(f"{name}.real", array.real)
        yield from _numbers(f"{name}.imag", array.imag)
    elif array.dtype.names:
        for column in array.dtype.names:
            yield from _numbers(f"{name}.{column}", array[column])
    elif kind in "Mm":
        units = "microseconds since 1970-01-01" if kind == "M" else "microseconds"
        yield name, array.astype(f"{kind}8[us]").view(np.int64), {"units": units}
    elif kind in "OSUT" and all(isinstance(item, str | bytes) for item in array.flat):
        yield name, np.frombuffer(repr(array.tolist()).encode(), np.uint8), {"units": "text"}
    elif kind != "O" and np.can_cast(array.dtype, np.float32):
        yield name, array.astype(np.float32), {}
    else:
        what = type(array.flat[0]).__name__ if kind == "O" else array.dtype
        raise Error(f"cannot read {name}, which holds {what}; convert it, or leave it out")


def _given(dims: Dims | None, name: str, array: NDArray[Any]) -> Sequence[str] | None:
    if isinstance(dims, Mapping):
        return dims.get(name)
    return dims if dims is not None and len(dims) == array.ndim else None


def _is_unnamed(like: Layouts) -> bool:
    every = (name for known in like.values() for _, dims in known for name, _ in dims)
    return all(_UNNAMED.fullmatch(name) for name in every)


def _matching(
    known: list[tuple[str, list[tuple[str, int | None]]]], shape: tuple[int, ...]
) -> tuple[str, list[str] | None]:
    """The units, and the names if they fit. With none, the verdict tells of another shape."""
    for units, dims in known:
        if len(dims) == len(shape) and all(
            length in (None, own) for (_, length), own in zip(dims, shape, strict=True)
        ):
            return units, [name for name, _ in dims]
    return known[0][0], None
