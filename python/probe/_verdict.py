"""How a candidate fared."""

from __future__ import annotations

from typing import Any, NamedTuple

from . import _native


class Failure(NamedTuple):
    """A variable that left its limit, at the place where it is furthest over it."""

    variable: str
    step: int
    level: int
    statistic: str
    deviation: float
    limit: float
    ratio: float


class Mismatch(NamedTuple):
    """A difference that no limit excuses, such as a missing variable or a new NaN."""

    variable: str
    kind: str
    detail: str


class Verdict:
    """True if the candidate passed. It prints as the report of `probe check`."""

    def __init__(
        self, native: _native.Verdict, baseline: _native.Baseline, candidate: _native.Table
    ) -> None:
        self._native, self._baseline, self._candidate = native, baseline, candidate

    @property
    def passed(self) -> bool:
        """Whether there is no failure and no mismatch."""
        return self._native.passed()

    @property
    def failures(self) -> list[Failure]:
        """Every variable that left its limit, in the order of the report."""
        failed = (own for own in self.to_dict()["variables"] if own["first"])
        return [Failure(own["variable"], **own["worst"]) for own in failed]

    @property
    def mismatches(self) -> list[Mismatch]:
        """All that is wrong whatever the limits are."""
        found = self.to_dict()["mismatches"]
        return [Mismatch(own["variable"], own["kind"], own["detail"]) for own in found]

    @property
    def unchecked(self) -> list[str]:
        """What only the candidate has. It is not judged."""
        return self._native.unchecked()

    def to_dict(self) -> dict[str, Any]:
        """What `probe check --format json` prints."""
        import json

        found: dict[str, Any] = json.loads(self._native.json())
        return found

    def to_html(self) -> str:
        """The page of `probe check --html`, with its plots."""
        return self._native.html(self._baseline, self._candidate)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self._native.report()

    def _repr_html_(self) -> str:
        from html import escape

        # In a frame, so that the page's style sheet leaves the notebook alone.
        style = "width: 100%; height: 40em; border: 0"
        return f'<iframe srcdoc="{escape(self.to_html())}" style="{style}"></iframe>'
