import html
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.datasets import ccard

import probreg as pr
from probreg.checks.faults.moments import l_moment_ratios
from tests.checks.data import line, run_remedies, said, with_fault
from tests.examples import MODELS, each_model, every_column

Gaussian = pr.GaussianLinearModel
HEADLINES = {
    "bend": "bend",
    "wave": "bend",
    "interaction": "bend",
    "fan": "noise_shape",
    "u": "noise_shape",
    "groups": "noise_shape",
    "skew": "skew",
    "tails": "tails",
    "outlier": "outlier",
}
ANSCOMBE_X = [10, 8, 13, 9, 11, 14, 6, 4, 12, 7, 5]


def test_a_right_model_raises_no_alarm():
    check = Gaussian("y ~ x + z + g").fit(line()).check()
    assert (check.alarms, check.bad_rows, check.mended) == ([], [], None)
    assert " ".join(check.table.index) == "bend noise_shape influence skew tails outlier dependence"
    assert list(check.table.columns) == ["statistic", "p_value", "alarm"]
    assert check.table["p_value"].between(0, 1).all()
    assert "most faults go unseen" in said(Gaussian("y ~ x").fit(line(15)).check())


@pytest.mark.parametrize("fault", HEADLINES)
def test_the_headline_names_the_fault_and_its_remedy_mends_it(fault):
    data = with_fault(fault)
    fit = Gaussian("y ~ x + g").fit(data)
    check = fit.check()
    assert check.alarms[0] == HEADLINES[fault]
    assert fit.summary().split("\n\n")[-1].startswith("Caution:")
    assert ("StudentLinearModel" in str(check)) == (fault in ("tails", "outlier"))
    assert check.bad_rows == ([7] if fault == "outlier" else [])
    first = run_remedies(check, data=data, fit=fit)[0]
    if fault != "skew":
        assert first.model == check.mended.model
        assert first.loglik == pytest.approx(check.mended.loglik)
        assert first.check().alarms == []


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ .",
        "y ~ 0 + x + g",
        "y ~ x * g",
        "y ~ C(g, contr.sum) + center(x)",
        "y ~ bs(np.log(x), df=3)",
        "y ~ x + I(x**2)",
        "np.sqrt(y) ~ np.log(x)",
        "`the y` ~ `it's x` + z",
    ],
)
def test_remedies_run_on_the_users_own_formula(formula):
    data = with_fault("bend", 60)
    data.loc[3, "y"] += 40
    if formula != "y ~ .":
        data = data.assign(**{"the y": data["y"], "it's x": data["x"]})
    data.index = pd.date_range("2020-01-01", periods=len(data))
    fit = Gaussian(formula).fit(data)
    check = fit.check()
    assert {"bend", "noise_shape", "influence", "outlier"} & set(check.alarms)
    first, *_ = run_remedies(check, data=data, fit=fit)
    assert check.bad_rows == [data.index[3]]
    assert first.loglik == pytest.approx(check.mended.loglik)
    assert first.aic <= fit.model.fit(data.drop(data.index[3])).aic


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, lambda X: X["x"].to_numpy()])
def test_remedies_run_for_fits_of_arrays(form):
    data = with_fault("bend").assign(w=np.resize([1, 1.2], 200))
    X, y, columns = form(data[["x", "z"]]), data["y"].to_numpy(), {"w": data["w"].to_numpy()}
    check = Gaussian(variance=pr.Weighted("w")).fit(X, y, columns=columns).check()
    mended = run_remedies(check, X=X, y=y, columns=columns)[0]
    assert mended.check().alarms == []


def test_a_missing_intercept_is_named():
    data = line()
    check = Gaussian("y ~ 0 + x").fit(data).check()
    assert "lacks an intercept" in said(check)
    assert list(run_remedies(check, data=data)[0].coef.index) == ["Intercept", "x"]


def test_rows_that_hide_one_another_are_found():
    data = line(60)
    data.loc[:4, "x"], data.loc[:4, "y"] = 25 + data["z"][:5] / 5, 15 + data["e"][:5]
    fit = Gaussian("y ~ x").fit(data)
    assert fit.influence()["cooks_distance"].max() < 1
    check = fit.check()
    assert check.alarms[0] == "influence"
    assert set(run_remedies(check, data=data)[0].fitted.index) == set(range(5, 60))
    assert f"to {Gaussian('y ~ x').fit(data[5:]).coef['x']:.3g} (" in said(check)


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("wild", [1e3, 1e12])
def test_a_wild_row_raises_no_alarm_about_the_others(noise, wild):
    data = line(40).eval(f"y = 10 + 2 * x + {noise} * e")
    data.loc[5, "y"] = wild
    check = Gaussian("y ~ x").fit(data).check()
    assert set(check.alarms) <= {"influence", "outlier"}
    assert "Row 5 lies" in said(check)


def test_anscombes_quartet():
    def check(y, x=ANSCOMBE_X):
        return Gaussian("y ~ x").fit({"x": x, "y": y}).check()

    assert not check([8.04, 6.95, 7.58, 8.81, 8.33, 9.96, 7.24, 4.26, 10.84, 4.82, 5.68]).alarms
    curve = check([9.14, 8.14, 8.74, 8.77, 9.26, 8.10, 6.13, 3.10, 9.13, 7.26, 4.74])
    assert curve.alarms == ["bend"]
    assert "Row 2 lies" in said(
        check([7.46, 6.77, 12.74, 7.11, 7.81, 8.84, 6.08, 5.39, 8.15, 6.42, 5.73])
    )
    y = [6.58, 5.76, 7.71, 8.84, 8.47, 7.04, 5.25, 12.5, 5.56, 7.91, 6.89]
    assert "Row 7 decides a coefficient alone" in said(check(y, [8] * 7 + [19] + [8] * 3))


def test_lack_of_fit_is_the_textbook_f():
    data = line(48).eval("x = floor(x)").eval("y = exp(x / 3) + e / 2")
    line_fit, cells = (smf.ols(f, data).fit() for f in ("y ~ x", "y ~ C(x)"))
    table = Gaussian("y ~ x").fit(data).check().table
    assert table.loc["bend", "statistic"] == pytest.approx(cells.compare_f_test(line_fit)[0])


@pytest.mark.skipif(not hasattr(stats, "lmoment"), reason="SciPy has L-moments from 1.15")
def test_l_moments():
    z = with_fault("skew")["y"].to_numpy()
    assert_allclose(l_moment_ratios(z), stats.lmoment(z, order=[3, 4]))


@each_model
def test_every_kind_of_fit_is_checked_whatever_the_order_of_its_rows(kind):
    data = every_column()
    fits = [MODELS[kind].fit(rows) for rows in (data, data.sample(frac=1, random_state=0))]
    first, second = (fit.check() for fit in fits)
    tables = (check.table.drop("dependence") for check in (first, second))
    pd.testing.assert_frame_equal(*tables, rtol=1e-3, atol=1e-5)


def test_a_student_fit_is_judged_by_its_own_distribution():
    data = with_fault("tails", 500)
    assert pr.StudentLinearModel("y ~ x").fit(data).check().alarms == []
    check = pr.StudentLinearModel("y ~ x", nu=30).fit(data).check()
    assert "tails" in check.alarms
    assert 'pr.StudentLinearModel("y ~ x").fit(data)' in str(check)


@pytest.mark.parametrize(("fault", "alarms"), [(None, []), ("bend", ["bend"])])
def test_limits_are_not_taken_for_readings(fault, alarms):
    data = with_fault(fault) if fault else line()
    data = data.assign(low=data["y"] < 19, y=data["y"].clip(lower=19))
    assert Gaussian("y ~ x").fit(data).check().alarms
    assert Gaussian("y ~ x", left_censored="low").fit(data).check().alarms[:1] == alarms


def test_a_wide_factor_gives_what_dummies_give(monkeypatch):
    data = with_fault("fan", 1500).assign(k=np.resize(np.arange(300), 1500))
    fit = Gaussian("y ~ x + C(k)").fit(data)
    by_codes = fit.check().table, fit.influence()
    monkeypatch.setattr("probreg.checks.residuals._CODED_FROM", 1000)
    pd.testing.assert_frame_equal(by_codes[1], fit.influence())
    assert by_codes[0]["alarm"].equals(fit.check().table["alarm"])
    assert by_codes[0]["alarm"]["noise_shape"]


@pytest.mark.parametrize("fault", HEADLINES)
def test_a_loaded_fit_keeps_its_check_and_no_rows_label(fault, tmp_path):
    data = with_fault(fault).rename(index="patient {}".format)
    fit = Gaussian("y ~ x + g").fit(data)
    fit.save(tmp_path / "fit")
    kept = pr.load(tmp_path / "fit").check()
    pd.testing.assert_frame_equal(kept.table, fit.check().table)
    assert kept.alarms == fit.check().alarms
    assert "patient" not in (tmp_path / "fit").read_text()
    assert (kept.mended, kept.bad_rows) == (None, [])
    assert "fit again in memory" in said(kept)


def test_a_kept_check_of_a_sample_says_so(tmp_path):
    Gaussian("y ~ x").fit(with_fault("bend", 25_000)).save(tmp_path / "fit")
    kept = pr.load(tmp_path / "fit").check()
    assert kept.alarms[0] == "bend"
    assert "kept this check of a sample of 4,0" in said(kept)


def test_fits_that_cannot_be_checked_say_why():
    with pytest.raises(pr.FitError, match=r"kept no check of them\. Fit again"):
        pr.load(Path(__file__).parents[1] / "saving/saved/version2-student.json").check()
    with pytest.warns(pr.ProbregWarning), pytest.raises(pr.FitError, match="exact"):
        Gaussian().fit([1, 2, 3, 4], [2, 4, 6, 8]).check()
    few = Gaussian("y ~ x").fit(line(4)).check()
    assert "too few rows" in said(few)
    assert few.table["p_value"].isna().all()


def test_names_stay_text_in_html():
    name = "<img src=x>"
    page = Gaussian(f"y ~ `{name}`").fit(with_fault("bend").rename(columns={"x": name})).check()
    assert name not in page._repr_html_()
    assert html.escape(name) in page._repr_html_()


def test_the_plots_label_the_bad_row_and_mark_limits():
    data = with_fault("outlier").rename(index={7: "$odd$"})
    data = data.assign(low=data["y"] < 15, y=data["y"].clip(lower=15))
    figure = Gaussian("y ~ x", left_censored="low").fit(data).plot_diagnostics()
    for ax in figure.axes:
        assert [text.get_text() for text in ax.texts] == ["$odd$"]
        assert data["low"].sum() in [len(dots.get_offsets()) for dots in ax.collections]
    plt.close(figure)


@pytest.mark.one_python
def test_right_models_seldom_alarm():
    fits = (Gaussian("y ~ x + g").fit(line(30, seed)) for seed in range(150))
    assert 0 < np.mean([bool(fit.check().alarms) for fit in fits]) <= 0.1


@pytest.mark.parametrize("fault", ["bend", "u"])
def test_remedies_run_for_columns_named_as_pythons_keywords(fault):
    data = with_fault(fault)
    renamed = data.rename(columns={"y": "yield", "x": "lambda", "g": "class"})
    ours = run_remedies(Gaussian("yield ~ lambda + class").fit(renamed).check(), data=renamed)
    plain = run_remedies(Gaussian("y ~ x + g").fit(data).check(), data=data)
    for first, second in zip(ours, plain, strict=True):
        assert_allclose(first.loglik, second.loglik)


def test_a_keyword_is_quoted_in_code_and_not_in_a_coefficients_name():
    data = line(40).rename(columns={"x": "lambda"})
    comparison = pr.compare_variances("y ~ np.sqrt(`lambda`)", data)
    assert "LogLinear(np.sqrt(`lambda`))" in comparison.fits
    assert list(comparison.fits["constant"].coef.index) == ["Intercept", "np.sqrt(lambda)"]


@pytest.mark.parametrize("as_X", [np.asarray, lambda X: X.set_axis([0], axis=1)])
def test_a_remedy_for_arrays_keeps_each_response_with_its_row(as_X):
    data = with_fault("bend").sample(frac=1, random_state=0)
    X = as_X(data[["x"]])
    y = data["y"] if isinstance(X, np.ndarray) else data["y"].to_numpy()
    mended = run_remedies(Gaussian().fit(X, y).check(), X=X, y=y)[0]
    assert_allclose(mended.loglik, Gaussian("y ~ s(x)").fit(data).loglik)


DAYS = pd.date_range("2020-01-01", periods=200)


@pytest.mark.parametrize(
    "form",
    [
        lambda data: data.set_axis(DAYS.date),
        lambda data: data.set_axis(np.arange(200) // 2),
        lambda data: data.set_axis(pd.MultiIndex.from_arrays([["a"] * 200, DAYS])),
        lambda data: data.set_axis(DAYS.to_period()),
        lambda data: data.set_axis(DAYS.tz_localize("UTC")),
        lambda data: data.to_dict("list"),
        lambda data: pytest.importorskip("polars").from_pandas(data),
    ],
)
def test_a_remedy_drops_the_right_row_of_any_table(form):
    rows = with_fault("outlier")
    rows.loc[2, "x"] = np.nan
    model, data = Gaussian("y ~ x + g", missing="drop"), form(rows)
    check = model.fit(data).check()
    expected = model.fit(rows.drop(7)).loglik
    assert_allclose([run_remedies(check, data=data)[0].loglik, check.mended.loglik], expected)


@pytest.mark.parametrize("y", [52, 10])
def test_the_fit_that_keeps_the_bad_rows_says_how_far_they_move_it(y):
    data = line(60)
    data.loc[:4, "x"], data.loc[:4, "y"] = 25 + data["z"][:5] / 5, y + data["e"][:5]
    check = Gaussian("y ~ x").fit(data).check()
    keeping = run_remedies(check, data=data)[1]
    assert keeping.n_obs == 60
    moved = (keeping.fitted[5:] - check.mended.fitted) / check.mended.noise_sd
    assert f"move by up to {moved.abs().max():.1f} sds" in said(check)


def test_a_long_right_tail_gets_logarithms_and_loses_no_row():
    data = ccard.load_pandas().data
    check = Gaussian("AVGEXP ~ AGE + INCOME + INCOMESQ + OWNRENT").fit(data).check()
    assert check.mended.model.formula.startswith("np.log(AVGEXP) ~")
    assert (check.bad_rows, check.mended.check().alarms) == ([], [])
    assert run_remedies(check, data=data)[1].model.formula.startswith("AVGEXP ~")


def test_the_summary_the_table_and_saving_start_no_search(monkeypatch, tmp_path):
    monkeypatch.setattr("probreg.report.model_check.advise", None)
    fit = Gaussian("y ~ x").fit(with_fault("bend"))
    fit.save(tmp_path / "fit")
    assert "Caution" in fit.summary()
    assert fit.check().alarms[0] == "bend"


@pytest.mark.parametrize("column", ["x", "y"])
def test_one_mistyped_value_among_many_rows_is_seen(column, tmp_path):
    data = line(60_000)[["x", "y"]]
    data.loc[31_234, column] = 99_999
    fit = Gaussian("y ~ x").fit(data)
    fit.save(tmp_path / "fit")
    on_dask = fit.model.fit(pytest.importorskip("dask.dataframe").from_pandas(data, npartitions=3))
    for each in (fit, pr.load(tmp_path / "fit"), on_dask):
        assert "Caution" in each.summary()
        assert each.check().alarms[0] in ("influence", "outlier")
    check = fit.check()
    assert check.bad_rows == [31_234]
    assert check.mended.n_obs == 59_999
    assert check.mended.coef["x"] == pytest.approx(2, abs=0.01)


def test_error_bars_in_other_units_get_no_scatter():
    t = np.arange(30.0)
    n = 1000 * np.exp(-t / 10 + np.random.default_rng(0).normal(0, 0.05, 30))
    fit = Gaussian("np.log(n) ~ t", pr.Known("sd")).fit({"t": t, "n": n, "sd": np.sqrt(n)})
    assert "error bars are far too large" in said(fit.summary())
    assert "in the response's units" in said(fit.check())
    assert fit.check().mended is None


def test_error_bars_that_are_too_small_get_a_scatter():
    data = line(30).assign(sd=0.6)
    mended = Gaussian("y ~ x", pr.Known("sd")).fit(data).check().mended
    assert mended.model.variance == pr.KnownPlusScatter("sd")


def test_a_summary_advises_nothing_that_its_errors_allow_for():
    fit = Gaussian("y ~ x").fit(with_fault("u", 400))
    assert 'use cov="robust"' in said(fit.summary())
    for options in ({"cov": "robust"}, {"cluster": np.arange(400) // 4}):
        assert 'use cov="robust"' not in said(fit.summary(**options))


def test_a_censored_fit_is_told_of_a_noise_that_its_tests_miss():
    is_told = []
    for seed in range(10):
        data = line(120, seed).eval("y = 0.3 * x + e * 3 ** (x / 9)")
        limit = data["y"].quantile(0.7)
        data = data.assign(low=data["y"] < limit, y=data["y"].clip(lower=limit) - limit)
        flat, fan = (Gaussian("y ~ x", v, left_censored="low").fit(data) for v in (None, "x"))
        if 2 * (fan.loglik - flat.loglik) > stats.chi2.isf(0.05, 1):
            is_told.append(flat.check().mended is not None)
    assert is_told
    assert all(is_told)


def grouped_line(slope_sd=0.0):
    data, rng = (
        line().assign(k=np.resize(list("abcdefghijklmnopqrst"), 200)),
        np.random.default_rng(3),
    )
    intercepts, slopes = rng.normal(size=(2, 20))[:, np.arange(200) % 20]
    return data.assign(y=data["y"] + 2 * intercepts + slope_sd * slopes * (data["x"] - 5))


def test_alike_rows_get_group_effects_with_clusters_beside():
    data = grouped_line()
    fit = Gaussian("y ~ x").fit(data)
    assert "rows of the same k are alike" in said(fit.summary())
    assert "alike" not in said(fit.summary(cluster="k"))
    mended, clustered = run_remedies(fit.check(), data=data, fit=fit)
    assert mended.model.formula == "y ~ x + (1 | k)"
    assert clustered.equals(fit.coef_table(cluster="k"))


def test_groups_whose_slopes_vary_get_a_slope():
    check = Gaussian("y ~ x + (1 | k)").fit(grouped_line(slope_sd=0.5)).check()
    assert check.mended.model.formula == "y ~ x + (1 + x | k)"


@pytest.mark.parametrize(
    "model",
    [
        Gaussian("y ~ x + z + g", prior=pr.Ridge(exclude=["g"])),
        Gaussian("y ~ x + z", prior={"z": pr.Normal(0, 0.5)}, method="ml"),
        Gaussian("y ~ s(x)"),
        Gaussian("y ~ x", method="reml", left_censored="low"),
    ],
)
def test_a_remedy_keeps_the_rest_of_the_model(model):
    data = with_fault("fan").assign(low=lambda rows: rows["y"] < 13)
    check = model.fit(data).check()
    printed = run_remedies(check, data=data)[0].model
    assert printed.variance != pr.Constant()
    assert printed == check.mended.model == replace(model, variance=printed.variance)


@pytest.mark.one_python
def test_censored_rows_bring_no_skew_of_their_own():
    x, rng, skews = np.linspace(1, 12, 24), np.random.default_rng(0), []
    for y in 1 + 2 * x + rng.normal(size=(100, 24)):
        data = {"x": x, "y": np.maximum(y, 9.6), "low": y < 9.6}
        table = Gaussian("y ~ x", left_censored="low").fit(data).check().table
        skews.append(table.loc["skew", "statistic"])
    assert stats.ttest_1samp(skews, 0).pvalue > 0.001


def test_a_noise_that_differs_among_many_levels_is_still_mended():
    rng, g = np.random.default_rng(0), np.arange(24 * 30) % 24
    data = pd.DataFrame({"g": [f"g{j}" for j in g], "y": 4.0 ** (g % 3) * rng.normal(size=len(g))})
    assert Gaussian("y ~ g").fit(data).check().mended.model.variance == pr.ByGroup("g")


@pytest.mark.parametrize("form", [pd.DataFrame, lambda data: data.to_dict("list")])
@pytest.mark.parametrize("fault", ["bend", "outlier"])
def test_a_remedy_passes_on_the_columns_that_came_apart(form, fault):
    data, columns = form(with_fault(fault, 60)), {"w": np.linspace(1, 2, 60)}
    check = pr.GaussianLinearModel("y ~ x", pr.Weighted("w")).fit(data, columns=columns).check()
    first, *_ = run_remedies(check, data=data, columns=columns)
    assert first.loglik == pytest.approx(check.mended.loglik)


def test_a_remedy_for_one_of_many_groups_asks_for_no_columns():
    data = with_fault("bend", 90)
    check = pr.GaussianLinearModel("y ~ x").fit_each(data, by="g")["a"].check()
    first, *_ = run_remedies(check, data=data[data["g"] == "a"])
    assert first.loglik == pytest.approx(check.mended.loglik)


def test_a_few_precise_rows_get_a_plain_curve_and_none_is_dropped():
    x = np.linspace(-1, 2, 14)
    data = {"x": x, "y": x - x**2 / 3 + np.random.default_rng(0).normal(0, 0.003, 14)}
    check = pr.GaussianLinearModel("y ~ x").fit(data).check()
    assert (check.mended.model.formula, check.bad_rows) == ("y ~ s(x, k=4)", [])


def test_a_mended_fit_that_dropped_rows_reads_its_other_columns():
    data = with_fault("fan", 120).assign(site=lambda d: (d.index // 10).astype(str))
    data.loc[[3, 50], "x"] = np.nan
    mended = pr.GaussianLinearModel("y ~ x", missing="drop").fit(data).check().mended
    printed = mended.model.fit(data)
    assert mended.check().table.equals(printed.check().table)
    assert mended.coef_table(cluster="site").equals(printed.coef_table(cluster="site"))
