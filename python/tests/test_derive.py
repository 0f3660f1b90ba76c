"""What a kernel is given, and which ensembles are refused."""

import dataclasses
import itertools
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from conftest import kernel, make_inputs, wrong

import probe


def calls(inputs, read, **settings):
    """The arguments of every call: the reference, two members and the twin."""
    seen = []

    def record(**arguments):
        seen.append(arguments)
        return read(**arguments)

    probe.derive(record, inputs, members=2, **settings)
    return seen


def test_the_callers_arrays_stay_as_they_are():
    given = make_inputs()
    given["T"].flags.writeable = False
    probe.derive(kernel, given, perturb=["q"])
    probe.assert_identical(make_inputs(), given)


@pytest.mark.parametrize(("dtype", "size"), [("f8", 1e-14), (">f8", 1e-14), ("f4", 1e-6)])
def test_noise_has_its_size_and_keeps_type_and_order(dtype, size):
    x = np.asfortranarray(make_inputs()["T"].astype(dtype))
    first, one, two, twin = (own["x"] for own in calls({"x": x}, lambda x: x))
    assert (first == x).all()
    assert (twin == x).all()
    assert (one != two).mean() > 0.8
    assert (one.dtype, one.flags.f_contiguous) == (x.dtype, True)
    assert np.abs(one / x.astype("f8") - 1).max() == pytest.approx(size, rel=0.1)


def test_by_default_only_the_widest_arrays_get_noise():
    given = {"x": np.ones(9), "area": np.ones(9, "f4"), "index": np.arange(9), "dt": 0.5}
    member = calls(given | {"step": np.sin, "scheme": "upwind"}, lambda x, **_: x)[1]
    assert [name for name in given if np.any(member[name] != given[name])] == ["x"]


@dataclasses.dataclass(frozen=True)
class Quantity:
    """Like the fields of stencil libraries."""

    data: np.ndarray

    def __array__(self, dtype=None, copy=None):
        return self.data


@pytest.mark.parametrize(
    "wrap",
    [
        jnp.asarray,
        xr.DataArray,
        Quantity,
        np.ma.masked_array,
        lambda x: x * (1 + 1j),
    ],
)
def test_a_member_gets_the_type_that_was_given(wrap):
    x = wrap(np.linspace(1, 2, 50, dtype="f4"))
    before = np.array(x)
    member = calls({"state": {"x": x}}, lambda state: state, perturb="state", amplitude=1e-4)[1]
    assert type(member["state"]["x"]) is type(x)
    assert 0 < np.abs(np.asarray(member["state"]["x"]) / before - 1).max() < 2e-4
    assert (np.asarray(x) == before).all()


def test_a_dataset_from_a_file_gets_noise_but_not_its_coordinates():
    xr.Dataset({"T": ("lev", np.full(50, 280.0))}, {"lev": np.arange(50.0)}).to_netcdf("in.nc")
    with xr.open_dataset("in.nc") as state:
        member = calls({"state": state}, lambda state: state)[1]["state"]
        assert (state["T"] == 280).all()
    assert (member["T"] != 280).mean() > 0.8
    assert (member.lev == np.arange(50)).all()


@pytest.mark.parametrize("number", [0.25, np.float32(0.25)])
def test_equal_numbers_get_noise_only_where_they_are_named(number):
    member = calls({"a": number, "b": number}, lambda a, b: a + b, perturb="a", amplitude=1e-4)[1]
    assert type(member["a"]) is type(number)
    assert member["a"] != member["b"] == number


def test_a_kernel_may_return_the_same_buffer_each_time():
    out = np.empty((12, 700))
    baseline = probe.derive(lambda T, q: np.multiply(T, q, out=out), make_inputs())
    T, q = make_inputs().values()
    baseline.assert_within(T * 3 * q / 3)
    assert not baseline.judge(T * q * (1 + 1e-11))


def simulate(x, bug_at=None, steps=5):
    for step in range(steps):
        x += 0.1 * (np.roll(x, 1) - x)
        yield {"x": x + (1e-9 if step == bug_at else 0)}


def test_each_step_is_judged():
    start = np.random.default_rng(3).random(900)
    baseline = probe.derive(simulate, {"x": start})
    baseline.assert_within(list(simulate(start.copy())))
    assert [own.step for own in baseline.judge(simulate(start.copy(), bug_at=2)).failures] == [2]
    assert not baseline.judge(simulate(start.copy(), steps=4))
    with pytest.warns(UserWarning, match="steps 5 to 6"):
        baseline.assert_within(simulate(start.copy(), steps=7))


def test_a_generator_may_yield_the_same_buffer():
    def doubling(x):
        for _ in range(3):
            x *= 2
            yield x

    assert list(probe.stats(doubling(np.ones(600))).to_pandas()["mean"]) == [2, 4, 8]


def test_a_float32_port_needs_a_declaration_and_coarser_noise(baseline):
    port = jax.jit(kernel_without_writes)(**make_inputs())
    assert {own.kind for own in baseline.judge(port).mismatches} == {"precision"}
    with pytest.raises(probe.Error, match="too fine"):
        baseline.judge(port, precision="single")
    coarse = probe.derive(kernel, make_inputs(), amplitude=1e-6)
    coarse.assert_within(port, precision="single")
    assert wrong(coarse.judge(port | {"T": port["T"] * 1.0001}, precision="single")) == {"T"}


def float32_inputs():
    return {name: own.astype(np.float32) for name, own in make_inputs().items()}


def in_float64(T, q, heat=2500.0):
    return np.sqrt(T.astype(np.float64) + heat * q.astype(np.float64))


def test_a_float64_kernel_gets_fine_noise_although_its_inputs_are_float32():
    inputs = float32_inputs()
    baseline = probe.derive(in_float64, inputs)
    baseline.assert_within(np.exp(np.log(in_float64(**inputs))))
    bug = in_float64(**inputs, heat=2500.001)
    assert not baseline.judge(bug).passed
    assert probe.derive(in_float64, inputs, amplitude=1e-6).judge(bug).passed


def partly_in_float32(T, q):
    return np.sqrt((T + 2500 * q).astype(np.float64))


def narrowing(T, q):
    return partly_in_float32(T.astype(np.float32), q.astype(np.float32))


def refusing(T, q):
    assert T.dtype == np.float32
    return partly_in_float32(T, q)


@pytest.mark.parametrize("single", [partly_in_float32, narrowing, refusing])
def test_a_float32_kernel_keeps_coarse_noise_although_it_returns_float64(single):
    inputs = float32_inputs()
    probe.derive(single, inputs).assert_within(in_float64(**inputs))


def kernel_without_writes(T, q):
    T = T + 2500 * q
    return {"T": T, "flux": jnp.cumsum(q * T, axis=0)}


@pytest.mark.parametrize(
    ("function", "settings", "words"),
    [
        (lambda T, q: q * 2, {"perturb": ["T"]}, "did not reach the model"),
        (kernel, {"perturb": ["t"]}, "no floating-point input t to perturb; the choices are T, q"),
        (kernel, {"perturb": []}, "no floating-point array"),
        (kernel, {"members": 0}, "at least one member"),
        (kernel, {"amplitude": 0.5}, "at most 1e-2"),
        (kernel, {"amplitude": 1e-20}, "round an amplitude"),
        (kernel, {"noise": "pink"}, "uniform"),
        (kernel, {"halo": 2}, "which dimensions have the halo"),
        (kernel, {"dims": {"t": ("k", "i")}}, "no field t"),
        (kernel, {"dims": ("cell",)}, "no field has 1 dimension"),
        (lambda T, q: None, {}, "return them"),
        (lambda T, q: T * np.nan, {}, "no field with a valid cell"),
    ],
)
def test_a_useless_ensemble_is_refused(function, settings, words):
    with pytest.raises(probe.Error, match=words):
        probe.derive(function, make_inputs(), **settings)


def test_an_input_that_cannot_be_copied_is_refused():
    with pytest.raises(probe.Error, match="partial"):
        probe.derive(lambda x, lock: x, {"x": np.ones(9), "lock": threading.Lock()})


def test_a_value_that_does_not_repeat_is_left_out_only_on_request():
    clock = itertools.count(1.0)

    def timed(**inputs):
        return kernel(**inputs) | {"elapsed": next(clock)}

    with pytest.raises(probe.Error, match="very different elapsed"):
        probe.derive(timed, make_inputs())
    baseline = probe.derive(timed, make_inputs(), ignore={"elapsed": "a timer"})
    assert "a timer" in str(baseline.assert_within(timed(**make_inputs())))


def test_a_kernel_that_rounds_anew_each_time_is_named():
    random = np.random.default_rng(4)
    with pytest.warns(UserWarning, match="not reproducible"):
        probe.derive(lambda T, q: T * (1 + 1e-15 * random.normal(size=T.shape)), make_inputs())
