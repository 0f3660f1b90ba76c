"""From a kernel to a baseline, and from that to verdicts."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

from . import _native
from ._diff import Difference, assert_identical
from ._native import Error
from ._table import Reading, StrPath, Table, is_path, layouts_of, names, reading, reduce
from ._verdict import Verdict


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
    """The size of the noise. The default is 1e-14, or 1e-6 if a perturbed input is float32."""
    noise: Literal["uniform", "normal", "ulps"]
    """How values are moved."""
    factor: float
    """How many times the spread a deviation may be. The default is 5."""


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

    Each call gets its own copy of the inputs.
    """
    from ._inputs import Inputs, copied

    recorded = describe(settings)
    perturb, factor = settings.pop("perturb", None), settings.pop("factor", None)
    amplitude, noise = settings.pop("amplitude", None), settings.pop("noise", "uniform")
    seeds = range(1, settings.pop("members", 10) + 1)
    given, dims = Inputs(inputs, None if perturb is None else names(perturb)), settings.get("dims")

    reference = reduce(
        kernel(**copied(given.arguments)), reading(settings, of_files=False), {}, dims
    )
    how, members, relative = reference.reading(), [], 1e-14
    for seed in seeds:
        noisy, relative = given.noisy(seed, amplitude, noise, settings.get("missing", []))
        members.append(reduce(kernel(**noisy), how, {}, dims))
    twin = reduce(kernel(**copied(given.arguments)), how, {}, dims)
    native = _native.Baseline.derive(reference, twin, members, relative, factor, recorded)
    _vet(native, reference, twin)
    return Baseline(native)


def _vet(baseline: _native.Baseline, reference: _native.Table, twin: _native.Table) -> None:
    """Tells of a kernel that does not repeat itself, since no report is printed here."""
    if volatile := baseline.volatile():
        raise Error(
            f"two calls with the same inputs gave very different {', '.join(volatile)}. Make the "
            f"kernel repeat itself, or if it is a timer, give ignore={{{volatile[0]!r}: REASON}}"
        )
    repeated = Difference(*_native.diff(reference, twin, reference.reading(), None, None, None))
    if not repeated:
        differing = ", ".join(own["variable"] for own in repeated.to_dict()["variables"])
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
