import numpy as np
import pytest
from numpy.testing import assert_allclose

import probreg as pr
from tests import oracle
from tests.examples import CLOSED_FORM, each_variance, fan, fit, simulated

SPRING = pr.GaussianLinearModel("length ~ weight")


def test_the_textbook_loop_on_the_spring():
    solver = pr.GradientDescent(learning_rate=0.01, max_steps=500)
    with pytest.warns(pr.ProbregWarning, match="did not converge in 500 steps"):
        result = SPRING.fit(pr.datasets.spring(), solver=solver)
    assert_allclose(result.coef, [22.2273707683, 33.4907958216], atol=1e-10, rtol=0)
    assert not result.converged
    assert "NOT CONVERGED" in result.summary()
    assert len(result.trace) == 501


@pytest.mark.parametrize("kind", CLOSED_FORM)
def test_the_textbook_loop_step_for_step(kind):
    data, rate = simulated(), 1e-4
    with pytest.warns(pr.ProbregWarning):
        result = fit(kind, solver=pr.GradientDescent(learning_rate=rate, max_steps=5))
    X, y, w = oracle.columns(data), data["y"].to_numpy(), np.zeros(3)
    weights = oracle.noise_sd(kind, [1.0], data) ** -2.0
    for _, step in result.trace.iterrows():
        sigma = [np.sqrt(np.mean(weights * (y - X @ w) ** 2))][: len(result.variance_params)]
        assert_allclose(step, [oracle.loglik(kind, w, sigma, data), *w, *sigma], atol=1e-10)
        w = w - rate * 2 * X.T @ (weights * (X @ w - y))
    assert result.rss == pytest.approx((result.residuals**2).sum())


def test_a_rate_that_diverges_names_the_largest_stable_one():
    with pytest.raises(pr.FitError, match=r"0\.1088"):
        SPRING.fit(pr.datasets.spring(), solver=pr.GradientDescent(learning_rate=0.2))
    assert SPRING.fit(
        pr.datasets.spring(), solver=pr.GradientDescent(learning_rate=0.108)
    ).converged


def test_untuned_descent_does_not_mind_the_units():
    result = pr.GaussianLinearModel("y ~ x").fit(fan().eval("x = 100 * x"), solver="gd")
    assert_allclose(result.coef, [1.3954545, 0.019314685], rtol=1e-7)


@pytest.mark.parametrize("condition", [1, 1e3, 1e6])
def test_untuned_descent_does_not_mind_collinearity(condition):
    rng = np.random.default_rng(0)
    X = (
        rng.normal(size=(2000, 8))
        / np.geomspace(1, condition, 8)
        @ np.linalg.qr(rng.normal(size=(8, 8)))[0]
    )
    y = X.sum(axis=1) + rng.normal(size=2000)
    exact, result = (pr.GaussianLinearModel().fit(X, y, solver=s) for s in ("closed_form", "gd"))
    assert len(result.trace) <= 51
    assert_allclose(result.coef, exact.coef, rtol=1e-8)


def test_untuned_descent_finds_a_level_that_its_sample_misses():
    data = simulated(5000)
    data.loc[[77, 78], "g"] = "rare"
    assert_allclose(
        fit("constant", data, "y ~ x + g", solver="gd").coef,
        fit("constant", data, "y ~ x + g").coef,
    )


@each_variance
@pytest.mark.parametrize("solver", ["auto", "newton", "gd"])
def test_the_trace_climbs_to_the_fit(kind, solver):
    result = fit(kind, solver=solver)
    trace = result.trace
    assert list(trace.columns) == ["loglik", *result.coef.index, *result.variance_params.index]
    assert_allclose(
        trace.iloc[-1], [result.loglik, *result.coef, *result.variance_params], rtol=1e-12
    )
    assert trace.index[0] == 0
    assert (np.diff(trace["loglik"]) > -1e-9).all()


@pytest.mark.parametrize("method", ["ml", "reml"])
def test_out_of_steps_gives_the_last_iterate(method):
    with pytest.warns(pr.ProbregWarning, match="max_steps"):
        result = fit("loglinear", method=method, solver=pr.GradientDescent(max_steps=2))
    assert not result.converged
    assert len(result.trace) == 3


@pytest.mark.parametrize("solver", ["closed_form", pr.GradientDescent(learning_rate=0.01)])
@pytest.mark.parametrize("kind", ["power", "fixed_power_of_mean"])
def test_some_solvers_need_known_relative_variances(kind, solver):
    with pytest.raises(pr.DataError, match="known relative variances"):
        fit(kind, solver=solver)


@pytest.mark.parametrize("options", [{"learning_rate": 0}, {"max_steps": 0}, {"tol": np.nan}])
def test_unusable_options(options):
    with pytest.raises(pr.DataError, match=next(iter(options))):
        pr.GradientDescent(**options)
