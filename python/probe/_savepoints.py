"""The savepoints of a Serialbox archive, as the inputs of tests."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from . import _native
from ._native import Error
from ._table import StrPath

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Savepoint(Mapping[str, "NDArray[Any]"]):
    """The fields at one savepoint. Each access reads a new array, so a kernel may write into it."""

    name: str
    """As the model calls it."""
    label: str
    """The name with what tells it from others of that name: `flux@step=2`."""
    meta_info: dict[str, Any]

    def __init__(self, archive: _native.Archive, position: int, listed: dict[str, Any]) -> None:
        self._archive, self._position = archive, position
        self._fields = {field["name"]: field for field in listed["fields"]}
        self.name, self.label, self.meta_info = listed["name"], listed["label"], listed["meta_info"]
        # pytest takes this for the parameter's id, and the id names the test's baseline.
        self.__name__ = self.label

    def __getitem__(self, name: str) -> NDArray[Any]:
        import numpy as np

        field = self._fields[name]
        values = np.frombuffer(self._archive.read(self._position, name), field["element"])
        return values.reshape(field["shape"], order="F")

    def __contains__(self, name: object) -> bool:
        return name in self._fields

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return f"<Savepoint {self.label}: {', '.join(self)}>"


def savepoints(archive: StrPath, pattern: str = "*") -> list[Savepoint]:
    """The savepoints whose names match, in the order of execution.

    `archive` is a folder, or the `MetaData` file of one of its archives.
    """
    import json
    from fnmatch import fnmatchcase

    native = _native.Archive(archive)
    every = [Savepoint(native, *own) for own in enumerate(json.loads(native.savepoints()))]
    if chosen := [own for own in every if fnmatchcase(own.name, pattern)]:
        return chosen
    # pytest would skip a test without parameters, and so pass.
    names = list(dict.fromkeys(own.name for own in every))
    raise Error(f"no savepoint matches {pattern!r}; the names start with {', '.join(names[:10])}")
