"""Run each tutorial once, and hold its numbers against values that do not come from probreg."""

import contextlib
import functools
import io
import re
import runpy
import warnings
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.polynomial import Polynomial
from scipy import optimize, stats

TUTORIALS = sorted((Path(__file__).parents[1] / "tutorials").glob("[0-9]*.py"))
NUMBERS = range(1, 9)
SPRING_COEF = [121139 / 5450, 7301 / 218]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Give a tutorial's variables by its number, with what it printed as ``printed``."""

    @functools.cache
    def run(number):
        folder, printed = tmp_path_factory.mktemp("tutorial"), io.StringIO()
        with (
            pytest.MonkeyPatch.context() as patch,
            contextlib.redirect_stdout(printed),
            warnings.catch_warnings(action="error"),
        ):
            patch.setenv("PROBREG_TUTORIAL_OUTPUT", str(folder))
            try:
                variables = runpy.run_path(str(TUTORIALS[number - 1]), run_name="__main__")
            finally:
                plt.close("all")
        return SimpleNamespace(**variables, printed=printed.getvalue(), folder=folder)

    return run


def weighted(x, y, sd):
    return sm.WLS(np.asarray(y), sm.add_constant(np.asarray(x)), weights=np.asarray(sd) ** -2).fit()


def test_every_tutorial_is_run():
    assert [int(path.name[:2]) for path in TUTORIALS] == list(NUMBERS)


@pytest.mark.parametrize("number", NUMBERS)
def test_tutorial_says_where_each_file_went(run, number):
    t = run(number)
    announced = [Path(name) for name in re.findall(r"^Saved (.+)$", t.printed, re.MULTILINE)]
    assert sorted(announced) == sorted(t.folder.iterdir())
    figures = [plt.imread(path) for path in announced if path.suffix == ".png"]
    assert figures
    assert all(pixels[..., :3].std() > 0.05 for pixels in figures)  # not blank


@pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)
def test_tutorial_starts_as_a_notebook(path, tmp_path, monkeypatch):
    """Each cell compiles alone, and the first finds its folder without ``__file__``."""
    cells = re.split(r"^# %%", path.read_text(encoding="utf-8"), flags=re.MULTILINE)[1:]
    prose = [cell.splitlines()[1:] for cell in cells if cell.startswith(" [markdown]")]
    assert all(line.startswith("#") for lines in prose for line in lines if line)
    code = [compile(cell, path.name, "exec") for cell in cells if cell.startswith("\n")]
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PROBREG_TUTORIAL_OUTPUT", raising=False)
    exec(code[0], {})
    assert (tmp_path / "output").is_dir()


def test_spring(run):
    t = run(1)
    assert t.w == pytest.approx(SPRING_COEF)
    assert t.fit.coef.tolist() == pytest.approx(SPRING_COEF)
    assert t.predictions["mean"].tolist() == pytest.approx([72.4635779817, 49.02])
    assert t.predictions.loc[0, ["lower", "upper"]].tolist() == pytest.approx(
        [66.432225, 78.494931]
    )
    assert "its RSS is 7.56" in t.printed
    assert "agrees with statsmodels" in t.printed


def test_gradient_descent(run):
    t = run(2)
    assert t.path[-1] == pytest.approx([22.2273707683, 33.4907958216], abs=1e-9)
    assert t.difference < 1e-10
    assert t.limit == pytest.approx(1 / (5.19 + np.hypot(0.19, 4)))  # X'X is [[5, 4], [4, 5.38]]
    assert re.findall(r"after 100 steps, (.+)", t.printed) == ["closing in"] * 3 + ["diverging"]
    assert t.printed.count("Warning: Gradient descent did not converge") == 2
    assert "FitError: Gradient descent diverges" in t.printed
    assert t.stuck.coef["Intercept"] < 1
    assert t.untuned.coef.tolist() == pytest.approx(np.divide(SPRING_COEF, [1, 1000]))


def test_overfitting_the_spring(run):
    t = run(3)
    sums = [fit.rss for fit in t.spring_fits.values()]
    assert sums == pytest.approx([7.562817, 3.839108, 0.512298, 0], abs=1e-6)
    assert "Warning: The fit is exact" in t.printed
    assert t.spring_comparison.best == "degree 1"
    assert t.left_out[1] ** 2 == pytest.approx(6.746204)
    assert "Degree 1 predicts the missing point better" in t.printed


def test_choosing_a_degree(run):
    t = run(3)
    curves = [Polynomial.fit(t.train["x"], t.train["y"], degree) for degree in t.degrees]

    def rmse(rows):
        return [
            np.sqrt(np.mean((rows["y"] - curve(rows["x"].to_numpy())) ** 2)) for curve in curves
        ]

    assert t.errors["training"].tolist() == pytest.approx(rmse(t.train))
    assert t.errors["validation"].tolist() == pytest.approx(rmse(t.validation))
    assert t.test_rmse == pytest.approx(rmse(t.test)[np.argmin(rmse(t.validation))])
    assert t.scores[:, 0] == pytest.approx(rmse(t.fresh[: len(t.test)]))
    assert t.claimed < 0.95 * t.delivered
    assert 3 <= t.cross_validated <= 7  # the wave needs a cubic, and little more


def test_maximum_likelihood(run):
    t = run(4)
    assert [t.ours, t.theirs] == pytest.approx(
        [stats.norm(t.X @ [22, 33], 2).logpdf(t.y).sum()] * 2
    )
    assert np.array(list(t.peaks.values())) == pytest.approx(np.array([SPRING_COEF] * 3), abs=0.02)
    assert t.best_sigma == pytest.approx(np.sqrt(1.5125633028), abs=1e-3)
    assert t.heights.max() == pytest.approx(-8.1292070738)
    assert [ratio.mean() for ratio in t.ratios.values()] == pytest.approx([3 / 5, 1], abs=0.02)
    assert t.naive_coverage == pytest.approx(
        2 * stats.t(3).cdf(1.96 * np.sqrt(3 / 5)) - 1, abs=0.01
    )
    assert t.reach == pytest.approx(stats.t(3).ppf(0.975) * np.sqrt(5 / 3))
    assert t.coverage == pytest.approx(0.95, abs=0.01)


def test_engel(run):
    t = run(5)
    assert [t.constant.loglik, t.growing.loglik] == pytest.approx([-1445.675, -1352.916], abs=1e-3)
    assert [fit.coef["income"] for fit in t.fits.values()] == pytest.approx(
        [0.48518, 0.58384], abs=1e-5
    )
    assert t.slopes == pytest.approx(0.58, abs=0.01)
    ols = weighted(t.data["income"], t.data["foodexp"], np.ones(len(t.data)))
    lower, upper = ols.get_prediction().conf_int(obs=True).T
    inside = t.data["foodexp"].between(lower, upper)
    assert t.coverage.loc["richest", "constant"] == pytest.approx(
        inside[t.thirds == "richest"].mean()
    )
    quadratic = sm.OLS(t.data["foodexp"], np.vander(t.data["income"], 3)).fit()
    assert t.bent.loc["constant", "loglik"] == pytest.approx(quadratic.llf)
    assert "Constant variance is rejected" in t.printed
    assert (t.folder / "engel.png").exists()


def test_posterior(run):
    t = run(6)
    ols = sm.OLS(t.data["foodexp"].to_numpy(), t.X).fit()
    interval = t.summaries["constant"].loc["coef[income]", ["lower", "upper"]]
    assert interval.tolist() == pytest.approx(ols.conf_int()[1], abs=0.003)
    assert float(t.slopes["growing"].mean()) == pytest.approx(0.58384, abs=0.002)
    intercept = weighted(t.income, t.data["foodexp"], t.income**1.1868).params[0]
    assert t.middle == pytest.approx(100 * intercept * (1 / 500 - 1 / 2000), abs=0.2)
    assert re.findall(r"so it (\w+)", t.printed) == ["fails", "passes"]


def test_leave_one_out(run):
    t = run(6)
    influence = sm.OLS(t.data["foodexp"].to_numpy(), t.X).fit().get_influence()
    scale = np.sqrt(influence.sigma2_not_obsi / (1 - influence.hat_matrix_diag))
    exact = stats.t(len(t.X) - 3, scale=scale).logpdf(influence.resid_press).sum()
    assert t.refitted_elpd == pytest.approx(exact)
    assert t.elpd.loc["constant", "az.loo"] == pytest.approx(exact, abs=5)
    assert t.elpd.loc["growing", "az.loo"] == pytest.approx(-1352.916 - 4, abs=1)  # four parameters
    assert "constant: incomes with k above 0.7: [4958.0]" in t.printed
    assert "'growing' predicts better" in t.printed


def test_calibration_weights(run):
    t = run(7)
    x, y = t.standards["concentration"], t.standards["signal"]
    expected = {"1": 0, "1/x": 0.5, "1/x^2": 1}
    expected = {name: weighted(x, y, x**power).llf for name, power in expected.items()}
    assert t.weights.table["loglik"].to_dict() == pytest.approx(expected)
    assert t.ranking.best == "two-part"  # as the data were simulated
    assert "DataError: Column 'concentration' has 4 zeros" in t.printed


def test_calibration_readings(run):
    t = run(7)
    x, y = t.data["concentration"], t.data["signal"]
    knee = optimize.minimize_scalar(lambda k: -weighted(x, y, np.hypot(k, x)).llf, bounds=(0.1, 50))
    intercept, slope = weighted(x, y, np.hypot(knee.x, x)).params
    assert t.readings["estimate"].tolist() == pytest.approx(
        list((t.signals - intercept) / slope), 1e-4
    )
    truth = (t.signals - 0.5) / 2
    assert truth.between(t.readings["lower"], t.readings["upper"]).all()
    assert "outside the calibrated range" in t.printed
    assert t.change < 1e-9

    def band(at):
        return weighted(x, y, np.ones(len(x))).get_prediction([[1, at]]).conf_int(True, 0.1)[0]

    assert t.naive_limit == pytest.approx(
        optimize.brentq(lambda at: band(at)[0] - band(0)[1], 0, 50)
    )
    blank_sd, true_slope = 0.3, 2
    assert t.limit == pytest.approx(2 * 1.645 * blank_sd / true_slope, rel=0.2)


def test_error_bars(run):
    t = run(8)
    wls = weighted(t.x, t.y, t.yerr)
    assert t.w == pytest.approx(wls.params)
    assert t.known.chi2 == pytest.approx(wls.ssr)
    errors = t.slopes.loc[["known", "rescaled"], "se"].tolist()
    assert errors == pytest.approx([wls.bse[1] / np.sqrt(wls.scale), wls.bse[1]])
    assert "stray further than the error bars allow" in t.printed

    def misfit(scatter):
        sd = np.hypot(t.yerr, scatter)
        return -stats.norm(scale=sd).logpdf(weighted(t.x, t.y, sd).resid).sum()

    assert t.scatter == pytest.approx(optimize.minimize_scalar(misfit, bounds=(0, 3)).x, abs=1e-4)
    assert t.comparison.best == "plus scatter"
    assert t.hits["known"] / t.repeats < 0.8
    assert t.hits["plus scatter"] / t.repeats == pytest.approx(0.95, abs=0.04)
