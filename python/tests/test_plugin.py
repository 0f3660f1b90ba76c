"""The `tolerance` fixture, through real runs of pytest."""

import pytest

MODULE = """
import numpy as np, probe, pytest

INPUTS = {{"x": np.linspace(1, 2, 900)}}

def reference(x):
    return {{"y": x * {constant}, "z": x * x}} | {more}

def port(x):
    return {{"y": x * 3 * {ported} / 3, "z": x**2 * {bug}}}

@pytest.mark.parametrize("case", {cases})
def test_port(tolerance, case):
    tolerance(reference, INPUTS, **{settings}).assert_within(port(**INPUTS), {allowed})
"""
DEFAULTS = {
    "constant": 1.5,
    "ported": 1.5,
    "bug": 1,
    "more": {},
    "settings": {},
    "allowed": "",
    "cases": ["a"],
}


@pytest.fixture
def run(pytester, monkeypatch):
    # A module that is rewritten within a second would be taken from the cache.
    monkeypatch.setattr("sys.dont_write_bytecode", True)

    def run(*flags, passed=0, failed=0, **changes):
        pytester.makepyfile(test_model=MODULE.format(**DEFAULTS | changes))
        start = pytester.runpytest_subprocess if "-n2" in flags else pytester.runpytest
        result = start(*flags)
        result.assert_outcomes(passed=passed, failed=failed)
        return result.stdout.str()

    return run


@pytest.fixture
def folder(pytester):
    return pytester.path / "tolerances/test_model/test_port[a]"


def content(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_missing_baseline_fails_until_it_is_derived(run, folder):
    assert "pytest --probe-derive" in run(failed=1)
    assert not folder.parent.exists()
    run("--probe-derive", passed=1)
    before = content(folder)
    run(passed=1)
    assert "proposed" not in run("--probe-derive", passed=1)
    assert content(folder) == before


def test_a_failure_shows_every_field_with_its_limit(run):
    said = run("--probe-derive", failed=1, ported=1.6, bug=1.001)
    assert "2 of 2 variables beyond" in said
    assert "limit" in said


def test_a_changed_baseline_waits_for_a_blessing(run, folder):
    run("--probe-derive", passed=1)
    before, changed = content(folder), {"constant": 1.6, "ported": 1.6}
    assert "--probe-bless" in run("--probe-derive", failed=1, **changed)
    assert "proposed" in run(failed=1, **changed)
    assert content(folder) == before
    assert "derive again" in run("--probe-bless", "why", failed=1, constant=1.7, ported=1.7)
    run("--probe-bless", "A new constant", passed=1, **changed)
    assert (folder / "blessing-001.txt").read_text().startswith("A new constant")
    assert "proposed" not in run(passed=1, **changed)


@pytest.mark.parametrize(
    "change",
    [
        {"constant": 1.6},
        {"more": {"rain": 1.0}},
        {"settings": {"factor": 2}},
        {"settings": {"amplitude": 1e-15}},
    ],
)
def test_a_baseline_that_is_out_of_date_fails_a_port_that_matches_it(run, change):
    run("--probe-derive", passed=1)
    assert "out of date" in run(failed=1, **change)


def test_the_reference_need_not_run(run):
    run("--probe-derive", passed=1)
    assert "did not run" in run("--probe-no-reference", passed=1, more="1 / 0")
    run("--probe-no-reference", failed=1, ported=1.6)


def test_a_damaged_baseline_fails_and_is_replaced_only_by_a_blessing(run, folder):
    run("--probe-derive", passed=1)
    (folder / "baseline.json").write_text("{")
    assert "damaged" in run(failed=1)
    run("--probe-derive", failed=1)
    run("--probe-bless", "Lost in a merge", passed=1)


def test_flags_that_cannot_work_are_refused(pytester):
    for flags in ["--probe-bless", " "], ["--probe-derive", "--probe-no-reference"]:
        assert pytester.runpytest(*flags).ret == pytest.ExitCode.USAGE_ERROR


def test_every_test_has_its_own_folder_inside(run, folder):
    run("--probe-derive", passed=4, cases=["a/b", "a_b", "../..", "x" * 300])
    assert [(own / "baseline.json").exists() for own in folder.parent.iterdir()] == [True] * 4


def test_workers_share_a_baseline_and_the_summary_shows_overrides(run, folder):
    shared = {
        "cases": list(range(12)),
        "settings": {"name": "shared"},
        "bug": 1 + 1e-11,
        "allowed": "overrides=[probe.Override('z', 'atomics', relative=1e-9, backends=['gpu'])]",
    }
    said = run("-n2", "--probe-derive", "--probe-backend=gpu", passed=12, **shared)
    assert "overridden  z on gpu: atomics (12 tests)" in said
    assert [own.name for own in folder.parent.iterdir()] == ["shared"]
    assert "overridden  " not in run("--probe-backend=cpu", failed=12, **shared)
