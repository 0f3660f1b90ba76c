"""Every way to hold the same numbers gives the same table, and any other numbers do not."""

import array
import ctypes
import dataclasses
import multiprocessing
import threading
import tracemalloc
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from conftest import kernel, make_inputs, wrong
from numpy.lib.stride_tricks import sliding_window_view

import probe

TYPES = ["f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1"]


def scrambled(values, random):
    """The same values with axes reordered and reversed in memory, unaligned or byte-swapped."""
    order = random.permutation(values.ndim)
    steps = random.choice([1, -1, 2, -3], values.ndim)
    dtype = values.dtype.newbyteorder(random.choice(["<", ">"]))
    record = [("pad", "u1", random.choice([0, 0, 3])), ("value", dtype)]
    stored = np.zeros([values.shape[d] * abs(steps[d]) for d in order], record)["value"]
    view = stored.transpose(np.argsort(order))[(*(slice(None, None, own) for own in steps), ...)]
    view[...] = values
    view.flags.writeable = False
    return view


@pytest.mark.parametrize("seed", range(40))
def test_any_layout_gives_the_statistics_that_numpy_finds(seed):
    random = np.random.default_rng(seed)
    shape = [(), (700,), (3, 1500), (40, 5, 37)][seed % 4]
    values = np.asarray(random.uniform(1, 100, shape)).astype(random.choice(TYPES))
    view = scrambled(values, random)
    rows = probe.stats(view).to_pandas()
    assert (rows["min"].min(), rows["max"].max()) == (values.min(), values.max())
    assert rows["mean"].mean() == pytest.approx(values.mean(dtype="f8"), rel=1e-12)
    assert rows.equals(probe.stats(values).to_pandas())
    probe.assert_identical(values, view)


def test_cells_may_overlap():
    line = np.arange(2000.0)
    for view in np.broadcast_to(line, (5, 2000)), sliding_window_view(line, 900):
        probe.assert_identical(view.copy(), view)


class OnlyDLPack:
    def __init__(self, values, device=1):
        self.values, self.device = values, device

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, *, dl_device=None, **options):
        if self.device != 1 and dl_device != (1, 0):
            raise BufferError("this memory is on a device")
        return self.values.__dlpack__(dl_device=dl_device, **options)


class OldDeviceArray(OnlyDLPack):
    def __dlpack__(self, stream=None):
        raise BufferError("this memory is on a device")

    def get(self):
        return self.values.copy()


@pytest.mark.parametrize(
    "wrap",
    [
        memoryview,
        lambda values: array.array("f", values),
        lambda values: (ctypes.c_float * len(values))(*values),
        jnp.asarray,
        OnlyDLPack,
        lambda values: OnlyDLPack(values, device=2),
        lambda values: OldDeviceArray(values, device=2),
    ],
)
def test_buffers_and_dlpack_are_read(wrap):
    values = np.linspace(1, 2, 600, dtype="f4")
    probe.assert_identical(values, wrap(values))
    assert not probe.diff(values, wrap(values[::-1].copy()))


@pytest.mark.parametrize("wrap", [np.asarray, np.transpose, memoryview, OnlyDLPack])
def test_no_copy_is_made(wrap):
    values = np.ones((500, 500))
    probe.stats(wrap(values))
    tracemalloc.start()
    probe.stats(wrap(values))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 20


@dataclasses.dataclass(frozen=True)
class State:
    T: np.ndarray
    flux: np.ndarray


class Pair(NamedTuple):
    T: np.ndarray
    flux: np.ndarray


def dataset(T, flux):
    fields = {"T": (("k", "i"), T, {"units": "K"}), "flux": (("k", "i"), flux)}
    return xr.Dataset(fields, coords={"k": np.arange(len(T)), "time": np.datetime64("2020")})


@pytest.mark.parametrize("hold", [dict, State, Pair, dataset, lambda **own: dict(dataset(**own))])
def test_containers_stand_for_each_other(baseline, good, hold):
    baseline.assert_within(hold(**good))
    assert wrong(baseline.judge(hold(T=good["T"], flux=good["flux"] * (1 + 1e-10)))) == {"flux"}


def test_plain_arrays_take_the_names_and_units_of_the_baseline(good):
    baseline = probe.derive(lambda **own: dataset(**kernel(**own)), make_inputs())
    assert wrong(baseline.judge(good | {"time": np.datetime64("2020")})) == {"k"}
    baseline.assert_within(good | {"k": np.arange(12), "time": np.datetime64("2020")})
    named = dataset(**good)
    assert wrong(baseline.judge(named.assign_coords(k=named.k + 1))) == {"k"}
    assert not baseline.judge(named.assign_coords(time=np.datetime64("2021")))
    assert wrong(baseline.judge(named.assign(T=named["T"].assign_attrs(units="C")))) == {"T"}
    assert wrong(baseline.judge(named.rename(i="cell"))) == {"T", "flux"}


def mixed(x):
    spectrum = np.fft.rfft(x)
    return {
        "nested": (x.sum() * 1e12, {"spectrum": spectrum}),
        "wet": x > 0.5,
        "count": 2**60,
        "scheme": "upwind",
        "half": x.astype("f2"),
        "negative": np.flatnonzero(x < 0),
    }


@pytest.mark.parametrize(
    ("key", "change", "name"),
    [
        ("nested", lambda own: (own[0] + 1e4, own[1]), "nested.0"),
        (
            "nested",
            lambda own: (own[0], {"spectrum": own[1]["spectrum"].conj()}),
            "nested.1.spectrum.imag",
        ),
        ("wet", lambda own: own[::-1], "wet"),
        ("count", lambda own: own + 1, "count"),
        ("scheme", str.title, "scheme"),
        ("half", lambda own: own * np.float16(1.01), "half"),
        ("negative", lambda own: np.array([7]), "negative (empty)"),
        ("wet", lambda own: None, "wet"),
    ],
)
def test_every_kind_of_value_is_judged(key, change, name):
    x = np.random.default_rng(2).random(600)
    baseline, result = probe.derive(mixed, {"x": x}), mixed(x)
    baseline.assert_within(result)
    assert wrong(baseline.judge(result | {key: change(result[key])})) == {name}


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (None, "holds no array"),
        ([], "no steps"),
        ({"x": object()}, "cannot read x, which holds object"),
        ({"a.b": 1.0, "a": {"b": 2.0}}, "two arrays are named a.b"),
        ([np.ones(3), np.ones(4)], "for fields, use a tuple"),
        ([{"x": 1.0, "y": 1.0}, {"x": 1.0}], "only one of them has y"),
    ],
)
def test_what_cannot_be_read_is_refused(result, words):
    with pytest.raises(probe.Error, match=words):
        probe.stats(result)


def test_other_threads_run_meanwhile():
    """A Python thread changes a cell while the library reads it. One table shows both values."""
    cell, stop = np.zeros(1), threading.Event()

    def count():
        while not stop.is_set():
            cell[0] += 1

    thread = threading.Thread(target=count)
    thread.start()
    try:
        tables = (probe.stats(np.broadcast_to(cell, 1 << 20)).to_polars() for _ in range(50))
        assert any(rows["min"][0] < rows["max"][0] for rows in tables)
    finally:
        stop.set()
        thread.join()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_judge(baseline, good):
    child = multiprocessing.get_context("fork").Process(target=baseline.assert_within, args=[good])
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_the_columns_of_a_frame_count_by_name(frame):
    x = np.linspace(1, 2, 20)
    baseline = probe.derive(lambda x: frame({"u": x, "v": x * x}), {"x": x})
    baseline.assert_within(frame({"v": x * x, "u": x}))
    baseline.assert_within({"u": x, "v": x * x})
    assert not baseline.judge(frame({"v": x, "u": x * x})).passed


def test_the_index_of_a_frame_is_judged():
    x = np.linspace(1, 2, 3)
    baseline = probe.derive(lambda x: {"f": pd.DataFrame({"u": x}, index=list("abc"))}, {"x": x})
    baseline.assert_within({"f": pd.DataFrame({"u": x}, index=list("abc"))})
    assert not baseline.judge({"f": pd.DataFrame({"u": x}, index=list("cba"))}).passed


def test_the_index_of_a_series_is_judged():
    x = np.linspace(1, 2, 3)
    baseline = probe.derive(lambda x: pd.Series(x, index=list("abc")), {"x": x})
    baseline.assert_within(pd.Series(x, index=list("abc")))
    assert not baseline.judge(pd.Series(x, index=list("cba"))).passed
    probe.derive(lambda x: pd.Series(x), {"x": x}).assert_within(x)
