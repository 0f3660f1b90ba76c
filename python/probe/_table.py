"""A run or a result, reduced to statistics."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypedDict, Unpack

from . import _native
from ._native import Error

StrPath: TypeAlias = str | os.PathLike[str]
Dims: TypeAlias = Sequence[str] | Mapping[str, Sequence[str]]
# For each variable, the ways to give it as an array: units, and each dimension's name and length.
Layouts: TypeAlias = dict[str, list[tuple[str, list[tuple[str, int | None]]]]]


class Reading(TypedDict, total=False):
    """The keywords that say how to read a result or a run. What they leave open is inferred."""

    dims: Dims
    """Names for the dimensions of plain arrays: for all of that rank, or for each field."""
    horizontal: Sequence[str]
    """The dimensions that hold cells. The others make steps and levels."""
    time: str
    """The time dimension, or "none"."""
    halo: int | Mapping[str, int | tuple[int, int]]
    """Cells to leave out at the start and the end of horizontal dimensions."""
    missing: Sequence[float]
    """Values that mark a missing cell."""
    ignore: Mapping[str, str]
    """Patterns for what is not to be judged, each with its reason."""
    include: Sequence[str]
    """Patterns for the only variables to read."""
    exclude: Sequence[str]
    """Patterns for variables to leave out."""
    files: Sequence[str]
    """Patterns for the only files of a folder to read."""


class Table:
    """A row of statistics for each variable, step and level. Arrow's consumers can read it."""

    def __init__(self, native: _native.Table) -> None:
        self._native = native

    def __str__(self) -> str:
        return self._native.report()

    def save(self, path: StrPath) -> None:
        """Writes the table of `probe stats`. The name ends in `.csv` or `.parquet`."""
        self._native.save(path)

    def to_arrow(self) -> Any:
        """The rows as a `pyarrow.Table`."""
        import pyarrow
        import pyarrow.parquet

        return pyarrow.parquet.ParquetFile(pyarrow.BufferReader(self._parquet())).read()

    def to_pandas(self) -> Any:
        """The rows as a `pandas.DataFrame`. It needs pyarrow."""
        return self.to_arrow().to_pandas()

    def to_polars(self) -> Any:
        """The rows as a `polars.DataFrame`."""
        import polars

        return polars.read_parquet(self._parquet())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        from importlib.util import find_spec

        rows = self.to_arrow() if find_spec("pyarrow") else self.to_polars()
        return rows.__arrow_c_stream__(requested_schema)

    def _parquet(self) -> bytes:
        """Through the stored form, so that the columns are always those of `probe stats`."""
        import tempfile

        with tempfile.TemporaryDirectory() as folder:
            self.save(path := os.path.join(folder, "table.parquet"))
            with open(path, "rb") as file:
                return file.read()


def stats(run: Any, **options: Unpack[Reading]) -> Table:
    """Reduces a result in memory, a folder or a file, as `probe stats` does."""
    return Table(reduce(run, reading(options, is_path(run)), {}, options.get("dims")))


def is_path(run: object) -> bool:
    return isinstance(run, str | os.PathLike)


def has_steps(result: object) -> bool:
    return isinstance(result, list | Iterator)


def reduce(
    run: Any, how: _native.Reading, like: Layouts, dims: Dims | None = None
) -> _native.Table:
    """Each step is reduced before the next is asked for, which may then use the same memory."""
    if isinstance(run, Table):
        return run._native
    if is_path(run):
        return _native.Table.read(run, how)
    # numpy takes longer to import than all the rest, and paths do not need it.
    from ._fields import fields

    table = None
    for step in run if has_steps(run) else [run]:
        reduced = _native.Table.of_fields(fields(step, dims, like), how)
        if table is None:
            table = reduced
        else:
            try:
                table.append(reduced)
            except Error as error:
                raise Error(f"{error}. A list holds steps; for fields, use a tuple") from None
    if table is None:
        raise Error("the result has no steps")
    return table


def layouts_of(table: _native.Table) -> Layouts:
    found: Layouts = {}
    for variable, units, dims in table.layouts():
        found.setdefault(variable, []).append((units, dims))
    return found


def reading(options: Reading, of_files: bool) -> _native.Reading:
    for key in options.keys() - Reading.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {key!r}")
    horizontal, ignore = names(options.get("horizontal", [])), dict(options.get("ignore", {}))
    halo = options.get("halo", {})
    if not isinstance(halo, Mapping):
        # No guess at the meaning of an axis may leave cells unjudged.
        if not (of_files or horizontal):
            raise Error(
                "say which dimensions have the halo: halo={'i': 3}, or horizontal=('i', 'j')"
            )
        halo = dict.fromkeys(["*"] if of_files else horizontal, halo)
    if not of_files:
        horizontal += [name for name in halo if name not in horizontal]
        ignore = {f"*:{pattern}": reason for pattern, reason in ignore.items()}
    if not all(reason.strip() for reason in ignore.values()):
        raise Error("give a reason for each pattern in `ignore`; reports will show it")
    return _native.Reading(
        files=names(options.get("files", [])),
        ignore=ignore,
        time=options.get("time"),
        horizontal=[":".join(horizontal)] if horizontal else [],
        include=names(options.get("include", [])),
        exclude=names(options.get("exclude", [])),
        halo={name: own if isinstance(own, tuple) else (own, own) for name, own in halo.items()},
        missing=options.get("missing", []),
    )


def names(given: Sequence[str]) -> list[str]:
    """One name is not taken for a list of its letters."""
    return [given] if isinstance(given, str) else list(given)
