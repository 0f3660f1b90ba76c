"""Two results, cell by cell."""

from __future__ import annotations

from typing import Any, Unpack

from . import _native
from ._table import Layouts, Reading, Table, has_steps, is_path, layouts_of, reading, reduce


class Difference:
    """True if identical or within the bounds. It prints as the report of `probe diff`."""

    def __init__(self, passed: bool, report: str, json: str) -> None:
        self.passed, self._report, self._json = passed, report, json

    def to_dict(self) -> dict[str, Any]:
        """What `probe diff --format json` prints."""
        import json

        found: dict[str, Any] = json.loads(self._json)
        return found

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self._report


def diff(
    a: Any,
    b: Any,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    ulps: int | None = None,
    **options: Unpack[Reading],
) -> Difference:
    """Tells how `b` differs from the reference `a`, as `probe diff` does.

    Each is a result in memory, a `Table` or a path. Steps and tables tell only whether the bits
    are the same.
    """
    how, dims = reading(options, is_path(a) and is_path(b)), options.get("dims")
    like: Layouts = {}
    if has_steps(a) or isinstance(a, Table) or (is_path(a) and not is_path(b)):
        table = reduce(a, how, {}, dims)
        a, like = a if is_path(a) else table, layouts_of(table)
        how = how if is_path(a) and not has_steps(b) else table.reading()
    elif not is_path(a):
        from ._fields import fields, layouts

        a = fields(a, dims, {})
        like = layouts(a)
    if has_steps(b) or isinstance(b, Table):
        b = reduce(b, how, like, dims)
    elif not is_path(b):
        from ._fields import fields

        b = fields(b, dims, like)
    return Difference(*_native.diff(a, b, how, atol, rtol, ulps))


def assert_identical(a: Any, b: Any, **options: Unpack[Reading]) -> None:
    """Raises `AssertionError` unless `b` has the same fields as `a`, with the same bits."""
    __tracebackhide__ = True
    if not (found := diff(a, b, **options)):
        raise AssertionError(found)
