"""What the verdict must say of data with well-known faults, and of simulated ones."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.datasets import spector

import probreg as pr
from probreg.checks.diagnosis import Diagnosis
from probreg.checks.faults import bad_rows
from tests.checks.data import line, run_remedies, said, with_fault
from tests.examples import MODELS, every_column
from tests.outside import needs_reference, read_csv

Gaussian = pr.GaussianLinearModel


def real(name):
    return read_csv(f"data/{name}.csv")


def words(comparison):
    """The verdict, between its title and its table."""
    return said(str(comparison).split("\n\n", 1)[1].split("\nModel  ")[0])


@needs_reference
@pytest.mark.parametrize(
    ("name", "formula", "fault"),
    [
        ("dnase", "density ~ conc", "the mean bends along conc (lack of fit F(6, 168) = 616.56"),
        ("gagurine", "GAG ~ Age", "the mean bends along Age"),
        ("hills", "time ~ dist + climb", "row 17 lies"),
        ("davis", "weight ~ height", "row 11 lies"),
        ("phones", "calls ~ year", "rows 13, 14, 15, 16, 17, 18, 19"),
        ("formaldehyde", "optden ~ carb", "row 5 lies"),
    ],
)
def test_a_fault_comes_first_and_no_fit_is_recommended(name, formula, fault):
    data = real(name)
    comparison = pr.compare_variances(formula, data)
    assert words(comparison).startswith(f"The model does not hold: {fault}")
    assert "best model is '" not in words(comparison)
    mended = comparison.fits["constant"].check().mended
    assert run_remedies(comparison, data=data)[0].model == mended.model


@needs_reference
@pytest.mark.one_python
def test_a_bend_leads_in_a_sample_of_many_rows():
    comparison = pr.compare_variances("price ~ carat", real("diamonds"))
    assert words(comparison).startswith("The model does not hold: the mean bends along carat")


@needs_reference
@pytest.mark.parametrize(
    ("name", "formula", "variance", "rows"),
    [
        ("phones", "calls ~ year", pr.PowerOfMean(), "14, 15, 16, 17, 18"),
        ("davis", "weight ~ height", "height", "Row 11 lies"),
    ],
)
@pytest.mark.filterwarnings("ignore::probreg.ProbregWarning")
def test_a_variance_model_does_not_hide_bad_rows(name, formula, variance, rows):
    assert rows in said(Gaussian(formula, variance).fit(real(name)).check())


@needs_reference
@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("cadmium", "absorption ~ concentration"),
        ("toluene", "peak_area ~ amount"),
        ("insectsprays", "count ~ spray"),
        ("warpbreaks", "breaks ~ wool * tension"),
    ],
)
def test_varying_noise_raises_no_alarm_about_the_mean_or_the_rows(name, formula):
    comparison = pr.compare_variances(formula, real(name))
    assert words(comparison).startswith("The noise varies")
    assert comparison.noise == "varies"
    assert comparison.best != "constant"
    assert comparison.fits["constant"].check().alarms[0] == "noise_shape"
    for fit in (comparison.fits["constant"], comparison.fits[comparison.best]):
        assert not {"bend", "influence", "outlier"} & set(fit.check().alarms)


@needs_reference
def test_the_spread_may_not_steer_the_mean():
    data = real("genotype")
    comparison = pr.compare_variances("Wt ~ Litter * Mother", data)
    cells = data.groupby(["Litter", "Mother"])["Wt"].transform("mean")
    assert_allclose(comparison.fits[comparison.best].fitted, cells)
    assert comparison.table.index[0] == "PowerOfMean"
    assert "'PowerOfMean' is passed over" in words(comparison)


@needs_reference
def test_error_bars_that_fail_their_test_are_not_recommended():
    variances = {"known": pr.Known("se"), "scatter": pr.KnownPlusScatter("se")}
    fits = {k: Gaussian("log_rr ~ ablat", v).fit(real("bcg")) for k, v in variances.items()}
    comparison = pr.compare(fits)
    assert comparison.best == "known"
    assert words(comparison).startswith("The error bars fail their chi-square test (30.7 on 11")
    assert "Use 'scatter'" in words(comparison)


@pytest.mark.parametrize(
    ("fault", "found"), [("bend", "the mean bends"), ("outlier", "1 row lies")]
)
def test_fits_without_rows_still_put_a_fault_first(fault, found, tmp_path):
    for name, variance in {"flat": pr.Constant(), "power": pr.Power("x")}.items():
        Gaussian("y ~ x", variance).fit(with_fault(fault)).save(tmp_path / name)
    text = words(pr.compare({name: pr.load(tmp_path / name) for name in ("flat", "power")}))
    assert text.startswith(f"The model does not hold: {found}")
    assert "could not check" in text
    assert "best model" not in text


def test_the_order_of_the_rows_changes_nothing():
    data = line(40).round({"x": 0, "y": 0})
    first, second = (
        pr.compare_variances("y ~ x + g", rows)
        for rows in (data, data.sample(frac=1, random_state=0))
    )
    assert (first.p_value, first.best, words(first)) == (second.p_value, second.best, words(second))
    mixed = pr.compare({**first.fits, "constant": second.fits["constant"]})
    assert mixed.p_value == first.p_value


def test_equal_models_are_merged_only_in_print():
    data = (
        with_fault("groups").assign(b=lambda rows: (rows["g"] == "b") * 1.0).eval("y = y - 2 * x")
    )
    comparison = pr.compare_variances("y ~ b", data)
    assert comparison.best == "ByGroup(b)"
    assert "LogLinear(b)" in comparison.table.index
    assert "LogLinear(b)" not in str(comparison)


def test_spline_coefficients_are_not_narrated():
    text = words(pr.compare_variances("y ~ bs(x, df=4)", with_fault("fan")))
    assert "The noise varies" in text
    assert "df=4)[" not in text


def test_a_shape_that_no_candidate_has_is_not_called_constant():
    data = with_fault("u")
    comparison = pr.compare_variances("y ~ x", data)
    assert comparison.noise == "varies"
    (check,) = run_remedies(comparison, comparison=comparison)
    assert check.mended.aic < comparison.table["aic"].min() - 50


@pytest.mark.parametrize(("fault", "noise"), [("fan", "varies"), ("tails", "constant")])
def test_many_rows_need_no_shuffles(fault, noise):
    assert pr.compare_variances("y ~ x", with_fault(fault, 3000)).noise == noise


@pytest.mark.one_python
def test_heavy_tails_are_seldom_taken_for_varying_noise():
    data, rng, p_values = line(100), np.random.default_rng(0), []
    for _ in range(150):
        data["y"] = data["x"] + rng.standard_t(3, 100)
        fits = {"flat": Gaussian("y ~ x").fit(data), "fan": Gaussian("y ~ x", "x").fit(data)}
        p_values.append(pr.compare(fits).p_value)
    assert stats.binomtest(int(np.sum(np.array(p_values) <= 0.05)), 150, 0.05).pvalue > 0.01


@pytest.mark.parametrize(
    ("name", "slope"),
    [
        ("log", lambda y: 1 / y),
        ("log10", lambda y: 1 / (y * np.log(10))),
        ("log2", lambda y: 1 / (y * np.log(2))),
        ("log1p", lambda y: 1 / (1 + y)),
        ("sqrt", lambda y: 0.5 / np.sqrt(y)),
    ],
)
def test_transforms_are_compared_on_the_columns_scale(name, slope, tmp_path):
    data, holdout = line(), line(seed=1)
    fits = {"raw": Gaussian("y ~ x").fit(data), name: Gaussian(f"np.{name}(y) ~ x").fit(data)}
    comparison = pr.compare(fits, holdout=holdout)
    row = comparison.table.loc[name]
    assert row["loglik"] == pytest.approx(fits[name].loglik + np.log(slope(data["y"])).sum())
    assert row["aic"] == pytest.approx(6 - 2 * row["loglik"])
    own = fits[name].score(holdout)["log_score"]
    assert row["log_score"] == pytest.approx(own + np.log(slope(holdout["y"])).mean())
    assert "on its own scale" in said(comparison)
    fits[name].save(tmp_path / "fit")
    loaded = pr.compare({**fits, name: pr.load(tmp_path / "fit")})
    assert loaded.table.loc[name, "aicc"] == pytest.approx(row["aicc"])
    assert pr.compare({name: fits[name]}).table.loc[name, "aic"] == fits[name].aic
    with pytest.raises(pr.DataError, match="values of 'y' differ"):
        pr.compare({**fits, "raw": Gaussian("y ~ x").fit(holdout)})


@needs_reference
def test_logs_against_raw_values():
    fits = {f: Gaussian(f"{f} ~ Age").fit(real("gagurine")) for f in ("GAG", "np.log(GAG)")}
    assert pr.compare(fits).table["aic"].round(3).tolist() == [1726.029, 2059.451]


def test_a_square_root_of_zero_has_no_jacobian():
    data = line().eval("y = y * (x > 2)")
    with pytest.raises(pr.DataError, match="infinite at zero"):
        pr.compare({f: Gaussian(f"{f} ~ x").fit(data) for f in ("y", "np.sqrt(y)")})


def test_censored_rows_take_no_jacobian_and_must_be_the_same():
    data = every_column()
    raw = MODELS["censored"].fit(data)
    logged = Gaussian("np.log(limited) ~ x + z", left_censored="low").fit(data)
    loglik = pr.compare({"raw": raw, "log": logged}).table["loglik"]["log"]
    assert loglik == pytest.approx(logged.loglik - np.log(data["limited"][~data["low"]]).sum())
    for options in ({}, {"right_censored": "low"}):
        with pytest.raises(pr.DataError, match="different censoring"):
            pr.compare({"a": raw, "b": Gaussian("limited ~ x + z", **options).fit(data)})


def test_a_student_fit_beside_a_gaussian_one():
    data = with_fault("tails")
    fits = {"normal": Gaussian("y ~ x").fit(data), "t": pr.StudentLinearModel("y ~ x").fit(data)}
    comparison = pr.compare(fits)
    assert (comparison.best, comparison.noise) == ("t", None)
    assert words(comparison).startswith("The best model is 't'")


def test_every_fits_coefficients_in_one_table():
    fits = {1: Gaussian("y ~ x").fit(line()), 2: Gaussian("y ~ x + z").fit(line())}
    table = pr.compare(fits).coef_table(level=0.9)
    assert table.index.names == ["model", "coefficient"]
    expected = fits[2].coef_table(level=0.9)
    pd.testing.assert_frame_equal(table.loc[2], expected, check_names=False)


def test_other_tails_are_not_taken_for_noise_that_varies():
    data, formula = line(40), "y ~ x + z + g"
    heavy = pr.StudentLinearModel(formula, nu=2).fit(data)
    light = pr.StudentLinearModel(formula, "~ x", nu=50).fit(data)
    assert pr.compare({"heavy": heavy, "light": light}).noise == "constant"


@needs_reference
def test_the_check_and_the_comparison_give_one_answer_about_the_noise():
    comparison = pr.compare_variances("time ~ products + distance", real("delivery"))
    check = comparison.fits["constant"].check()
    assert (comparison.noise, check.alarms) == ("unclear", [])
    assert check.mended.model.formula.startswith("np.log(time)")


@pytest.mark.one_python
def test_an_alarm_about_the_noise_is_never_denied_by_the_comparison():
    """Skew in small cells trips the F test alone about one time in five."""
    data, rng = pd.DataFrame({"g": np.resize(list("abcdefghi"), 45)}), np.random.default_rng(0)
    answers = []
    for sd in (np.ones(45), np.where(data["g"] == "a", 5, 1)) * 15:
        comparison = pr.compare_variances("y ~ g", data.assign(y=sd * rng.gamma(2, size=45)))
        answers.append(
            (comparison.fits["constant"].check().table["alarm"]["noise_shape"], comparison.noise)
        )
    assert {noise for alarm, noise in answers if alarm} == {"varies"}


@needs_reference
@pytest.mark.filterwarnings("ignore:.*several peaks")  # rounding decides if a far lower one is met
def test_a_collapsed_noise_is_never_best():
    formula = "expenditure ~ age + owner + income + I(income**2)"
    comparison = pr.compare_variances(formula, real("cards"))
    leader = comparison.fits[comparison.table.index[0]]
    assert leader.noise_sd.min() < 1 < 10 < comparison.fits[comparison.best].noise_sd.min()
    assert "the noise has collapsed onto 2 rows" in said(leader.summary())
    assert pr.compare({"a": leader, "b": comparison.fits["constant"]}).best == "b"


@needs_reference
def test_a_mean_of_factors_keeps_its_averages():
    data = real("orchard")
    comparison = pr.compare_variances("decrease ~ treatment", data)
    averages = data.groupby("treatment")["decrease"].transform("mean")
    assert comparison.table.index[0] == "PowerOfMean"
    assert_allclose(comparison.fits[comparison.best].fitted, averages)


@pytest.mark.parametrize(
    "model",
    [
        pr.StudentLinearModel("y ~ x", pr.ByGroup("g"), nu=5),
        Gaussian("y ~ x", method="reml", missing="drop", left_censored="low"),
        Gaussian("y ~ x + z", prior=pr.Ridge()),
    ],
)
def test_a_model_keeps_all_but_its_variance(model):
    comparison = pr.compare_variances(model, with_fault("fan").assign(low=lambda d: d["y"] < 13))
    assert comparison.noise == "varies"
    for fit in comparison.fits.values():
        assert fit.model == replace(model, variance=fit.model.variance)


def test_a_mean_with_a_prior_gets_candidates_with_one():
    data = with_fault("u").eval("y = y + 3 * sin(1.5 * x)")
    comparison = pr.compare_variances("y ~ s(x) + z", data)
    assert "LogLinear(x + z, Ridge)" in comparison.fits
    assert words(comparison).startswith("The noise varies")
    assert comparison.best == "LogLinear(s(x))"


def test_a_stream_is_read_once():
    arrow = pytest.importorskip("pyarrow")
    table = arrow.Table.from_pandas(with_fault("fan"))
    comparison = pr.compare_variances("y ~ x", table.to_reader())
    assert comparison.table.equals(pr.compare_variances("y ~ x", table).table)
    scored = (pr.compare(comparison.fits, holdout=h).table for h in (table, table.to_reader()))
    assert next(scored).equals(next(scored))


def test_a_slope_that_rests_on_one_row_is_not_passed_in_silence():
    x = np.append(np.full(10, 8.0), 19)
    data = pd.DataFrame({"x": x, "y": x + np.random.default_rng(0).normal(size=11)})
    verdict = words(pr.compare_variances("y ~ x", data))
    assert "Row 10 decides a coefficient alone" in verdict
    assert "whether the noise varies is unknown" in verdict


def test_a_candidate_that_lost_is_not_the_remedy():
    data = spector.load_pandas().data
    comparison = pr.compare_variances("GRADE ~ GPA + TUCE + PSI", data)
    assert (comparison.noise, comparison.best) == ("varies", "constant")
    assert 'use cov="robust"' in words(comparison)


def diagnoses(data, formula, responses):
    fits = (Gaussian(formula).fit(data.assign(y=y)) for y in responses)
    return [Diagnosis.of(fit._estimates, fit._rows) for fit in fits]


@pytest.mark.one_python
def test_a_mean_that_only_follows_skewed_errors_does_not_explain_their_size():
    data = pd.DataFrame({"g": np.resize(list("abcdefghijkl"), 72)})
    responses = 50 + np.random.default_rng(0).gamma(2, size=(100, 72))
    alarms = sum(each.varying.p_value <= 0.05 for each in diagnoses(data, "y ~ g", responses))
    assert stats.binomtest(alarms, 100, 0.05).pvalue > 0.01


@pytest.mark.one_python
def test_outliers_in_small_blocks_are_not_taken_for_varying_noise():
    data, rng = line(60).assign(g=np.arange(60) // 4), np.random.default_rng(0)
    errors = rng.normal(size=(100, 60)) * np.where(rng.random((100, 60)) < 0.05, 8, 1)
    found = diagnoses(data, "y ~ x + C(g)", 2 * data["x"].to_numpy() + errors)
    alarms = sum(diagnosis.varying.p_value <= 0.05 for diagnosis in found)
    assert stats.binomtest(alarms, 100, 0.05).pvalue > 0.01


def test_a_slip_does_not_hide_noise_that_varies():
    x = np.linspace(1, 10, 200)
    y = np.random.default_rng(0).normal(2 * x, x)
    y[100] += 1e4
    assert pr.compare_variances("y ~ x", {"x": x, "y": y}).noise == "varies"


def test_far_rows_are_pulled_in_alike_whether_they_are_called_bad_or_not():
    """Or else those that local noise excuses, at the ends, would seem to be noise that varies."""
    y = np.random.default_rng(0).normal(size=2000)
    y[:2] = 8, -1e4
    fit = Gaussian("y ~ 1").fit({"y": y})
    regression = Diagnosis.of(fit._estimates, fit._rows).rows.regression
    clean = regression.keeping(regression.y > -100)
    pulled = bad_rows.pulled_in(clean)
    moved = pulled.y != clean.y
    assert pulled.kept.all()
    assert_allclose(np.abs(pulled.z[moved]), [bad_rows.outlier_limit(clean)] * 2, rtol=0.01)
