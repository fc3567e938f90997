from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from statsmodels.formula.api import ols

import probreg as pr
from tests.examples import VARIANCES, fit, simulated


@pytest.fixture(autouse=True)
def _never_shown(monkeypatch):
    monkeypatch.setattr(plt, "show", lambda *_, **__: pytest.fail("show was called"))
    yield
    plt.close("all")


def dots(ax):
    return ax.collections[0].get_offsets()


@pytest.mark.parametrize(
    ("kind", "formula"), [*product(VARIANCES, ["y ~ x", "y ~ x + g"]), ("power", "y ~ 1")]
)
def test_every_plot_has_labelled_axes(kind, formula):
    result, ax = fit(kind, formula=formula), Figure().add_subplot()
    first, second = Figure(), Figure()
    assert result.plot(ax) is ax
    assert result.plot_diagnostics(first) is first
    assert result.plot_trace(second) is second
    for each in (ax, *first.axes, *second.axes):
        assert each.get_xlabel()
        assert each.get_ylabel()
    assert_allclose(dots(ax)[:, 0], simulated()["x"] if formula == "y ~ x" else result.fitted)


def test_the_lines_are_the_predictions():
    result = fit("power", formula="y ~ np.log(x)")
    lines = result.plot().lines
    expected = result.predict({"x": lines[0].get_xdata()})[["mean", "lower", "upper"]]
    assert_allclose([line.get_ydata() for line in lines], expected.T)


def test_the_diagnostics_are_the_textbook_ones():
    influence = ols("y ~ x + z", simulated()).fit().get_influence()
    expected = [influence.hat_matrix_diag, influence.resid_studentized_internal]
    assert_allclose(dots(fit("constant").plot_diagnostics().axes[3]).T, expected)


def test_large_data_are_thinned_but_keep_their_outliers():
    data = simulated(100_000)
    data.loc[12_345, "y"] = 500
    shown = dots(fit("constant", data, "y ~ x").plot())
    assert len(shown) < 5000
    assert np.max(shown[:, 1]) == 500


def test_dollar_signs_stay_dollars():
    x, y = r"$\cost$", "$_y^$"
    result = fit("constant", simulated().rename(columns={"x": x, "y": y}), f"`{y}` ~ `{x}`")
    figures = [
        result.plot().figure,
        result.plot_diagnostics(),
        result.plot_trace(),
        pr.compare({x: result}).plot(),
    ]
    for figure in figures:
        figure.draw_without_rendering()  # as mathematics, these names would raise
        assert any(x in text.get_text() for text in figure.findobj(Text))


def test_a_comparison_has_a_panel_for_each_fit_on_one_scale():
    comparison = pr.compare_variances("foodexp ~ income", pr.datasets.engel())
    axes = comparison.plot().axes
    assert [ax.get_title().partition("\n")[0] for ax in axes] == list(comparison.table.index)
    assert len({ax.get_ylim() for ax in axes}) == 1


def test_a_second_plot_on_the_same_axes_is_in_view():
    ax = fit("constant", formula="y ~ x").plot()
    higher = simulated().eval("y = y + 100")
    assert fit("constant", higher, "y ~ x").plot(ax).get_ylim()[1] > higher["y"].max()
