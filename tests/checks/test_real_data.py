"""The advice on real data, frozen. A change here needs a reason in the data."""

import numpy as np
import pytest

import probreg as pr
from tests.checks.data import run_remedies, said
from tests.outside import needs_reference, read_csv

pytestmark = [needs_reference, pytest.mark.one_python]

# The data and the user's formula; then the mended formula, its noise and the bad rows.
# An ellipsis stands for the user's own terms.
VERDICTS = [
    ("air", "ozone ~ sun + wind + temperature", "np.log(ozone) ~ ...", "LogLinear", []),
    ("cabbages", "VitC ~ Cult + Date + HeadWt", None, None, []),
    ("cadmium", "absorption ~ concentration", "absorption ~ ...", "ConstantPlusProportional", []),
    ("cards", "expenditure ~ age + owner + income", "np.log(expenditure) ~ ...", "Constant", []),
    ("chickwts", "weight ~ feed", None, None, []),
    ("davis", "weight ~ height", "np.log(weight) ~ ...", "Constant", [11]),
    (
        "delivery",
        "time ~ products + distance",
        "np.log(time) ~ np.log(products) + distance",
        "Constant",
        [],
    ),
    ("dnase", "density ~ conc", "density ~ s(conc)", "ConstantPlusProportional", []),
    ("engel", "foodexp ~ income", "foodexp ~ ...", "Power", []),
    ("fatalities", "rate ~ beertax", "np.log(rate) ~ ... + (1 | state)", "Constant", []),
    ("formaldehyde", "optden ~ carb", "optden ~ ...", "Constant", [5]),
    ("genotype", "Wt ~ Litter * Mother", None, None, []),
    ("hbk", "Y ~ X1 + X2 + X3", "Y ~ ...", "Constant", list(range(10))),
    ("hills", "time ~ dist + climb", "time ~ ...", "LogLinear", [17]),
    ("huron", "level ~ year", None, None, []),
    ("insectsprays", "count ~ spray", "count ~ ...", "ByGroup", []),
    ("mammals", "brain ~ body", "np.log(brain) ~ np.log(body)", "Constant", []),
    ("mcycle", "accel ~ times", "accel ~ s(times)", "LogLinear", []),
    ("motorcars", "mpg ~ wt + hp", "np.log(mpg) ~ ...", "Constant", []),
    ("oats", "yield ~ nitro + Variety", "yield ~ ... + (1 | Block)", "Constant", []),
    ("orchard", "decrease ~ treatment", "np.log(decrease) ~ ...", "Constant", []),
    ("penicillin", "diameter ~ sample", "diameter ~ ... + (1 | plate)", "Constant", []),
    ("phones", "calls ~ year", "calls ~ ...", "Constant", list(range(13, 21))),
    ("poisons", "time ~ poison + treat", "np.log(time) ~ ...", "Constant", []),
    ("salinity", "Y ~ X1 + X2 + X3", "Y ~ ...", "Constant", [15]),
    ("schools", "score ~ ratio + english", "score ~ ... + (1 | county)", "Constant", []),
    ("stackloss", "loss ~ air + water + acid", "np.log(loss) ~ ...", "Constant", []),
    ("stars", "light ~ temperature", "light ~ ...", "Constant", [6, 10, 19, 29, 33]),
    ("toluene", "peak_area ~ amount", "peak_area ~ ...", "ConstantPlusProportional", []),
    (
        "warpbreaks",
        "breaks ~ wool + tension + wool:tension",
        "np.log(breaks) ~ ...",
        "Constant",
        [],
    ),
]


def checked(name, formula):
    data = read_csv(f"data/{name}.csv")
    fit = pr.GaussianLinearModel(formula).fit(data)
    return data, fit, fit.check()


@pytest.mark.parametrize(
    ("name", "formula", "mended", "noise", "bad_rows"), VERDICTS, ids=[row[0] for row in VERDICTS]
)
def test_the_advice_runs_and_the_next_check_keeps_it(name, formula, mended, noise, bad_rows):
    data, fit, check = checked(name, formula)
    assert check.bad_rows == bad_rows
    if mended is None:
        assert check.mended is None
        return
    first, *_ = run_remedies(check, data=data, fit=fit)
    assert first.model == check.mended.model
    assert first.model.formula == mended.replace("...", formula.split(" ~ ")[1])
    assert type(first.model.variance).__name__ == noise
    further = first.check().mended
    if name == "phones":  # the 16 sound rows are precise enough to show a curve of their own
        assert (further.model.formula, further.n_obs) == ("np.log(calls) ~ s(year, k=4)", 16)
    else:
        assert further is None
    if name in ("cadmium", "dnase", "toluene"):
        assert np.isfinite(first.back_calculate()["estimate"]).mean() > 0.9


def test_a_series_is_told_of_its_neighbours_and_of_no_curve():
    data, fit, check = checked("huron", "level ~ year")
    assert check.alarms[0] == "dependence"
    assert "bend" not in check.alarms
    assert said(check).count("eighbouring rows are alike") == 2
    (clustered,) = run_remedies(check, data=data, fit=fit)
    assert clustered["se"]["year"] > 2 * fit.se["year"]


def test_repeated_measures_get_slopes_and_lose_no_row():
    *_, check = checked("sleep", "Reaction ~ Days")
    assert check.mended.model.formula.endswith("(1 + Days | Subject)")
    assert check.bad_rows == []
