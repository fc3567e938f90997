import importlib
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import probreg as pr
from probreg.sklearn import GaussianRegressor
from tests.examples import fit, simulated


@pytest.mark.filterwarnings("ignore:The fit is exact")  # some checks use noiseless data
@parametrize_with_checks([GaussianRegressor()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_it_is_the_same_fit():
    data, expected = simulated(), fit("power", method="reml")
    regressor = GaussianRegressor(pr.Power("x"), method="reml").fit(data[["x", "z"]], data["y"])
    mean, std = regressor.predict(data[["x", "z"]], return_std=True)
    table = expected.predict(data)
    assert_allclose([regressor.intercept_, *regressor.coef_], expected.coef)
    assert_allclose([mean, std], [table["mean"], np.hypot(table["mean_se"], table["noise_sd"])])
    assert regressor.fit_.loglik == pytest.approx(expected.loglik)


def test_a_search_in_a_pipeline_finds_the_noise_model():
    def log_score(pipeline, X, y):
        return pipeline[-1].fit_.score(pipeline[0].transform(X), y)["log_score"]

    data, pipeline = pr.datasets.engel(), make_pipeline(StandardScaler(), GaussianRegressor())
    grid = {"gaussianregressor__variance": [None, "~ x0"]}
    search = GridSearchCV(pipeline, grid, scoring=log_score, cv=3).fit(
        data[["income"]], data["foodexp"]
    )
    assert search.best_params_ == {"gaussianregressor__variance": "~ x0"}


def test_a_missing_extra_gives_an_install_hint(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "probreg.sklearn")
    with pytest.raises(ImportError, match=r'pip install "\.\[sklearn\]"'):
        importlib.import_module("probreg.sklearn")


def test_columns_that_already_span_a_constant():
    data = simulated()
    pipeline = make_pipeline(PolynomialFeatures(2), GaussianRegressor()).fit(data[["x"]], data["y"])
    assert_allclose(pipeline[-1].coef_, fit("constant", formula="y ~ x + I(x**2)").coef)
    assert pipeline[-1].intercept_ == 0


def test_dates_are_refused():
    X = pd.DataFrame({"t": pd.date_range("2020", periods=60)})
    for dates in (X, X.to_numpy()):
        with pytest.raises(pr.DataError, match="elapsed time"):
            GaussianRegressor().fit(dates, simulated()["y"])
