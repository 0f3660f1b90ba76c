"""The `tolerance` fixture, which keeps a baseline beside each test.

A test notes what the summary should say in its `user_properties`, which pytest-xdist sends home.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn, Unpack

import pytest

from . import _native
from ._baseline import Allowed, Baseline, Settings, derive, describe, load
from ._native import Error
from ._table import Table, reduce
from ._verdict import Verdict

_PROPERTY = "probe"
_BLESS = "pytest --probe-bless REASON"


def pytest_addoption(parser: pytest.Parser) -> None:
    option = parser.getgroup("probe", "tolerances from perturbed runs (probe)").addoption
    option(
        "--probe-derive",
        action="store_true",
        help="derive baselines; one that differs from the accepted one waits for --probe-bless",
    )
    option("--probe-bless", metavar="REASON", help="accept the baselines that wait, and record why")
    option("--probe-backend", metavar="NAME", help="the backend, for tests that name none")
    option(
        "--probe-no-reference",
        action="store_true",
        help="do not run the reference to see whether a baseline is out of date",
    )


def pytest_configure(config: pytest.Config) -> None:
    reason = config.option.probe_bless
    if reason is not None and not reason.strip():
        raise pytest.UsageError("--probe-bless: say why the new numbers are right")
    if config.option.probe_no_reference and (config.option.probe_derive or reason):
        raise pytest.UsageError("--probe-derive and --probe-bless have to run the reference")


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    tests: dict[str, dict[str, None]] = {}
    for reports in terminalreporter.stats.values():
        for report in reports:
            for key, line in getattr(report, "user_properties", []):
                if key == _PROPERTY:
                    tests.setdefault(line, {})[report.nodeid] = None
    if tests:
        terminalreporter.section("probe")
    for line, own in sorted(tests.items()):
        where = min(own) if len(own) == 1 else f"{len(own)} tests"
        terminalreporter.line(f"{line} ({where})")


class Tolerance:
    """What the `tolerance` fixture gives."""

    def __init__(self, request: pytest.FixtureRequest) -> None:
        self._test, self._option = request.node, request.config.option
        self._used: set[Path] = set()

    def __call__(
        self,
        kernel: Callable[..., Any],
        inputs: Mapping[str, Any],
        *,
        name: str | None = None,
        **settings: Unpack[Settings],
    ) -> Baseline:
        """This test's baseline. The arguments are those of `probe.derive`.

        Tests of one module that give the same `name` share a baseline.
        """
        __tracebackhide__ = True
        folder = self._folder(name)
        proposal = _native.Baseline.proposal_folder(folder)
        derived = derive(kernel, inputs, **settings) if self._option.probe_derive else None
        reference = _Reference(kernel, inputs, settings)
        with _turn(folder, writes=derived is not None or bool(self._option.probe_bless)):
            if derived is not None and derived._native.propose(folder) == "written":
                self._note("written", f"commit {_shown(folder.parent)}")
            if self._option.probe_bless and proposal.exists():
                if cause := reference.outdates(load(proposal)):
                    _fail(
                        f"{_shown(proposal)} is out of date. Run pytest --probe-derive again", cause
                    )
                record = _native.Baseline.bless(folder, self._option.probe_bless)
                self._note("blessed", f"the reason is in {_shown(record)}")
            is_waiting = proposal.exists()
            if is_waiting:
                self._note(
                    "proposed", f"read {_shown(proposal / 'changes.txt')}, then run {_BLESS}"
                )
            baseline = _Kept(self, _accepted(folder, is_waiting))
        if self._option.probe_no_reference:
            self._note("note", "the reference did not run, so the baseline may be out of date")
        if cause := reference.outdates(baseline, may_run=not self._option.probe_no_reference):
            advice = _BLESS if is_waiting else f"pytest --probe-derive, and then {_BLESS}"
            _fail(f"{_shown(folder)} is out of date. If the change is meant, run {advice}", cause)
        return baseline

    def _folder(self, name: str | None) -> Path:
        own = self._test.nodeid.partition("::")[2].replace("::", ".") if name is None else name
        folder: Path = (
            self._test.path.parent / "tolerances" / self._test.path.stem / _file_name(own)
        )
        if folder in self._used:
            raise Error("this test has used that baseline already; give each call its own name=")
        self._used.add(folder)
        return folder

    def _note(self, kind: str, text: str) -> None:
        self._test.user_properties.append((_PROPERTY, f"{kind:>10}  {text}"))


@pytest.fixture
def tolerance(request: pytest.FixtureRequest) -> Tolerance:
    """Call it like `probe.derive`. It gives the baseline that is kept beside the test."""
    return Tolerance(request)


class _Kept(Baseline):
    """A baseline that tells the summary of all that a pass would hide."""

    def __init__(self, owner: Tolerance, native: _native.Baseline) -> None:
        super().__init__(native)
        self._owner = owner

    def judge(self, result: Any, **allowed: Unpack[Allowed]) -> Verdict:
        if backend := self._owner._option.probe_backend:
            allowed.setdefault("backend", backend)
        verdict = super().judge(result, **allowed)
        found, note = verdict.to_dict(), self._owner._note
        on = f" on {allowed['backend']}" if "backend" in allowed else ""
        for kind in "overridden", "waived":
            for own in found[kind]:
                note(kind, f"{own['pattern']}{on}: {own['reason']}")
        if found["factor"] > found["baseline_factor"]:
            note("factor", f"{found['factor']:g} instead of {found['baseline_factor']:g}{on}")
        for own in found["variables"]:
            if own["blind_from"] is not None:
                note("blind", f"{own['variable']} from step {own['blind_from']}")
        return verdict


class _Reference:
    """The kernel, inputs and settings as the test has them now."""

    def __init__(
        self, kernel: Callable[..., Any], inputs: Mapping[str, Any], settings: Settings
    ) -> None:
        self._kernel, self._inputs, self._settings = kernel, inputs, settings

    def outdates(self, baseline: Baseline, may_run: bool = True) -> str | None:
        """Why the baseline does not stand for this reference, if it does not.

        No digest of code or inputs decides that. It would miss what the kernel calls, and change
        with the last digit of an input that is computed on another machine.
        """
        from ._inputs import copied

        then, now = baseline._native.settings(), describe(self._settings)
        # The command line records no settings of this kind.
        if then is not None and then.startswith("{") and then != now:
            return f"It was derived with {then}, and the test now gives {now}."
        if not may_run:
            return None
        result = self._kernel(**copied(self._inputs))
        table = reduce(result, baseline._reading, baseline._layouts, self._settings.get("dims"))
        verdict = Baseline.judge(baseline, Table(table), backend="the reference as it is now")
        return None if verdict.passed and not verdict.unchecked else str(verdict)


def _accepted(folder: Path, is_waiting: bool) -> _native.Baseline:
    __tracebackhide__ = True
    try:
        return _native.Baseline.load(folder)
    except Error as error:
        problem = str(error) if folder.exists() else f"there is no baseline in {_shown(folder)}"
    advice = _BLESS if is_waiting else "pytest --probe-derive"
    return _fail(problem, f"Run {advice}, and commit the folder.")


@contextmanager
def _turn(folder: Path, writes: bool) -> Iterator[None]:
    """Keeps a worker from seeing a shared baseline while another replaces it."""
    if not writes:
        yield
        return
    # The library locks the baseline's own parent, so this takes the folder above.
    folder.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder.parent.parent, os.O_RDONLY)
    try:
        # Not every file system locks folders.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _file_name(name: str) -> str:
    """A name that had to change gets a digest, so that it stays unlike every other."""
    safe = re.sub(r"[^\w.\[\]=,+-]|^\.|\.(?=proposed$)", "_", name, flags=re.ASCII)[:120]
    return (
        name if name and safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    )


def _shown(path: Path) -> str:
    return os.path.relpath(path)


def _fail(problem: str, more: str) -> NoReturn:
    pytest.fail(f"{problem}\n{more}", pytrace=False)
