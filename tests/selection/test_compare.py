import numpy as np
import pytest
from numpy.testing import assert_allclose

import probreg as pr
from tests.examples import fit, simulated


def verdict(comparison):
    return " ".join(str(comparison).split())


def test_polynomials_on_the_spring():
    data = pr.datasets.spring()
    with pytest.warns(pr.ProbregWarning, match="exact"):
        fits = {
            k: pr.GaussianLinearModel(f"length ~ poly(weight, {k})").fit(data) for k in (1, 2, 3, 4)
        }
    assert_allclose([f.rss for f in fits.values()], [7.562817, 3.839108, 0.512298, 0], atol=1e-6)
    comparison = pr.compare(fits)
    assert (comparison.best, comparison.ties) == (1, [1])
    assert "4 is an exact fit" in verdict(comparison)
    assert pr.compare(fits, holdout=data).best != 4
    with pytest.raises(pr.FitError, match="No fit can be ranked"):
        pr.compare({"cubic": fits[3], "quartic": fits[4]})


def test_engel():
    comparison = pr.compare_variances("foodexp ~ income", pr.datasets.engel())
    assert list(comparison.table.columns) == ["loglik", "n_params", "aic", "aicc", "bic", "delta"]
    assert comparison.table["aicc"].is_monotonic_increasing
    assert comparison.ties == ["PowerOfMean", "Power(income)"]
    assert comparison.table.index[-1] == "constant"
    for phrase in (
        "best model is 'PowerOfMean'",
        "tied with 'Power(income)'",
        "The noise varies",
        "sd = 0.0179 * |mean|^1.31",
        "from 0.485 to 0.583",
    ):
        assert phrase in verdict(comparison)
    assert len(repr(comparison)) < 80


def test_of_tied_fits_the_simplest_is_best():
    data = simulated()
    residuals = fit("constant", data, "y ~ x").residuals
    useless = fit("constant", data.assign(r=residuals), "z ~ x + r").residuals
    data["u"] = useless / useless.std() + 0.25 * residuals / residuals.std()
    comparison = pr.compare(
        {"large": fit("constant", data, "y ~ x + u"), "small": fit("constant", data, "y ~ x")}
    )
    assert comparison.ties == list(comparison.table.index) == ["large", "small"]
    assert comparison.best == "small"
    assert "fewest parameters" in verdict(comparison)


def test_a_holdout_decides():
    holdout, fits = (
        simulated(500, seed=1),
        {kind: fit(kind) for kind in ("known", "constant", "power")},
    )
    comparison = pr.compare(fits, holdout=holdout)
    assert list(comparison.table.index) == ["power", "constant", "known"]
    scores = fits["constant"].score(holdout)
    assert_allclose(comparison.table.loc["constant", scores.index], scores)
    assert comparison.table["delta"]["constant"] == pytest.approx(
        fits["power"].score(holdout)["log_score"] - scores["log_score"]
    )
    assert "holdout" in verdict(comparison)
    arrays = pr.GaussianLinearModel().fit(simulated()[["x", "z"]], simulated()["y"])
    assert_allclose(
        pr.compare({"a": arrays}, holdout=(holdout, holdout["y"])).table[scores.index], [scores]
    )


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: fit("constant", simulated()[1:]), r"different rows \(60 and 59"),
        (lambda: fit("constant", simulated(seed=1)), "different rows or responses"),
        (lambda: fit("constant", formula="I(1 / y) ~ x"), "different responses"),
        (lambda: fit("constant", method="reml"), "different methods"),
        (lambda: pr.GaussianLinearModel("y ~ x"), "fits by name"),
    ],
)
def test_fits_that_cannot_be_compared(other, message):
    with pytest.raises(pr.DataError, match=message):
        pr.compare({"first": fit("constant"), "second": other()})


def test_different_dropped_rows_with_equal_responses():
    data = simulated()
    data.loc[:1, "y"], data.loc[0, "x"], data.loc[1, "z"] = 30, np.nan, np.nan
    fits = {name: pr.GaussianLinearModel(f"y ~ {name}", missing="drop").fit(data) for name in "xz"}
    with pytest.raises(pr.DataError, match="each dropped its own"):
        pr.compare(fits)


def test_which_variance_models_are_tried():
    data = simulated().assign(k=np.arange(60) % 2)
    data.loc[0, "x"] = 0
    comparison = pr.compare_variances("y ~ x + z + g + C(k)", data)
    expected = {
        "constant",
        "LogLinear(x + z + g + C(k))",
        "PowerOfMean",
        "ByGroup(g)",
        "ByGroup(k)",
        "ConstantPlusProportional(x)",
    }
    assert set(comparison.fits) == expected
    assert list(comparison.skipped) == ["Power(x)"]
    assert comparison.skipped["Power(x)"].startswith("Column 'x' has 1 zero")
    assert "Skipped 'Power(x)'" in verdict(comparison)


def test_constant_noise_is_not_rejected():
    comparison = pr.compare_variances("y ~ x", simulated().eval("y = 20 + x + z"))
    assert comparison.best == "constant"
    assert "no sign that the noise varies" in verdict(comparison)


def test_an_outlier_is_not_taken_for_varying_noise():
    data = simulated(100).eval("y = 20 + x + z")
    data.loc[(data["x"] - 8).abs().idxmin(), "y"] += 15
    comparison = pr.compare_variances("y ~ x", data)
    assert (comparison.noise, comparison.best) == ("constant", "constant")
    assert "row 83 lies" in verdict(comparison)


def test_the_verdict_on_loaded_fits_and_models_that_do_not_nest(tmp_path):
    fits = {kind: fit(kind) for kind in ("constant", "power")}
    for kind, result in fits.items():
        result.save(tmp_path / kind)
    loaded = pr.compare({kind: pr.load(tmp_path / kind) for kind in fits})
    assert loaded.table.equals(pr.compare(fits).table)
    assert (loaded.noise, loaded.best) == (None, "power")
    assert np.isnan(loaded.p_value)
    assert "could not check the mean" in verdict(loaded)
    assert "the noise varies (likelihood ratio" in verdict(loaded)
    assert pr.compare({"a": fits["constant"], "b": fit("fixed_power")}).noise == "varies"


def test_the_verdict_does_not_judge_the_noise_under_a_losing_mean():
    data = simulated().eval("y = exp(x / 2) + z")
    fits = {kind: fit(kind, data, "y ~ x") for kind in ("constant", "power")}
    comparison = pr.compare({**fits, "curve": fit("constant", data, "y ~ np.exp(x / 2)")})
    assert comparison.best == "curve"
    assert "noise varies" not in str(comparison)


def test_names_come_back_as_they_were_given():
    fits = {degree: fit("constant", formula=f"y ~ poly(x, {degree})") for degree in (1, 8)}
    for holdout in (None, simulated(seed=1)):
        assert "The best model is 1" in str(pr.compare(fits, holdout=holdout))


def test_a_mean_without_predictors_leaves_nothing_to_compare():
    assert "no predictors" in str(pr.compare_variances("y ~ 1", simulated()))


def test_candidates_share_the_means_columns_and_equal_fits_of_their_own():
    data = pr.datasets.engel()
    data.loc[3, "income"] = np.nan
    fits = pr.compare_variances("foodexp ~ income", data, missing="drop").fits
    for each in fits.values():
        assert each._rows.block.X is fits["constant"]._rows.block.X
        assert each.coef_table().equals(each.model.fit(data).coef_table())


def test_a_comparison_made_from_its_public_fields_has_the_same_verdict():
    found = pr.compare_variances("foodexp ~ income", pr.datasets.engel())
    rebuilt = pr.Comparison(found.table, found.ties, found.best, found.fits)
    assert (rebuilt.noise, rebuilt.p_value) == (found.noise, found.p_value)
    assert f"The best model is '{found.best}'" in str(rebuilt)
