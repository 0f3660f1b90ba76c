from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Literal, TypeAlias, final

from ._fields import Field

_Path: TypeAlias = str | PathLike[str]
_Run: TypeAlias = Table | _Path | Sequence[Field]

__all__ = [
    "VERSION",
    "Archive",
    "Baseline",
    "Error",
    "Reading",
    "Table",
    "Verdict",
    "diff",
    "perturb",
]

VERSION: str

class Error(Exception): ...

@final
class Archive:
    def __new__(cls, path: _Path) -> Archive: ...
    def savepoints(self) -> str: ...
    def read(self, savepoint: int, field: str) -> bytearray: ...

@final
class Reading:
    def __new__(
        cls,
        files: Sequence[str],
        ignore: dict[str, str],
        time: str | None,
        horizontal: Sequence[str],
        include: Sequence[str],
        exclude: Sequence[str],
        halo: dict[str, tuple[int, int]],
        missing: Sequence[float],
    ) -> Reading: ...

@final
class Table:
    @staticmethod
    def read(run: _Path, reading: Reading) -> Table: ...
    @staticmethod
    def of_fields(fields: Sequence[Field], reading: Reading) -> Table: ...
    def append(self, step: Table) -> None: ...
    def save(self, path: _Path) -> None: ...
    def reading(self) -> Reading: ...
    def layouts(self) -> list[tuple[str, str, list[tuple[str, int | None]]]]: ...
    def report(self) -> str: ...

@final
class Baseline:
    @staticmethod
    def derive(
        reference: Table,
        twin: Table,
        members: Sequence[Table],
        amplitude: float,
        factor: float | None,
        settings: str,
    ) -> Baseline: ...
    @staticmethod
    def load(folder: _Path) -> Baseline: ...
    @staticmethod
    def proposal_folder(folder: _Path) -> Path: ...
    @staticmethod
    def bless(folder: _Path, reason: str) -> Path: ...
    def save(self, folder: _Path) -> None: ...
    def propose(self, folder: _Path) -> Literal["written", "unchanged", "proposed"]: ...
    def judge(self, name: str, candidate: Table, allowed: dict[str, object]) -> Verdict: ...
    def judge_run(
        self, name: str, candidate: _Path, allowed: dict[str, object]
    ) -> tuple[Verdict, Table]: ...
    def reference(self) -> Table: ...
    def settings(self) -> str | None: ...
    def finer_than_noise(self) -> list[str]: ...
    def volatile(self) -> list[str]: ...
    def report(self) -> str: ...

@final
class Verdict:
    def passed(self) -> bool: ...
    def unchecked(self) -> list[str]: ...
    def report(self) -> str: ...
    def json(self) -> str: ...
    def html(self, baseline: Baseline, candidate: Table) -> str: ...

def perturb(
    fields: Sequence[Field],
    seed: int,
    amplitude: float | None,
    noise: str,
    missing: Sequence[float],
) -> tuple[float, list[bytearray]]: ...
def diff(
    a: _Run,
    b: _Run,
    reading: Reading,
    atol: float | None,
    rtol: float | None,
    ulps: int | None,
) -> tuple[bool, str, str]: ...
