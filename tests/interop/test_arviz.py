import warnings

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probreg as pr
from probreg import progress
from probreg.interop import to_arviz
from tests import oracle
from tests.examples import each_variance, fit, simulated

az = to_arviz._arviz()
LEGACY = az.__version__.startswith("0.")


def groups_of(data):
    return set(data.groups() if LEGACY else data.children)


@pytest.fixture
def _quiet_arviz():
    """ArviZ's own calls set off deprecations in the libraries beneath it."""
    with warnings.catch_warnings():
        for category in (DeprecationWarning, PendingDeprecationWarning, FutureWarning):
            warnings.simplefilter("ignore", category)
        yield
    plt.close("all")


@each_variance
def test_the_groups_agree_with_each_other(kind):
    data, result = simulated(), fit(kind)
    drawn = result.to_arviz(seed=0)
    assert groups_of(drawn) == {
        "posterior",
        "log_likelihood",
        "posterior_predictive",
        "observed_data",
    }
    assert dict(drawn.posterior["coef"].sizes) == {"chain": 4, "draw": 1000, "term": 3}
    assert list(drawn.posterior["term"].values) == list(result.coef.index)
    names = dict.fromkeys(name.partition("[")[0] for name in result.variance_params.index)
    params = np.concatenate([[], *(drawn.posterior[name].values[2, 7].ravel() for name in names)])
    expected = oracle.loglik(kind, drawn.posterior["coef"].values[2, 7], params, data)
    assert drawn.log_likelihood["y"].values[2, 7].sum() == pytest.approx(expected)
    assert_allclose(drawn.observed_data["y"], data["y"])
    table, replicates = result.predict(data), drawn.posterior_predictive["y"].values
    inside = (replicates > table["lower"].to_numpy()) & (replicates < table["upper"].to_numpy())
    assert inside.mean() == pytest.approx(0.95, abs=0.015)


@pytest.mark.usefixtures("_quiet_arviz")
def test_arviz_can_use_the_draws(tmp_path):
    """Enough rows that no one of them rules a group's noise, which leave-one-out warns of."""
    data = simulated(600).rename(columns={"y": "km/h", "z": "a/b é"})
    formula = "`km/h` ~ x + `a/b é`"
    drawn = {kind: fit(kind, data, formula).to_arviz(seed=0) for kind in ("group", "power", "~ x")}
    assert az.compare(drawn).index[-1] == "group"
    assert "sigma[a]" in az.summary(drawn["group"]).index
    assert "log_variance[x]" in az.summary(drawn["~ x"]).index
    loo = az.loo(drawn["power"])
    assert (loo.elpd_loo if LEGACY else loo.elpd) == pytest.approx(
        -fit("power", data, formula).aic / 2, abs=1.5
    )
    az.plot_forest(drawn["power"])
    az.plot_ppc(drawn["power"], num_pp_samples=5) if LEGACY else az.plot_ppc_dist(
        drawn["power"], num_samples=5
    )
    drawn["group"].to_netcdf(str(tmp_path / "draws.nc"))
    again = az.from_netcdf(str(tmp_path / "draws.nc"))
    assert again.posterior["coef"].equals(drawn["group"].posterior["coef"])
    assert groups_of(again) == groups_of(drawn["group"])


@pytest.mark.parametrize("unit", [1e-20, 1, 1e12])
def test_the_summary_is_unrounded_in_any_units(unit):
    result = fit("constant", simulated().eval(f"y = y * {unit}"))
    table = result.posterior_summary(level=0.8, seed=0)
    assert list(table.columns) == ["mean", "sd", "lower", "upper", "ess_bulk", "ess_tail", "r_hat"]
    assert list(table.index) == ["coef[Intercept]", "coef[x]", "coef[z]", "sigma"]
    exact = stats.t(57, result.coef["x"], result.se["x"])
    assert_allclose(
        table.loc["coef[x]"][:4],
        [exact.mean(), exact.std(), *exact.interval(0.8)],
        rtol=0,
        atol=0.1 * exact.std(),
    )
    assert table.equals(result.posterior_summary(level=0.8, seed=0))
    assert table["r_hat"].max() < 1.01


def test_per_row_groups_are_left_out_of_large_exports(monkeypatch):
    monkeypatch.setattr(to_arviz, "by_row", None)
    result = fit("constant", simulated(6000))
    with pytest.warns(pr.ProbregWarning, match="left out"):
        assert groups_of(result.to_arviz(seed=0)) == {"posterior", "observed_data"}
    assert len(result.posterior_summary(seed=0)) == 4


@pytest.mark.parametrize("method", ["to_arviz", "posterior_summary"])
def test_too_few_draws_warn(method):
    with pytest.warns(pr.ProbregWarning, match="r_hat"):
        getattr(fit("loglinear"), method)(draws=5, seed=0)


def test_long_sampling_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", 0)
    fit("power").posterior_summary(seed=0)
    assert "Sampling" in capsys.readouterr().err
