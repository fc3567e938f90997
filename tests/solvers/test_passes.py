"""On Dask the passes are the whole cost, so they are counted."""

import dask
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import probreg as pr
from probreg import limits
from probreg.solvers import domain
from tests.examples import every_column
from tests.tables.counting import CountedSource

pytestmark = pytest.mark.one_python

N = 150_000


@pytest.fixture(autouse=True)
def _in_turn():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def data():
    assert N > 2 * limits.GATHERED_ROWS
    rows = every_column(N)
    return rows.assign(
        skewed=np.exp(rows["z"]), g=np.where(rows.index % 30_000 == 7, "rare", rows["g"])
    )


def gaussian(variance, formula="y ~ x + z", **options):
    return pr.GaussianLinearModel(formula, variance, **options)


@pytest.mark.parametrize(
    ("model", "most"),
    [
        (gaussian(pr.Constant()), 3),
        (gaussian(pr.Constant(), "y ~ center(x) + g"), 4),
        (gaussian(pr.Weighted("w")), 5),
        (gaussian("~ x + z"), 8),
        (gaussian("~ x + skewed"), 8),
        (gaussian("~ x + z", method="reml"), 8),
        (gaussian(pr.Power("x")), 8),
        (gaussian(pr.ConstantPlusProportional("x")), 8),
        (gaussian(pr.KnownPlusScatter("err")), 8),
        (gaussian(pr.PowerOfMean()), 10),  # REML starts afresh, once the means are held
        (gaussian(pr.Weighted("w") * pr.Power("x")), 8),
        (gaussian(pr.ByGroup("g")), 4),
        (gaussian(pr.ByGroup("g"), method="reml"), 4),
        (gaussian("~ x", "limited ~ x + z", left_censored="low"), 8),
        (pr.StudentLinearModel("heavy ~ x + z", pr.Power("x")), 8),
    ],
    ids=str,
)
def test_a_fit_takes_a_handful_of_passes_and_equals_the_one_in_memory(model, most, data):
    source = CountedSource(data, 3)
    ours, expected = model.fit(source.frame), model.fit(data)
    assert source.passes <= most
    assert np.abs((ours.coef - expected.coef) / expected.se).max() < 1e-5
    assert ours.loglik == pytest.approx(expected.loglik, abs=1e-6)
    assert_allclose(ours.se, expected.se, rtol=1e-6)
    table = expected.variance_table()
    half_widths = (table["upper"] - table["lower"]) / 2
    assert (ours.variance_table() - table).div(half_widths, axis=0).abs().max(axis=None) < 1e-4


def test_data_small_enough_to_gather_take_one_pass():
    source = CountedSource(pr.datasets.engel())
    gaussian(pr.PowerOfMean(), "foodexp ~ income").fit(source.frame)
    assert source.passes == 1


def test_a_group_with_no_maximum_is_found_in_a_few_passes(data):
    source = CountedSource(pd.concat([data, data[:1].assign(g="solo").set_axis([N])]), 3)
    with pytest.raises(pr.FitError, match=f"'solo'.*row {N}"):
        gaussian(pr.ByGroup("g"), "y ~ x + g").fit(source.frame)
    assert source.passes <= 5


def test_a_blank_outside_the_sample_is_seen(data):
    model = gaussian(pr.ConstantPlusProportional("x"))
    result = model.fit(CountedSource(data.assign(x=data["x"].mask(data.index == 1, 0)), 3).frame)
    assert result.predict({"x": 0, "z": 0})["noise_sd"].item() > 0  # and no warning of no blanks


def test_a_response_of_the_other_sign_outside_the_sample_is_seen(data, monkeypatch):
    checked = []
    monkeypatch.setattr(domain, "_check_outside", lambda *arguments: checked.append(arguments))
    model, positive = gaussian(pr.PowerOfMean()), data.assign(y=data["y"].abs())
    model.fit(CountedSource(positive, 3).frame)
    assert not checked
    positive.loc[1, "y"] = -1
    model.fit(CountedSource(positive, 3).frame)
    assert checked
