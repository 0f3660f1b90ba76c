"""Which candidates pass, what loosens a limit, and what a verdict shows."""

import html

import numpy as np
import pytest
from conftest import kernel, make_inputs, wrong

import probe


def with_cell(values, value):
    values = values.copy()
    values[5, 77] = value
    return values


def test_other_rounding_passes(baseline, good):
    verdict = baseline.assert_within({name: own * 3 / 3 for name, own in good.items()})
    assert verdict.to_dict()["variables"][0]["worst"]["deviation"] > 0


@pytest.mark.parametrize(
    "spoil",
    [
        lambda own: with_cell(own, own[5, 77] * (1 + 1e-9)),
        lambda own: with_cell(own, np.nan),
        lambda own: with_cell(own, np.inf),
        lambda own: with_cell(own, 1e20),
        lambda own: with_cell(np.ma.masked_array(own), np.ma.masked),
        lambda own: np.ma.masked_all(own.shape),
        lambda own: np.roll(own, 1, axis=1),
        lambda own: own.view(">f8"),
        lambda own: own.view("i8"),
        lambda own: own.astype("f4"),
        lambda own: own.astype("f4").astype("f8"),
        lambda own: own.T,
        lambda own: own[:-1],
        lambda own: own[None],
        lambda own: own[:0],
        lambda own: own.ravel(),
        lambda own: None,
    ],
)
def test_a_wrong_field_fails_by_name(baseline, good, spoil):
    bad = good | {"flux": spoil(good["flux"])}
    assert wrong(baseline.judge(bad)) == {"flux"}
    with pytest.raises(AssertionError, match="flux"):
        baseline.assert_within(bad)


def test_every_field_is_judged_and_the_worst_comes_first(baseline, good):
    verdict = baseline.judge({"T": good["T"] * (1 + 1e-10), "flux": good["flux"] * (1 + 1e-6)})
    assert [own.variable for own in verdict.failures] == ["flux", "T"]
    assert all(own.ratio == own.deviation / own.limit > 1 for own in verdict.failures)


def test_a_field_that_the_baseline_lacks_is_named(baseline, good):
    with pytest.warns(UserWarning, match="variable rain"):
        baseline.assert_within(good | {"rain": good["T"]})


@pytest.mark.parametrize("dtype", ["f8", "i4"])
def test_masked_cells_may_hold_anything_but_must_stay_masked(dtype):
    land = np.arange(700) % 5 == 0

    def ocean(T, q, hidden=np.nan, mask=land):
        depth = np.where(land, hidden, 0 * T).astype(dtype)
        return T, np.ma.masked_array(depth, np.broadcast_to(mask, T.shape))

    baseline = probe.derive(ocean, make_inputs() | {"hidden": 1})
    baseline.assert_within(ocean(**make_inputs(), hidden=-7))
    for mask in False, np.roll(land, 1):
        assert wrong(baseline.judge(ocean(**make_inputs(), hidden=0, mask=mask))) == {"1"}


def test_a_marker_gets_no_noise_and_sets_no_limit():
    x = with_cell(make_inputs()["q"], -999)
    baseline = probe.derive(lambda x: x, {"x": x}, missing=[-999])
    assert baseline.reference.to_pandas()["missing"].sum() == 1
    assert not baseline.judge(np.where(x < 0, x, x + 1e-14))


@pytest.mark.parametrize(
    "settings", [{"halo": {"i": 2, "j": (2, 2)}}, {"halo": 2, "horizontal": ("i", "j")}]
)
def test_only_the_halo_is_left_out(settings):
    x = np.random.default_rng(5).random((9, 9, 6))
    probe.derive(lambda x: x, {"x": x}, dims=("i", "j", "k"), **settings).save("kept")
    dirty = np.full_like(x, np.nan)
    dirty[2:-2, 2:-2] = x[2:-2, 2:-2]
    assert probe.check("kept", dirty)
    dirty[2, 6, 0] += 1e-9
    assert not probe.check("kept", dirty)


def test_waivers_and_the_factor(baseline, good):
    off = good | {"flux": good["flux"] * (1 + 1e-11)}
    ratio = baseline.judge(off).failures[0].ratio
    assert baseline.judge(off, factor=5.1 * ratio)
    assert not baseline.judge(off, factor=4.9 * ratio)
    assert not probe.derive(kernel, make_inputs(), factor=4.9 * ratio).judge(off)
    assert "old scheme" in str(baseline.assert_within(off, waive={"fl*": "old scheme"}))
    for waive, words in ({"flux": " "}, "needs a reason"), ({"*": "all"}, "every field is waived"):
        with pytest.raises(probe.Error, match=words):
            baseline.judge(off, waive=waive)
    with pytest.raises(TypeError, match="rtol"):
        baseline.judge(off, rtol=1)


def test_an_override_only_loosens_and_only_for_its_backend(baseline, good):
    off = good | {"flux": good["flux"] * (1 + 1e-11)}
    wider = [probe.Override("flux", "atomics", relative=1e-9, backends=["gpu"])]
    assert "atomics" in str(baseline.assert_within(off, overrides=wider, backend="gpu"))
    assert not baseline.judge(off, overrides=wider, backend="cpu")
    assert not baseline.judge(off, overrides=wider)
    rounded = {name: own * 3 / 3 for name, own in good.items()}
    baseline.assert_within(rounded, overrides=[probe.Override("*", "try", factor=1e-9)])
    with pytest.raises(probe.Error, match="loosens nothing"):
        baseline.judge(good, overrides=[probe.Override("T", "why", backends=["gpu"])])


def test_bit_identity(baseline, good):
    baseline.assert_identical(good)
    near = good | {"T": with_cell(good["T"], np.nextafter(good["T"][5, 77], 0))}
    for other in near, good | {"rain": 1.0}, {"T": good["T"]}:
        with pytest.raises(AssertionError):
            baseline.assert_identical(other)
        with pytest.raises(AssertionError):
            probe.assert_identical(good, other)
        assert not probe.diff([good, good], [other, other])
    assert probe.diff(good, near).to_dict()["variables"][0]["first"]["index"] == [5, 77]
    assert probe.diff(good, near, ulps=1)
    assert probe.diff(good, near, rtol=1e-15)
    assert not probe.diff(good, near, atol=1e-15)
    assert not probe.diff(np.zeros(3), -np.zeros(3))


def test_a_notebook_shows_the_plots_and_keeps_text_as_text(baseline, good):
    verdict = baseline.judge(good | {"T": good["T"] + 1}, backend='"><b>')
    frame = verdict._repr_html_()
    assert frame.count("<") == 2
    page = html.unescape(frame.split('"')[1])
    assert "<svg" in page
    assert '"><b>' not in page
