import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import probreg as pr
from tests.examples import simulated


def test_a_split_deals_every_row_once():
    data = simulated().set_axis(range(100, 160))
    parts = pr.split(data, validation=0.25, test=0.1, seed=0)
    assert [len(part) for part in parts] == [39, 15, 6]
    assert pd.concat(parts).sort_index().equals(data)
    for other in (data.to_dict("list"), pl.DataFrame(data.to_dict("list"))):
        assert_allclose(pr.split(other, validation=0.25, test=0.1, seed=0)[1]["y"], parts[1]["y"])
    assert not pr.split(data, seed=1)[0].equals(pr.split(data, seed=0)[0])


@pytest.mark.parametrize(
    "shares", [{"validation": -0.1}, {"test": 0.8}, {"test": 20}, {"test": 0.799}]
)
def test_shares_that_leave_nothing(shares):
    with pytest.raises(pr.DataError):
        pr.split(simulated(), **shares)


def test_leave_one_out_on_the_spring():
    data = pr.datasets.spring()
    by_formula = pr.cross_validate(pr.GaussianLinearModel("length ~ weight"), data, folds="loo")
    assert by_formula["rmse"] ** 2 == pytest.approx(6.746204, abs=1e-6)
    assert_allclose(
        pr.cross_validate(pr.GaussianLinearModel(), data["weight"], data["length"], folds=5),
        by_formula,
    )


def test_nothing_is_learnt_from_the_held_out_rows():
    data, model = (
        simulated(25),
        pr.GaussianLinearModel("y ~ 0 + cr(x, df=4)", "~ scale(x)", method="reml"),
    )
    by_hand = pd.DataFrame([model.fit(data.drop(i)).score(data.loc[[i]]) for i in data.index])
    expected = by_hand.mean().where(
        by_hand.columns != "rmse", np.sqrt((by_hand["rmse"] ** 2).mean())
    )
    assert_allclose(pr.cross_validate(model, data, folds="loo"), expected)


def test_a_fold_that_fails_is_named():
    data = simulated()
    data.loc[3, "g"] = "alone"
    with pytest.raises(pr.DataError, match=r"In fold 4 of 60.*'alone'"):
        pr.cross_validate(pr.GaussianLinearModel("y ~ g"), data, folds="loo")


@pytest.mark.parametrize("folds", [1, 61, "all", 2.5])
def test_unusable_folds(folds):
    with pytest.raises(pr.DataError, match="folds"):
        pr.cross_validate(pr.GaussianLinearModel("y ~ x"), simulated(), folds=folds)
