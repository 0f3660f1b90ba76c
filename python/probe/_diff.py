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
    sides, like = [a, b], Layouts()
    # Plain arrays take the names of their dimensions from the other side, so they come last.
    for side in sorted(
        (0, 1), key=lambda at: not (is_path(sides[at]) or isinstance(sides[at], Table))
    ):
        run = sides[side]
        if has_steps(run) or isinstance(run, Table):
            sides[side] = table = reduce(run, how, like, dims)
            how, like = table.reading(), like or layouts_of(table)
        elif not is_path(run):
            from ._fields import fields, layouts

            sides[side] = fields(run, dims, like)
            like = like or layouts(sides[side])
        elif not is_path(sides[1 - side]):
            like = like or layouts_of(reduce(run, how, {}))
    return Difference(*_native.diff(sides[0], sides[1], how, atol, rtol, ulps))


def assert_identical(a: Any, b: Any, **options: Unpack[Reading]) -> None:
    """Raises `AssertionError` unless `b` has the same fields as `a`, with the same bits."""
    __tracebackhide__ = True
    if not (found := diff(a, b, **options)):
        raise AssertionError(found)
