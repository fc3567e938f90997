"""How often the verdicts are wrong: false alarms on right models, and missed faults.

Every response is simulated. The predictors are simulated too, or are rows drawn from real data:
the 1996 American National Election Study in statsmodels and, if the outside reference data are
beside the project, Harrison and Rubinfeld's Boston tracts.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scenarios import SCENARIOS
from statsmodels.datasets import anes96
from trials import Mapper, Trial, repeat

import probreg as pr
from probreg.checks.diagnosis import Diagnosis
from probreg.checks.faults.outcome import LEVEL

Rng = np.random.Generator
BOSTON = Path(__file__).resolve().parents[2] / "shared" / "reference" / "data" / "boston.csv"


@dataclass(frozen=True)
class Design:
    """The mean rises with the first column, which is numeric, and the faults lie along it."""

    terms: str
    draw: Callable[[int, Rng], pd.DataFrame]
    slope: float = 5
    """In noise sds for each sd of the first column."""

    @property
    def formula(self) -> str:
        return f"y ~ {self.terms}"


def _simulated(k: int, n: int, rng: Rng, *, skewed: bool = False) -> pd.DataFrame:
    values = 1 + 3 * rng.lognormal(0, 0.7, (n, k)) if skewed else rng.uniform(1, 10, (n, k))
    return pd.DataFrame(values, columns=list("abcdefg"[:k]))


def _with_factors(n: int, rng: Rng) -> pd.DataFrame:
    g = rng.permutation(np.resize(list("pqrs"), n))
    return _simulated(1, n, rng).assign(g=g, h=rng.permutation(np.resize([0, 0, 1], n)))


def _cells(n: int, rng: Rng) -> pd.DataFrame:
    """Three levels by three, with two rows or more in each cell."""
    cell = np.append(np.arange(9).repeat(2), rng.integers(9, size=n - 18))
    return pd.DataFrame({"a": cell // 3, "g": np.array(list("pqr"))[cell % 3]})


@cache
def _real(name: str) -> pd.DataFrame:
    if name == "boston":
        return pd.read_csv(BOSTON)[["rm", "lstat", "crim", "dis", "nox", "ptratio", "chas"]]
    survey = anes96.load_pandas().data
    party = pd.cut(survey["PID"], [-1, 1, 4, 6], labels=["left", "centre", "right"]).astype(str)
    return survey[["age", "popul", "TVnews", "vote"]].assign(party=party)


def _sampled(name: str, n: int, rng: Rng) -> pd.DataFrame:
    """Draw rows until their columns are independent."""
    table = _real(name)
    while True:
        rows = table.sample(n, replace=n > len(table), random_state=rng)
        X = pd.get_dummies(rows, drop_first=True).to_numpy(float)
        if np.linalg.matrix_rank(X - X.mean(axis=0)) == X.shape[1]:
            return rows.reset_index(drop=True)


DESIGNS = {
    "1 uniform": Design("a", partial(_simulated, 1)),
    "4 skewed": Design("a + b + c + d", partial(_simulated, 4, skewed=True)),
    "7 uniform": Design("a + b + c + d + e + f + g", partial(_simulated, 7)),
    "1 and two factors": Design("a + g + h", _with_factors),
    "election: 3 and two factors": Design(".", partial(_sampled, "election")),
}
if BOSTON.exists():
    DESIGNS["Boston: 6 and a factor"] = Design(".", partial(_sampled, "boston"))
FOUR = {"4 uniform": Design("a + b + c + d", partial(_simulated, 4))}
FLAT = {"3 x 3 cells, flat mean": Design("C(a) * g", _cells, slope=0)}


def _bend(v: np.ndarray, rng: Rng) -> np.ndarray:
    """A parabola that a line misses by 0.9 noise sds, in root mean square."""
    curve = v**2 - np.polyval(np.polyfit(v, v**2, 1), v)
    return rng.normal(size=len(v)) + 0.9 * curve / curve.std()


def _fan(v: np.ndarray, rng: Rng) -> np.ndarray:
    """The sd rises fourfold from the lowest rank to the highest."""
    return rng.normal(size=len(v)) * 4 ** (v.argsort().argsort() / len(v))


def _step(v: np.ndarray, rng: Rng) -> np.ndarray:
    """The sd is tripled in the highest fifth."""
    return rng.normal(size=len(v)) * np.where(v > np.quantile(v, 0.8), 3, 1)


def _bad_row(v: np.ndarray, rng: Rng) -> np.ndarray:
    return np.append(7, rng.normal(size=len(v) - 1))


NOISES: dict[str, Callable[[np.ndarray, Rng], np.ndarray]] = {
    "Gaussian": lambda v, rng: rng.normal(size=len(v)),
    "t(3)": lambda v, rng: rng.standard_t(3, len(v)),
    "skew": lambda v, rng: rng.gamma(2, size=len(v)),
    "outliers": lambda v, rng: rng.normal(size=len(v)) * np.where(rng.random(len(v)) < 0.05, 8, 1),
    "bend": _bend,
}
VARYING = {"fourfold": _fan, "step": _step}
FAULTS = {
    "bend": (_bend, ["bend"]),
    "noise shape": (_fan, ["noise_shape"]),
    "skew": (NOISES["skew"], ["skew"]),
    "bad row": (_bad_row, ["influence", "outlier"]),
}


def _response(
    design: Design, rows: pd.DataFrame, noise: Callable[..., np.ndarray], rng: Rng
) -> np.ndarray:
    x = rows.iloc[:, 0].to_numpy(float)
    v = (x - x.mean()) / x.std()
    return 50 + design.slope * v + noise(v, rng)


def _data(design: Design, n: int, noise: Callable[..., np.ndarray], rng: Rng) -> pd.DataFrame:
    rows = design.draw(n, rng)
    return rows.assign(y=_response(design, rows, noise, rng))


def _varies_trial(name: str, n: int, noise: str, rng: Rng) -> dict[str, float]:
    """`compare_variances` reads this test of the constant fit, so no candidate need be fitted."""
    design = (DESIGNS | FLAT)[name]
    data = _data(design, n, (NOISES | VARYING)[noise], rng)
    fit = pr.GaussianLinearModel(design.formula).fit(data)
    with np.errstate(all="ignore"):
        return {"rate": Diagnosis.of(fit._estimates, fit._rows).varying.p_value <= LEVEL}


def _best_trial(design: Design, n: int, noise: str, rng: Rng) -> dict[str, float]:
    data = _data(design, n, NOISES[noise], rng)
    return {"rate": pr.compare_variances(design.formula, data).best != "constant"}


def _alarm_trial(design: Design, n: int, rng: Rng) -> dict[str, float]:
    data = _data(design, n, NOISES["Gaussian"], rng)
    return {"rate": bool(pr.GaussianLinearModel(design.formula).fit(data).check().alarms)}


def _other_alarm_trial(kind: str, n: int, rng: Rng) -> dict[str, float]:
    scenario = SCENARIOS.get(kind, SCENARIOS["Constant"])
    rows = scenario.draw(n, rng)
    model = pr.GaussianLinearModel(scenario.formula, scenario.variance)
    if kind == "Student, t(3)":
        rows["y"] = scenario.mean(rows) + rng.standard_t(3, n)
        model = pr.StudentLinearModel(scenario.formula)
    elif kind == "censored, 30%":
        rows["low"] = rows["y"] < 9.6
        rows["y"] = np.maximum(rows["y"], 9.6)
        model = replace(model, left_censored="low")
    return {"rate": bool(model.fit(rows).check().alarms)}


def _headline_trial(design: Design, fault: str, rng: Rng) -> dict[str, float]:
    noise, right = FAULTS[fault]
    alarms = (
        pr.GaussianLinearModel(design.formula).fit(_data(design, 200, noise, rng)).check().alarms
    )
    return {"rate": bool(alarms) and alarms[0] in right}


def _percent(trial: Trial, label: str, sets: int, mapper: Mapper) -> str:
    rates = repeat(trial, label, sets, mapper)["rate"]
    failed = f" ({rates.isna().sum()} failed)" if rates.isna().any() else ""
    return f"{100 * rates.mean():.1f}{failed}"


def varies_rates(sets: int, mapper: Mapper = map) -> pd.DataFrame:
    """How often ``noise == "varies"`` when it is constant. The hardest size gets the most sets."""
    sizes = {20: sets // 2, 50: sets, 200: sets // 2}
    return _rejections(DESIGNS | FLAT, sizes, NOISES, mapper)


def power_rates(sets: int, mapper: Mapper = map) -> pd.DataFrame:
    """How often ``noise == "varies"`` when it does."""
    return _rejections(DESIGNS, {20: sets, 50: sets}, VARYING, mapper)


def _rejections(
    designs: Iterable[str], sizes: dict[int, int], noises: Collection[str], mapper: Mapper
) -> pd.DataFrame:
    return pd.DataFrame(
        {"Predictors": name, "Rows": n}
        | {
            noise: _percent(
                partial(_varies_trial, name, n, noise), f"{name} {n} {noise}", sets, mapper
            )
            for noise in noises
        }
        for name in designs
        for n, sets in sizes.items()
    )


def best_rates(sets: int, mapper: Mapper = map) -> pd.DataFrame:
    """How often ``best`` is not constant when the noise is."""
    designs = DESIGNS | FOUR
    cells = [(name, n, "Gaussian") for name in ("4 uniform", "4 skewed") for n in (20, 50)]
    cells += [("election: 3 and two factors", 50, "Gaussian")]
    cells += [("1 and two factors", 100, noise) for noise in ("t(3)", "skew", "outliers")]
    rates = [
        _percent(
            partial(_best_trial, designs[name], n, noise), f"best {name} {n} {noise}", sets, mapper
        )
        for name, n, noise in cells
    ]
    return pd.DataFrame(cells, columns=["Predictors", "Rows", "Noise"]).assign(Wrong=rates)


def alarm_rates(sets: int, mapper: Mapper = map) -> pd.DataFrame:
    """How often `check` alarms on a right model. Larger data get fewer sets."""
    sizes = {20: sets, 50: sets, 200: sets, 2000: sets // 4, 100_000: max(sets // 40, 1)}
    return pd.DataFrame(
        {"Predictors": name}
        | {
            f"{n:,} rows": _percent(partial(_alarm_trial, design, n), f"{name} {n}", count, mapper)
            for n, count in sizes.items()
        }
        for name, design in DESIGNS.items()
    )


def other_alarm_rates(sets: int, mapper: Mapper = map) -> pd.DataFrame:
    """The same, for right models that are not least squares."""
    kinds = ["LogLinear", "ByGroup", "PowerOfMean", "Two parts", "KnownPlusScatter"]
    return pd.DataFrame(
        {"Model": kind}
        | {
            f"{n} rows": _percent(partial(_other_alarm_trial, kind, n), f"{kind} {n}", sets, mapper)
            for n in (24, 200)
        }
        for kind in [*kinds, "Student, t(3)", "censored, 30%"]
    )


def headline_rates(sets: int, mapper: Mapper = map) -> pd.DataFrame:
    """How often the headline names the one fault in 200 rows."""
    return pd.DataFrame(
        {"Predictors": name}
        | {
            fault: _percent(
                partial(_headline_trial, design, fault), f"{name} {fault}", sets, mapper
            )
            for fault in FAULTS
        }
        for name, design in DESIGNS.items()
    )


def _mended_trial(design: Design, n: int, rng: Rng) -> dict[str, float]:
    data = _data(design, n, NOISES["Gaussian"], rng)
    return {"rate": pr.GaussianLinearModel(design.formula).fit(data).check().mended is not None}


def mended_rates(sets: int, mapper: Mapper = map) -> pd.DataFrame:
    """How often the advice changes a right model."""
    return pd.DataFrame(
        {"Predictors": name}
        | {
            f"{n:,} rows": _percent(partial(_mended_trial, design, n), f"{name} {n}", sets, mapper)
            for n in (20, 100, 1000)
        }
        for name, design in DESIGNS.items()
    )


def _censored_trial(fault: str, rng: Rng) -> dict[str, float]:
    x = rng.uniform(1, 10, 120)
    noise = rng.standard_t(3, 120) if fault == "t(3)" else rng.normal(size=120)
    y = 0.3 * x + noise * 2 ** ((x - 1) / 9 if fault == "doubling sd" else 0)
    limit = np.quantile(y, 0.7)
    data = {"x": x, "y": np.maximum(y, limit) - limit, "low": y < limit}
    mended = pr.GaussianLinearModel("y ~ x", left_censored="low").fit(data).check().mended
    return {
        "Changed": mended is not None,
        "Noise varies": bool(mended) and mended.model.variance != pr.Constant(),
        "Heavy tails": bool(mended) and isinstance(mended.model, pr.StudentLinearModel),
    }


def censored_rates(sets: int, mapper: Mapper = map) -> pd.DataFrame:
    """What the advice names in 120 rows, of which 70% are censored."""
    faults = "Gaussian", "doubling sd", "t(3)"
    rates = [repeat(partial(_censored_trial, f), f, sets, mapper).mean() for f in faults]
    return (100 * pd.DataFrame(rates, faults)).round(1).reset_index(names="Noise")


def _band_trial(truth: str, rng: Rng) -> dict[str, float]:
    """The true median is in the band, on whichever scale the advice ends."""
    x, e = rng.uniform(1, 10, 100), rng.normal(size=100)
    median = 10 + 3 * np.sin(x / 2) if truth == "smooth bend" else 2 * x**0.6
    data = pd.DataFrame(
        {"x": x, "y": median + e if truth == "smooth bend" else median * np.exp(e / 5)}
    )
    first = pr.GaussianLinearModel("y ~ x").fit(data)
    fit = first.check().mended or first
    target = np.log(median) if fit.model.formula.startswith("np.log") else median
    band = fit.predict(data, noise=False)
    return {"rate": ((band["mean_lower"] < target) & (target < band["mean_upper"])).mean()}


def band_rates(sets: int, mapper: Mapper = map) -> pd.DataFrame:
    """The 95% band for the mean after following the advice, averaged over 100 rows."""
    return pd.DataFrame(
        {"Truth": truth, "Coverage": _percent(partial(_band_trial, truth), truth, sets, mapper)}
        for truth in ("smooth bend", "log-log")
    )


def _smooth_trial(n: int, rng: Rng) -> dict[str, float]:
    x = rng.uniform(1, 10, n)
    data = {"x": x, "y": 3 * np.sin(x) + rng.normal(size=n)}
    return {"rate": pr.compare_variances("y ~ s(x)", data).noise == "varies"}


def smooth_rates(sets: int, mapper: Mapper = map) -> pd.DataFrame:
    """How often constant noise is said to vary, beside a smooth mean."""
    return pd.DataFrame(
        {"Rows": n, "Wrong": _percent(partial(_smooth_trial, n), f"smooth {n}", sets, mapper)}
        for n in (30, 100)
    )


STUDIES = {
    "mended": mended_rates,
    "censored-advice": censored_rates,
    "advised-bands": band_rates,
    "varies-smooth": smooth_rates,
    "varies": varies_rates,
    "power": power_rates,
    "best": best_rates,
    "alarms": alarm_rates,
    "other-alarms": other_alarm_rates,
    "headlines": headline_rates,
}
