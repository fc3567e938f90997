"""The check of dependent rows, against dense matrices, refits and well-known tables."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import probreg as pr
from probreg.checks import dependence, likeness
from probreg.checks.faults.span import Span
from tests.outside import needs_reference, read_csv


def checked(formula, data, **options):
    fit = pr.GaussianLinearModel(formula, **options).fit(data)
    arguments = fit._estimates, fit._rows.block
    return fit, arguments, dependence.find_dependence(*arguments, fit._rows.whole_table)


def series(n, phi, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": x + signal.lfilter([1], [1, -phi], rng.normal(size=n))})


def test_groups_beside_a_constant_get_the_one_way_f_test():
    rng = np.random.default_rng(0)
    codes, y = rng.integers(6, size=40), rng.normal(size=40)
    basis = Span.of_groups(codes, []).plus(np.ones((1, 40)))
    found = likeness.of_groups(y - y.mean(), basis, codes, np.ones(40))
    assert found.p_value == pytest.approx(stats.f_oneway(*(y[codes == j] for j in range(6))).pvalue)


@pytest.mark.parametrize("n_own", [0, 1, 2])
def test_the_moments_are_those_of_the_dense_quadratic_form(n_own):
    rng = np.random.default_rng(1)
    shared, own, codes = rng.normal(size=(2, 30)), rng.normal(size=(n_own, 30)), np.arange(30) % 4
    codes[0] = 4  # a group of one row, which has room for one column of its own
    X = np.vstack([shared, *(own * (codes == j) for j in range(5))])
    basis = Span.of_groups(codes, own).plus(shared)
    M, m = np.eye(30) - np.linalg.pinv(X) @ X, 30 - np.linalg.matrix_rank(X)
    e, V = M @ rng.normal(size=30), (np.eye(30, 29) + np.eye(30, 29, -1)) / 2
    eigenvalues = np.linalg.eigvalsh(M @ V @ V.T @ M)[-m:]
    excess = np.sum((e @ V) ** 2) / (e @ e) - eigenvalues.mean()
    z = excess / np.sqrt(2 * eigenvalues.var() / (m + 2))
    assert likeness.of_neighbours(e, basis).z == pytest.approx(z)


def test_the_printed_clusters_give_the_widening_and_the_test_of_a_bend():
    data = series(120, 0.7)
    fit, arguments, found = checked("y ~ x", data)
    assert (found.alarm, found.cause, found.wanders) == (True, "neighbours", False)
    cluster = eval(found.cluster_code)
    widths = [fit.coef_table(cluster=c).eval("upper - lower")["x"] for c in (cluster, None)]
    assert dependence.widening(*arguments, found) == ("x", pytest.approx(widths[0] / widths[1]))
    larger = pr.GaussianLinearModel("y ~ x + I(x**2) + I(x**3)").fit(data)
    expected = larger.test("I(x ** 2), I(x ** 3)", cluster=cluster)["p_value"]
    powers = data["x"].to_numpy() ** np.array([[2], [3]])
    assert dependence.added_p_value(*arguments, found, powers) == pytest.approx(expected)


def test_a_trend_under_a_random_walk_needs_differences():
    walks = np.random.default_rng(0).normal(size=(30, 200)).cumsum(axis=1)
    assert np.mean([checked("y ~ t", {"t": range(200), "y": y})[2].wanders for y in walks]) > 0.5


def test_a_bend_along_sorted_rows_is_no_dependence():
    data = series(200, 0).sort_values("x").eval("y = y + 3 * x**2")
    assert not checked("y ~ x", data)[2].alarm


def test_rows_sorted_by_the_response_get_a_note():
    found = checked("y ~ x", series(200, 0).sort_values("y"))[2]
    assert (found.alarm, found.cause) == (False, "sorted")


def test_a_rising_series_is_not_taken_for_sorted_rows():
    growth = np.random.default_rng(0).exponential(size=100)
    assert checked("y ~ t", {"t": np.arange(100), "y": growth.cumsum()})[2].cause == "neighbours"


def test_censored_rows_side_by_side_are_no_dependence():
    data = series(300, 0).sort_values("x").eval("y = y + 3 * x")
    data = data.assign(low=data["y"] < 0, y=data["y"].clip(lower=0))
    assert not checked("y ~ x", data, left_censored="low")[2].alarm


@pytest.mark.parametrize("n", [200, 30_000])
def test_the_label_is_found_among_columns_that_cannot_serve(n):
    rng = np.random.default_rng(0)
    codes = rng.permutation(n) % (n // 10)
    data = series(n, 0).assign(
        site=codes.astype(str), lists=[[1]] * n, other=(codes % 7).astype(str)
    )
    data["other"] = rng.permutation(data["other"])
    data["holed"] = data["site"].where(data.index > 0)
    data["y"] += rng.normal(size=n // 10)[codes]
    found = checked("y ~ x", data)[2]
    assert (found.cause, found.cluster_code) == ("label", '"site"')
    assert found.statistic == pytest.approx(0.5, abs=0.15)


def test_a_wide_factor_in_the_mean_is_allowed_for():
    data = series(12_000, 0).assign(site=(np.arange(12_000) // 100).astype(str))
    data["y"] += data["site"].astype(int) % 7
    fit, _, found = checked("y ~ x + C(site)", data)
    assert fit._rows.block.coded
    assert not found.alarm
    assert found.p_value > 0.01


@pytest.mark.parametrize(
    ("formula", "slope"),
    [
        ("y ~ x + t + (1 | g)", "t"),
        ("y ~ x + s(t) + (1 | g) + (1 | h)", "t"),
        ("y ~ x + t + (1 + x | g)", "t"),
        ("y ~ x + t + (1 + t | g)", None),
    ],
)
def test_a_fit_with_groups_is_told_of_slopes_that_vary(formula, slope):
    rng, (g, t) = np.random.default_rng(0), np.divmod(np.arange(160), 8)
    data = series(160, 0).assign(g=g, t=t, h=rng.integers(5, size=160))
    data["y"] += 3 * rng.normal(size=20)[g] + 0.5 * rng.normal(size=20)[g] * t
    found = checked(formula, data)[2]
    assert (found.cause, found.column, found.slope) == (slope and "slopes", slope and "g", slope)


def test_serial_noise_is_seen_beneath_a_smooth():
    assert checked("y ~ x + s(t)", series(200, 0.7).assign(t=range(200)))[2].cause == "neighbours"


def test_a_ridge_with_more_columns_than_rows_has_no_test():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 30))).add_prefix("x")
    assert np.isnan(checked("x0 ~ .", data, prior=pr.Ridge())[2].p_value)


@needs_reference
@pytest.mark.parametrize(
    ("name", "formula", "cause", "column", "bends"),
    [
        ("sleep", "Reaction ~ Days", "label", "Subject", False),
        ("fatalities", "rate ~ beertax", "label", "state", False),
        ("fatalities", "rate ~ beertax + state + C(year)", "neighbours", "state", False),
        ("huron", "level ~ year", "neighbours", None, False),
        ("dnase", "density ~ conc", "neighbours", None, True),
        ("gagurine", "GAG ~ Age", None, None, None),
        ("mcycle", "accel ~ times", None, None, None),
    ],
)
def test_real_tables(name, formula, cause, column, bends):
    data = read_csv(f"data/{name}.csv")
    _, arguments, found = checked(formula, data)
    assert (found.cause, found.column) == (cause, column)
    if found.alarm:
        x = data[formula.split()[2]].to_numpy(float)
        assert (dependence.curve_p_value(*arguments, found, x) < 0.05) == bends
