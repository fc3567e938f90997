"""Several maxima, boundaries, and likelihoods with no maximum at all."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.datasets import committee, cpunish

import probreg as pr
from probreg.likelihood.joint import JointLikelihood
from probreg.likelihood.profile import ProfileLikelihood
from probreg.solvers import iterative, quick_search
from tests import oracle
from tests.examples import (
    MODELS,
    PROFILED,
    every_column,
    fan,
    fit,
    groups,
    precise_few,
    simulated,
    solo,
)
from tests.outside import needs_reference, read_csv


@pytest.mark.parametrize("variance", [pr.ByGroup("g"), "~ g"])
@pytest.mark.parametrize("n", [20, 20_000])
@pytest.mark.parametrize("solver", ["newton", "gd"])
def test_the_higher_of_two_maxima(variance, n, solver):
    """Two groups share one mean. The larger pulls the usual start, but the tighter one wins."""
    rng = np.random.default_rng(0)
    data = groups(a=rng.normal(0, 1, n * 3 // 5), b=rng.normal(10, 0.01, n * 2 // 5))
    means = np.linspace(-1, 11, 24_001)
    heights = sum(
        -len(y) / 2 * (np.log(2 * np.pi * (y.var(ddof=0) + (y.mean() - means) ** 2)) + 1)
        for _, y in data.groupby("g")["y"]
    )
    result = pr.GaussianLinearModel("y ~ 1", variance).fit(data, solver=solver)
    assert result.loglik >= heights.max()
    assert result.coef["Intercept"] == pytest.approx(means[heights.argmax()], abs=1e-3)


@pytest.mark.parametrize("solver", ["newton", "gd"])
@pytest.mark.parametrize("method", ["ml", "reml"])
@pytest.mark.parametrize("variance", [pr.ByGroup("g"), "~ g", "~ C(g, levels=['b', 'a'])"])
@pytest.mark.parametrize(
    "case",
    [(100, 0, 0.5, 0.01), (1000, 2, 0.1, 1e-3), (2000, 4, 0.1, 1e-4), (20_000, 1, 0.03, 1e-3)],
)
def test_a_few_precise_rows_can_hold_the_highest_maximum(case, variance, method, solver):
    data, restricted = precise_few(*case), method == "reml"
    grid = np.linspace(-0.3, 0.3, 121), np.linspace(-10, 0, 101)
    highest = oracle.two_group_heights(data, *grid, restricted).max()
    result = pr.GaussianLinearModel("y ~ x", variance, method=method).fit(data, solver=solver)
    assert 0 <= (result.restricted_loglik if restricted else result.loglik) - highest < 0.2


@pytest.mark.parametrize("solver", ["newton", "gd"])
@pytest.mark.parametrize("method", ["ml", "reml"])
@pytest.mark.parametrize("variance", [pr.ByGroup("g"), "~ g"])
@pytest.mark.parametrize(
    ("data", "rows"), [(solo(), "row 8"), (groups(a=[1, 2, 4], c=[7, 7, 7]), "rows 3, 4, 5")]
)
def test_a_collapsing_group_is_named(data, rows, variance, method, solver):
    with pytest.raises(pr.FitError, match=f"{rows}.*[Pp]ool") as caught:
        pr.GaussianLinearModel("y ~ g", variance, method=method).fit(data, solver=solver)
    assert ("group 'c'" in str(caught.value)) == isinstance(variance, pr.ByGroup)


def test_rounding_does_not_pass_for_noise():
    x = np.tile([0.1, 0.2, 0.3, 0.7], 2)
    y = 1e9 + np.append(0.3 * x[:4], [0.5, -1, 2, 0.1])
    with pytest.raises(pr.FitError, match="group 'a'"):
        pr.GaussianLinearModel("y ~ g * x", pr.ByGroup("g")).fit(
            {"x": x, "y": y, "g": list("aaaabbbb")}
        )


def with_far_row(n, far):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 10, n)
    y = 1 + 2 * x + np.exp(0.3 * x) * rng.normal(size=n)
    x[5] = far
    return x, y


def test_a_row_so_far_that_its_variance_overflows_is_named():
    x, y = with_far_row(30_000, 3000)
    with pytest.raises(pr.FitError, match="sd of row 5 is too large"):
        pr.GaussianLinearModel("y ~ x", "~ x").fit({"x": x, "y": y})


@pytest.mark.parametrize(("n", "far"), [(200, 99), (1000, 999), (2000, 99), (30_000, 999)])
def test_one_far_row_with_a_huge_variance_is_no_collapse(n, far, tmp_path):
    x, y = with_far_row(n, far)

    def loss(p):
        log_variance = p[2] + p[3] * x
        chi2 = (y - p[0] - p[1] * x) ** 2 * np.exp(-log_variance)
        return (np.log(2 * np.pi) + log_variance + chi2).sum() / 2

    best = optimize.minimize(loss, [1, 2, 0.1, 0.5], method="Nelder-Mead", tol=1e-7)
    result = pr.GaussianLinearModel("y ~ x", "~ x").fit({"x": x, "y": y})
    assert result.loglik == pytest.approx(-best.fun, abs=1e-5)
    assert_allclose(result.variance_params, best.x[2:], atol=1e-4)
    result.save(tmp_path / "fit.json")
    assert_allclose(pr.load(tmp_path / "fit.json").variance_table(), result.variance_table())


@pytest.fixture
def evaluations(monkeypatch):
    """A list that gains an item whenever a likelihood is evaluated."""
    made = []
    for kind in (JointLikelihood, ProfileLikelihood):
        monkeypatch.setattr(kind, "at", lambda *a, at=kind.at: made.append(1) or at(*a))
    return made


@needs_reference
@pytest.mark.parametrize(
    "model",
    [
        pr.GaussianLinearModel("taxs ~ cpi + avgprs + tax + state", "~ cpi + avgprs + tax + state"),
        pr.StudentLinearModel("taxs ~ cpi * avgprs + tax + state", pr.ByGroup("state")),
    ],
)
def test_a_large_search_gives_up_where_every_start_collapses(model, evaluations):
    """In some states `taxs` is `tax` exactly. All the starts would take thousands of steps."""
    with pytest.raises(pr.FitError, match="collapses"):
        model.fit(read_csv("data/cigarette.csv"))
    assert len(evaluations) < 600


@pytest.mark.filterwarnings("ignore:.*several peaks")
def test_a_power_of_equal_means_is_not_pursued_for_ever(evaluations):
    """The likelihood has a curved ridge, where the means close up as the power grows."""
    for seed in range(10):
        evaluations.clear()
        data = groups(
            **dict(zip("abcd", np.random.default_rng(seed).normal(10, 1, (4, 19)), strict=True))
        )
        with suppress(pr.FitError):
            pr.GaussianLinearModel("y ~ g", pr.PowerOfMean()).fit(data)
        assert 0 < len(evaluations) < 1000


def test_identical_blanks_collapse():
    data = pr.datasets.calibration().query("concentration == 0 or concentration >= 50")
    data.loc[data["concentration"] == 0, "signal"] = 0.5
    with pytest.raises(pr.FitError, match="rows 0, 1, 2, 3 collapses"):
        pr.GaussianLinearModel(
            "signal ~ concentration", pr.ConstantPlusProportional("concentration")
        ).fit(data)


def test_where_only_ml_has_no_maximum_reml_is_suggested():
    """One row at the others' mean: ML trusts it without limit, while REML sees its leverage."""
    data = groups(a=[-1, 1, -2, 2, 0.5, -0.5], b=[0.6])
    with pytest.raises(pr.FitError, match=r"group 'b'.*method=\"reml\""):
        pr.GaussianLinearModel("y ~ 1", pr.ByGroup("g")).fit(data)
    assert pr.GaussianLinearModel("y ~ 1", pr.ByGroup("g"), method="reml").fit(data).converged


@pytest.mark.parametrize("solver", ["newton", "gd"])
@pytest.mark.parametrize("method", ["ml", "reml"])
def test_a_component_at_zero_is_an_ordinary_result(method, solver):
    data = simulated().assign(err=20.0)
    result, known = fit("scatter", data, method=method, solver=solver), fit("known", data)
    assert result.variance_params["scatter"] == 0
    assert "scatter is estimated at zero" in result.summary()
    pd.testing.assert_frame_equal(result.coef_table(), known.coef_table())
    table = result.variance_table().loc["scatter"]
    assert np.isnan(table["se"])
    assert table["lower"] == 0 < table["upper"]


def test_error_bars_give_an_exact_line_a_likelihood():
    data = fan().eval("y = 1 + 2 * x").assign(err=0.5)
    for variance in (pr.Known(sd="err"), pr.KnownPlusScatter(sd="err")):
        result = pr.GaussianLinearModel("y ~ x", variance).fit(data)
        assert result.loglik == pytest.approx(-6 * np.log(2 * np.pi * 0.25))


@pytest.mark.parametrize("sd_power", [None, 1])
def test_means_that_reach_zero(sd_power):
    with pytest.raises(pr.FitError, match="ConstantPlusProportional"):
        pr.GaussianLinearModel("y ~ x", pr.PowerOfMean(sd_power=sd_power)).fit(
            fan().eval("y = y - 12")
        )


@pytest.mark.parametrize("sd_power", [None, 1])
def test_means_are_not_forced_to_one_side_of_zero(sd_power):
    x = np.linspace(-1, 20, 200)
    y = x * np.random.default_rng(0).normal(1, 0.1, 200)
    with pytest.raises(pr.FitError, match="means reach zero"):
        pr.GaussianLinearModel("y ~ x", pr.PowerOfMean(sd_power=sd_power)).fit({"x": x, "y": y})


@pytest.mark.filterwarnings("ignore:.*several peaks")  # the smaller set has a lower one too
@pytest.mark.parametrize("solver", ["newton", "gd"])
@pytest.mark.parametrize(
    ("n", "seed", "intercept", "sigma", "power"), [(3000, 2, 0.01, 0.3, 1), (100, 3, 0.2, 1, 0.5)]
)
def test_positive_means_are_found_where_the_starts_cross_zero(
    n, seed, intercept, sigma, power, solver
):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 1.2, n)
    y = intercept + 2 * x + sigma * (intercept + 2 * x) ** power * rng.normal(size=n)

    def loss(p):
        mean = p[0] + p[1] * x
        return -stats.norm.logpdf(y, mean, p[2] * np.abs(mean) ** p[3]).sum()

    from_truth = optimize.minimize(loss, [intercept, 2, sigma, power], method="Nelder-Mead")
    result = pr.GaussianLinearModel("y ~ x", pr.PowerOfMean()).fit({"x": x, "y": y}, solver=solver)
    assert result.loglik == pytest.approx(-from_truth.fun, abs=1e-4)


@pytest.mark.parametrize("dataset", [cpunish, committee], ids=["two maxima", "a higher ridge"])
def test_a_rugged_likelihood_warns(dataset):
    """On both, random starts find a higher maximum than the search does."""
    data = dataset.load_pandas()
    formula = f"{data.endog_name} ~ {' + '.join(data.exog_name[:3])}"
    with pytest.warns(pr.ProbregWarning, match="several peaks"):
        pr.GaussianLinearModel(formula, pr.PowerOfMean()).fit(data.data)


@pytest.mark.parametrize("kind", ["loglinear", "group", "proportional", "group_by_mean", "student"])
def test_the_quick_search_and_skipping_reml_give_the_plain_answer(kind, monkeypatch):
    data = every_column(20_000)
    quick = MODELS[kind].fit(data)
    table = quick.variance_table()

    def from_every_start(found, starts, rule):
        return found.extended(starts(found.likelihood), rule)

    monkeypatch.setattr(iterative, "quick_search", from_every_start)
    monkeypatch.setattr(iterative, "_NEGLIGIBLE_CORRECTION", 0)
    plain = MODELS[kind].fit(data)
    assert quick.loglik == pytest.approx(plain.loglik, abs=1e-6)
    assert_allclose(quick.se, plain.se, rtol=5e-4)
    assert_allclose(table, plain.variance_table(), rtol=5e-4)


def test_a_larger_sample_is_tried_before_every_start_climbs_on_all_the_rows(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 0.5, 30_000)  # so that a small sample has a row with much say
    data = {"x": x, "y": x + rng.normal(size=len(x)) * np.hypot(1, x / 10)}
    model, sizes = pr.GaussianLinearModel("y ~ x", pr.ConstantPlusProportional("x")), []
    by_sample = quick_search._by_sample

    def counting(found, sample, *others):
        sizes.append(sample.problem.blocks.n)
        return by_sample(found, sample, *others)

    monkeypatch.setattr(quick_search, "_by_sample", counting)
    quick = model.fit(data)
    assert sizes[1] == pytest.approx(10 * sizes[0], rel=0.01)
    monkeypatch.setattr(quick_search, "trials_of", lambda _: [])
    assert quick.loglik == pytest.approx(model.fit(data).loglik, abs=1e-6)


def test_negative_means_mirror_positive_ones():
    model = pr.GaussianLinearModel("y ~ x", pr.PowerOfMean())
    assert_allclose(model.fit(fan().eval("y = -y")).coef, -model.fit(fan()).coef)


@pytest.mark.parametrize("kind", [*PROFILED, "power_of_mean"])
def test_repeating_the_rows_leaves_the_ml_estimates(kind):
    """This takes the path for large data: a sample first, then many blocks."""
    few, many = fit(kind), fit(kind, pd.concat([simulated()] * 700))
    assert_allclose(many.coef, few.coef, rtol=1e-7)
    assert_allclose(many.variance_params, few.variance_params, rtol=1e-6)
    assert_allclose(many.cov("observed") * 700, few.cov("observed"), rtol=1e-6)
    assert many.r_squared == pytest.approx(few.r_squared)
