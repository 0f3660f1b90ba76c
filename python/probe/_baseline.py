"""From a kernel to a baseline, and from that to verdicts."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict, Unpack, cast

from . import _native
from ._diff import Difference, assert_identical
from ._native import Error
from ._table import Reading, StrPath, Table, is_path, layouts_of, names, reading, reduce
from ._verdict import Verdict

if TYPE_CHECKING:
    from ._inputs import Inputs


class Override(NamedTuple):
    """A wider limit for the variables that match. It never makes a limit tighter."""

    variable: str
    reason: str
    factor: float | None = None
    """A multiple of the spread."""
    absolute: float | None = None
    """A limit in the variable's units."""
    relative: float | None = None
    """A limit as a fraction of the variable's largest magnitude."""
    backends: Sequence[str] = ()
    """The backends that it is for. With none, it is for all."""


class Allowed(TypedDict, total=False):
    """The keywords that say what a candidate is allowed."""

    factor: float
    """How many times the spread a deviation may be. The default is the baseline's."""
    waive: Mapping[str, str]
    """Patterns for the variables that are not judged, each with its reason."""
    overrides: Sequence[Override]
    """Wider limits."""
    backend: str
    """What computed the candidate. It chooses among the overrides, and the report names it."""
    precision: Literal["reference", "single"]
    """"single" judges a float32 candidate. The baseline then needs `amplitude=1e-6`."""
    single_precision: Sequence[str]
    """Patterns for the variables that the model computes in single precision."""


class Settings(Reading, total=False):
    """The keywords that say how to derive a baseline."""

    perturb: Sequence[str]
    """The inputs that get noise. The default is all arrays of the widest floating-point type."""
    members: int
    """How many perturbed runs to make. The default is 10."""
    amplitude: float
    """The size of the noise. The default is 1e-14, or 1e-6 if the kernel needs float32 inputs."""
    noise: Literal["uniform", "normal", "ulps"]
    """How values are moved."""
    factor: float
    """How many times the spread a deviation may be. The default is 5."""


_ENSEMBLE_KEYS = Settings.__annotations__.keys() - Reading.__annotations__.keys()


class Baseline:
    """A reference, and how far rounding moves it. It prints how reliable its limits are."""

    def __init__(self, native: _native.Baseline) -> None:
        self._native = native
        self.reference = Table(native.reference())
        self._reading = self.reference._native.reading()
        self._layouts = layouts_of(self.reference._native)

    def __repr__(self) -> str:
        return self._native.report()

    def save(self, folder: StrPath) -> None:
        """Writes a folder that `probe check` can use too. It replaces a baseline that is there."""
        self._native.save(folder)

    def judge(self, result: Any, **allowed: Unpack[Allowed]) -> Verdict:
        """Judges every field of a result in memory, a `Table`, a folder or a file."""
        name, acceptance = allowed.get("backend"), _acceptance(allowed)
        if is_path(result):
            verdict, table = self._native.judge_run(name or os.fspath(result), result, acceptance)
        else:
            table = reduce(result, self._reading, self._layouts)
            verdict = self._native.judge(name or "the result", table, acceptance)
        return Verdict(verdict, self._native, table)

    def assert_within(self, result: Any, **allowed: Unpack[Allowed]) -> Verdict:
        """Like `judge`, but raises `AssertionError` with the report unless the result passes."""
        __tracebackhide__ = True
        verdict = self.judge(result, **allowed)
        if not verdict.passed:
            raise AssertionError(str(verdict))
        if unchecked := verdict.unchecked:
            # Nobody sees the report of a pass.
            warnings.warn(
                f"not judged, since the baseline lacks it: {', '.join(unchecked)}", stacklevel=2
            )
        return verdict

    def assert_identical(self, result: Any) -> None:
        """Raises `AssertionError` unless the result has the reference's bits."""
        __tracebackhide__ = True
        assert_identical(self.reference, result)


def derive(
    kernel: Callable[..., Any], inputs: Mapping[str, Any], **settings: Unpack[Settings]
) -> Baseline:
    """Calls `kernel(**inputs)` twice as it is, and for each member with noise in the last digits.

    Each call gets its own copy of the inputs. If they are float32 but the kernel computes in
    float64, the members are made again, from float64 copies with finer noise.
    """
    from ._inputs import Inputs

    perturb = settings.get("perturb")
    given = Inputs(inputs, None if perturb is None else names(perturb))
    ensemble = _Ensemble(kernel, given, settings)
    native = ensemble.derive()
    if settings.get("amplitude") is None and native.finer_than_noise() and ensemble.refine():
        # Some results allow only coarse limits, such as those with a huge undeclared marker.
        with contextlib.suppress(Error):
            native = ensemble.derive()
    _vet(native, ensemble.reference, ensemble.twin)
    return Baseline(native)


class _Ensemble:
    """The tables of a kernel's calls."""

    def __init__(self, kernel: Callable[..., Any], given: Inputs, settings: Settings) -> None:
        self._kernel, self._given, self._settings = kernel, given, settings
        options = {key: own for key, own in settings.items() if key not in _ENSEMBLE_KEYS}
        self._reading = reading(cast(Reading, options), of_files=False)
        self.reference = self._run(given.plain())
        self._reading = self.reference.reading()
        self._members, self._relative = self._run_members(given)
        self.twin = self._run(given.plain())

    def derive(self) -> _native.Baseline:
        factor, recorded = self._settings.get("factor"), describe(self._settings)
        return _native.Baseline.derive(
            self.reference, self.twin, self._members, self._relative, factor, recorded
        )

    def refine(self) -> bool:
        """Replaces the members by ones with float64 inputs, if the kernel computes in float64.

        It does if such inputs give the reference's bits, and their noise moves the same fields.
        """
        try:
            widened = self._given.widened()
            if not _compare(self.reference, self._run(widened.plain())):
                return False
            members, relative = self._run_members(widened)
        except Exception:
            # A kernel may accept only float32, and refuse in any way.
            return False
        if not self._moved_by(members) >= self._moved_by(self._members):
            return False
        self._members, self._relative = members, relative
        return True

    def _moved_by(self, members: list[_native.Table]) -> set[str]:
        """The fields that every member changes. Coarse noise may flip a threshold in a few."""
        return set.intersection(*(set(_differing(self.reference, own)) for own in members))

    def _run_members(self, given: Inputs) -> tuple[list[_native.Table], float]:
        settings, members, relative = self._settings, [], 1e-14
        amplitude, noise = settings.get("amplitude"), settings.get("noise", "uniform")
        for seed in range(1, settings.get("members", 10) + 1):
            noisy, relative = given.noisy(seed, amplitude, noise, settings.get("missing", []))
            members.append(self._run(noisy))
        return members, relative

    def _run(self, arguments: Mapping[str, Any]) -> _native.Table:
        return reduce(self._kernel(**arguments), self._reading, {}, self._settings.get("dims"))


def _compare(reference: _native.Table, other: _native.Table) -> Difference:
    return Difference(*_native.diff(reference, other, reference.reading(), None, None, None))


def _differing(reference: _native.Table, other: _native.Table) -> list[str]:
    return [own["variable"] for own in _compare(reference, other).to_dict()["variables"]]


def _vet(baseline: _native.Baseline, reference: _native.Table, twin: _native.Table) -> None:
    """Tells of a kernel that does not repeat itself, since no report is printed here."""
    if volatile := baseline.volatile():
        raise Error(
            f"two calls with the same inputs gave very different {', '.join(volatile)}. Make the "
            f"kernel repeat itself, or if it is a timer, give ignore={{{volatile[0]!r}: REASON}}"
        )
    if not _compare(reference, twin):
        differing = ", ".join(_differing(reference, twin))
        message = f"the kernel is not reproducible, so the limits of {differing} include that"
        warnings.warn(message, stacklevel=3)


def describe(settings: Mapping[str, Any]) -> str:
    """The settings as a baseline records them."""
    import json

    return json.dumps(settings, sort_keys=True, default=_plain)


def _plain(value: Any) -> object:
    return dict(value) if isinstance(value, Mapping) else value.tolist()


def load(folder: StrPath) -> Baseline:
    """Reads a folder that `Baseline.save` or `probe tolerance` wrote."""
    return Baseline(_native.Baseline.load(folder))


def check(baseline: StrPath, candidate: Any, **allowed: Unpack[Allowed]) -> Verdict:
    """Judges a candidate by the baseline in a folder, as `probe check` does."""
    return load(baseline).judge(candidate, **allowed)


def _acceptance(allowed: Allowed) -> dict[str, object]:
    for key in allowed.keys() - Allowed.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {key!r}")
    precision = allowed.get("precision", "reference")
    if precision not in ("reference", "single"):
        raise Error(f"the precision is 'reference' or 'single', not {precision!r}")
    return {
        "factor": allowed.get("factor"),
        "waive": dict(allowed.get("waive", {})),
        "overrides": allowed.get("overrides", []),
        "single_precision": names(allowed.get("single_precision", [])),
        "is_single": precision == "single",
    }
