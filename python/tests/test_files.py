"""The package and the command give the same tables and verdicts, and share their baselines."""

import json
import subprocess
import sys
from pathlib import Path

import netCDF4
import numpy as np
import polars
import pyarrow
import pytest
import xarray as xr
from conftest import command, kernel, make_inputs

import probe

DIMS = ("lev", "cell")


def write(path, result):
    xr.Dataset({name: (DIMS, own) for name, own in result.items()}).to_netcdf(path)
    return path


def test_the_command_judges_by_a_baseline_from_python(good):
    probe.derive(kernel, make_inputs(), dims=DIMS).save("kept")
    for result, status in (good, 0), (good | {"T": good["T"] + 1e-9}, 1):
        write("out.nc", result)
        words = "check --baseline kept --candidate out.nc --format json"
        theirs = json.loads(command(*words.split(), status=status))
        assert probe.check("kept", "out.nc").to_dict() == theirs
        assert probe.check("kept", result).to_dict()["variables"] == theirs["variables"]


def test_the_command_perturbs_and_derives_the_same(good):
    write("in.nc", make_inputs())
    for seed in range(1, 11):
        command("perturb", "in.nc", "-o", f"in{seed}.nc", "--variables", "T,q", "--seed", seed)
        noisy = xr.load_dataset(f"in{seed}.nc")
        write(f"out{seed}.nc", kernel(noisy["T"].values, noisy["q"].values))
    members = [f"out{seed}.nc" for seed in range(1, 11)]
    command("tolerance", "--reference", write("out.nc", good), "-o", "kept", "--members", *members)
    off = {name: own * (1 + 1e-11) for name, own in good.items()}
    theirs = probe.load("kept").judge(off).failures
    assert theirs == probe.derive(kernel, make_inputs(), dims=DIMS).judge(off).failures != []


def model_output(path, noise):
    """With a calendar, missing cells and float32, as models write it."""
    random = np.random.default_rng(6)
    with netCDF4.Dataset(path, "w") as file:
        for name, length in ("time", None), ("lev", 3), ("lat", 20), ("lon", 30):
            file.createDimension(name, length)
        time = file.createVariable("time", "f8", "time")
        time.units, time.calendar, time[:] = "hours since 2000-01-01", "standard", [6, 12]
        file.createVariable("lat", "f4", "lat")[:] = np.linspace(-80, 80, 20)
        T = file.createVariable("T", "f8", ("time", "lev", "lat", "lon"), fill_value=-999.0)
        T.units = "K"
        T[:] = np.ma.masked_less(280 + random.random(T.shape), 280.2) * (1 + noise)
    return path


def test_python_judges_by_a_baseline_from_the_command():
    members = [model_output(f"member{n}.nc", n * 1e-15) for n in (-9, -4, 3, 8)]
    model_output("reference.nc", 0)
    command(
        "tolerance", "--reference", "reference.nc", "--halo", 1, "-o", "kept", "--members", *members
    )
    baseline = probe.load("kept")
    for noise, passes in (2e-15, True), (1e-11, False):
        path = model_output("candidate.nc", noise)
        with netCDF4.Dataset(path) as file:
            masked = {name: own[:] for name, own in file.variables.items()}
        for form in path, masked, xr.load_dataset(path), xr.load_dataset(path, decode_cf=False):
            verdict = baseline.judge(form)
            assert (verdict.passed, verdict.mismatches) == (passes, [])
    late = xr.load_dataset("reference.nc")
    assert not baseline.judge(late.assign_coords(time=late.time + np.timedelta64(1, "h")))


def test_a_folder_without_output_fails_and_a_missing_one_is_an_error(baseline):
    Path("empty").mkdir()
    assert not baseline.judge(Path("empty"))
    for call in baseline.judge, probe.load, probe.stats:
        with pytest.raises(probe.Error, match="absent"):
            call("absent")


def test_diff_on_paths_is_the_commands(good):
    off = good | {"T": good["T"] + 1e-9}
    theirs = command("diff", write("a.nc", good), write("b.nc", off), "--format", "json", status=1)
    assert probe.diff("a.nc", Path("b.nc")).to_dict() == json.loads(theirs)
    assert probe.diff("a.nc", "b.nc", atol=2e-9)
    for a, b in ("a.nc", good), (good, "a.nc"), (probe.stats("a.nc"), good), ([good], "a.nc"):
        probe.assert_identical(a, b)
    assert not probe.diff("a.nc", off)
    assert not probe.diff(off, "a.nc")


def test_tables_reach_pandas_and_polars(good):
    table = probe.stats(write("out.nc", good), include=["T"])
    command("stats", "out.nc", "--include", "T", "-o", "table.parquet")
    assert table.to_polars().equals(polars.read_parquet("table.parquet"))
    assert polars.DataFrame(table).equals(table.to_polars())
    assert pyarrow.table(table).num_rows == 12
    assert list(table.to_pandas()["max"]) == list(good["T"].max(axis=1))


def test_the_import_is_light_and_paths_need_no_numpy(good):
    script = "import probe, sys; probe.stats('out.nc'); print(*sys.modules)"
    write("out.nc", good)
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "pytest", "dataclasses"} & set(loaded)


def test_the_example_of_the_docs_passes_the_port_and_catches_the_bug():
    example = Path(__file__).parents[2] / "examples/jax_port.py"
    said = subprocess.check_output([sys.executable, example], text=True)
    assert [line[:4] for line in said.splitlines() if line[:4] in ("PASS", "FAIL")] == [
        "PASS",
        "FAIL",
    ]
