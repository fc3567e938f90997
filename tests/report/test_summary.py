import copy
import html

import probreg as pr
from tests.examples import each_variance, fit, simulated

SPRING = """\
Gaussian linear model: length ~ weight
======================================
Noise           sd = sigma
Variance        sigma^2 = 1.51256 (RSS / n, ML) or 2.52094 (RSS / (n - p), unbiased)
Rows            5
Method          maximum likelihood (ML)
Solver          closed form, converged
Log-likelihood  -8.129 (3 parameters)
Criteria        AIC 22.26, AICc 46.26, BIC 21.09
R-squared       0.9969
"""


def test_the_spring():
    summary = pr.GaussianLinearModel("length ~ weight").fit(pr.datasets.spring()).summary()
    assert summary.startswith(SPRING)
    assert repr(summary) == str(summary) == copy.deepcopy(summary)


@each_variance
def test_every_parameter_is_shown(kind):
    result = fit(kind)
    lines = {
        line.split()[0]: line.split() for line in result.summary().splitlines() if line.strip()
    }
    for name, value in [*result.coef.items(), *result.variance_params.items()]:
        assert abs(float(lines[name][1]) / value - 1) < 1e-4
    assert max(map(len, result.summary().splitlines())) <= 88


def test_close_limits_on_a_large_number_stay_apart():
    result = fit("constant", simulated().eval("y = y + 123456789"))
    row = next(
        line for line in result.summary().splitlines() if line.startswith("Intercept")
    ).split()
    assert float(row[4]) < float(row[1]) < float(row[5])


def test_names_and_levels_stay_text_in_html():
    name, level, title = "<img src=x>", "<script>&", "<i>best</i>"
    data = simulated().rename(columns={"x": name}).replace({"c": level})
    result = fit("group", data, f"y ~ `{name}` + g")
    comparison = pr.compare({title: result, "flat": fit("constant", data, f"y ~ `{name}` + g")})
    for thing, texts in [
        (result, [name, level]),
        (result.check_statsmodels(), [name]),
        (comparison, [title]),
    ]:
        for text in texts:
            assert text not in thing._repr_html_()
            assert html.escape(text) in thing._repr_html_()
