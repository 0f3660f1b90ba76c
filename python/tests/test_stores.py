"""Serialbox savepoints as the inputs of tests, and perturbed copies in their own libraries."""

import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
import zarr
from conftest import command

import probe

ROOT = Path(__file__).parents[2]
# What tests/array_files/make.py gave the libraries.
T = np.arange(1.0, 211.0).reshape(5, 6, 7)
KERNELS = """
import probe, pytest

REFERENCES = {{
    "Warm": lambda T, wet: {{"T": T + 0.1 * wet / T}},
    "Mix": lambda T: {{"T": (T + T[::-1]) / 3}},
}}
PORTS = {{
    "Warm": lambda T, wet: {{"T": (T * T + wet / 10) / T}},
    "Mix": lambda T: {{"T": T / 3 + T[::-1] * {third}}},
}}

"""


def unpack():
    with zipfile.ZipFile(ROOT / "tests/array_files/samples.zip") as samples:
        samples.extractall()


def test_savepoints_give_what_serialbox_was_given():
    unpack()
    found = probe.savepoints("serialbox")
    steps = [f"{name}@step={step}" for step in (1, 2) for name in ("physics", "dynamics")]
    assert [own.label for own in found] == ["start", *steps, "end"]
    assert (found[3].name, found[3].meta_info) == ("physics", {"step": 2, "time": 2 / 3})
    for at, name, dtype in (0, "wide", "f8"), (0, "n", "i4"), (4, "T", "f8"), (5, "q", "f4"):
        found[at][name][...] = 0  # the next access must not see this
        np.testing.assert_array_equal(found[at][name], T.T.astype(dtype), strict=True)
    wet = probe.savepoints("kernels/MetaData-model.json", "Warm-In")[1]["wet"]
    np.testing.assert_array_equal(wet, T.T % 3 > 0, strict=True)


@pytest.mark.parametrize(("path", "pattern"), [("kernels", "*-in"), ("mitgcm", "*"), ("no", "*")])
def test_no_savepoint_is_an_error_and_not_a_skipped_test(path, pattern):
    unpack()
    with pytest.raises(probe.Error, match="no savepoint"):
        probe.savepoints(path, pattern)


def test_the_example_in_the_docs_walks_all_savepoints(pytester, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.chdir(pytester.path)
    unpack()
    Path("kernels").rename("data")
    docs = (ROOT / "docs/python.md").read_text()
    example = re.search(r"### Savepoints.*?```python\n(.*?)```", docs, re.DOTALL)[1]
    pytester.makepyfile(test_model=KERNELS.format(third=1 / 3) + example)
    pytester.runpytest("--probe-derive").assert_outcomes(passed=4)
    pytester.makepyfile(test_model=KERNELS.format(third=0.333333333) + example)
    result = pytester.runpytest()
    result.assert_outcomes(passed=2, failed=2)
    assert "test_port[Mix-In@step=2]" in result.stdout.str()


def test_the_model_s_own_savepoint_can_be_judged():
    unpack()
    before, after = probe.savepoints("kernels", "Mix-*")[:2]
    baseline = probe.derive(lambda T: {"T": (T + T[::-1]) / 3}, before)
    assert baseline.judge(after).passed
    assert not baseline.judge(before).passed


def assert_perturbed(old, new):
    assert (new.dtype, new.shape) == (old.dtype, old.shape)
    assert 0 < np.abs(new / old - 1).max() < (1.2e-6 if old.dtype.itemsize == 4 else 1.1e-14)


@pytest.mark.parametrize("store", ["v2.zarr", "v3.zarr"])
def test_zarr_reads_a_perturbed_copy_in_every_codec(store):
    unpack()
    members = zarr.open_group(store, mode="r").members(max_depth=None)
    arrays = {name: own for name, own in members if isinstance(own, zarr.Array)}
    chosen = [name for name in arrays if name not in ("half", "z", "one")]
    assert len(chosen) >= 6
    for seed, name in enumerate(chosen):
        command("perturb", store, "-o", f"copy{seed}", "--variables", name, "--seed", seed)
        assert_perturbed(arrays[name][...], zarr.open_group(f"copy{seed}", mode="r")[name][...])


@pytest.mark.parametrize("file", ["stored.npz", "deflated.npz"])
def test_numpy_reads_a_perturbed_archive(file):
    unpack()
    command("perturb", file, "-o", "copy.npz", "--variables", "T,F", "--seed", 1)
    with np.load(file) as old, np.load("copy.npz") as new:
        assert list(new) == list(old)
        for name in old:
            check = assert_perturbed if name in ("T", "F") else np.testing.assert_array_equal
            check(old[name], new[name])
