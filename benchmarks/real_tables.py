"""Timings on the tables that people have: factors, many groups, and other likelihoods.

Each function yields rows for benchmarks/speed.py. The data are simulated, but for diamonds, which
is read from the folder of outside answers and left out if that is absent.
"""

from __future__ import annotations

import importlib.util
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import contenders
import numpy as np
import pandas as pd
from contenders import Data
from formulaic import model_matrix
from timing import Row, race, ratio, seconds, time_of

import probreg as pr

DIAMONDS = Path(__file__).resolve().parents[2] / "shared" / "reference" / "data" / "diamonds.csv"
DIAMOND_TERMS = "np.log(carat) + cut + color + clarity"
NUMBERS = " + ".join(f"x{j}" for j in range(5))


def peak_megabytes(call: Callable[[], object]) -> float:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def scoring_loop(data: pd.DataFrame) -> float:
    """Fisher scoring from one start, with no checks. It returns the log-likelihood."""
    X = model_matrix(DIAMOND_TERMS, data, context={"np": np}).to_numpy()
    y, to_gamma = np.log(data["price"].to_numpy()), np.linalg.solve(X.T @ X, X.T)
    log_variance, before = np.zeros(len(y)), -np.inf
    for step in range(200):
        weighted = X.T * np.exp(-log_variance)
        squared = (y - X @ np.linalg.solve(weighted @ X, weighted @ y)) ** 2
        log_variance += np.log(squared.mean()) if step == 0 else 0
        chi2 = squared * np.exp(-log_variance)
        loglik = -0.5 * (np.log(2 * np.pi) + log_variance + chi2).sum()
        if abs(loglik - before) < 1e-6:
            break
        log_variance, before = log_variance + X @ (to_gamma @ (chi2 - 1)), loglik
    return loglik


def diamonds() -> Iterator[Row]:
    if not DIAMONDS.exists():
        return
    data = pd.read_csv(DIAMONDS)
    model = pr.GaussianLinearModel(f"np.log(price) ~ {DIAMOND_TERMS}", f"~ {DIAMOND_TERMS}")
    samples = [(1, 0), (0.7, 0), (0.7, 1), (0.3, 0), (0.1, 0), (0.05, 0), (0.02, 0), (0.01, 0)]
    for share, seed in samples:
        rows = data.sample(frac=share, random_state=seed)
        entrants = {
            "probreg": lambda rows=rows: model.fit(rows).loglik,
            "loop": partial(scoring_loop, rows),
        }
        times, logliks = race(entrants, budget=1)
        if logliks["probreg"] < logliks["loop"] - 1e-3:
            raise RuntimeError("the plain loop found a higher maximum")
        yield {
            "Rows": f"{len(rows):,}",
            "probreg, s": seconds(times, "probreg"),
            "Times a plain scoring loop": ratio(times, "probreg", "loop"),
        }


def with_factor(n: int, levels: int, slope: float) -> pd.DataFrame:
    rng = np.random.default_rng(levels)
    X, codes = rng.normal(size=(n, 5)), rng.integers(levels, size=n)
    noise = np.exp(slope * X[:, 0] / 2) * rng.normal(size=n)
    y = X.sum(axis=1) + rng.normal(size=levels)[codes] + noise
    return pd.DataFrame(X).add_prefix("x").assign(f=pd.Categorical(codes), y=y)


def by_pyfixest(data: pd.DataFrame) -> pd.Series:
    import pyfixest

    return pyfixest.feols(f"y ~ {NUMBERS} | f", data, vcov="iid").se()


def wide_factor() -> Iterator[Row]:
    for n, levels, variance in [(10**5, 1990, None), (10**6, 1990, None), (10**5, 500, "~ x0")]:
        data = with_factor(n, levels, slope=0.5 if variance else 0)
        model = pr.GaussianLinearModel(f"y ~ {NUMBERS} + f", variance or pr.Constant())
        entrants = {"probreg": lambda model=model, data=data: model.fit(data).se}
        if not variance and importlib.util.find_spec("pyfixest"):
            entrants["pyfixest"] = partial(by_pyfixest, data)
        times, errors = race(entrants)
        if "pyfixest" in errors:
            np.testing.assert_allclose(errors["probreg"]["x0"], errors["pyfixest"]["x0"], rtol=1e-6)
        yield {
            "Rows": f"{n:,}",
            "Levels": f"{levels:,}",
            "Noise": "Log-linear" if variance else "Constant",
            "probreg, s": seconds(times, "probreg"),
            "Times pyfixest": ratio(times, "probreg", "pyfixest"),
            "Peak memory, MB": f"{peak_megabytes(entrants['probreg']):.0f}",
        }


def ten_rows_a_group(groups: int) -> pd.DataFrame:
    rng = np.random.default_rng(groups)
    g, x = np.repeat(np.arange(groups), 10), rng.normal(size=10 * groups)
    y = 1 + 2 * x + np.exp(rng.normal(0, 0.4, groups))[g] * rng.normal(size=len(g))
    return pd.DataFrame({"g": pd.Categorical(g), "x": x, "y": y})


def many_groups() -> Iterator[Row]:
    sets = {f"{groups:,} groups, s": ten_rows_a_group(groups) for groups in (40, 400, 1000)}
    for formula in ("y ~ x", "y ~ g", "y ~ x + g"):
        model = pr.GaussianLinearModel(formula, pr.ByGroup("g"))
        entrants = {k: lambda model=model, d=d: model.fit(d).summary() for k, d in sets.items()}
        entrants["40 groups, s"]()
        times = pd.DataFrame([{name: time_of(call) for name, call in entrants.items()}])
        yield {
            "Mean": f"`{formula}`",
            "400 over 40": ratio(times, "400 groups, s", "40 groups, s"),
            **{name: seconds(times, name) for name in sets},
        }


def with_summary() -> Iterator[Row]:
    data = Data.simulate(10**6, 20, 5)
    entrants = {
        "fit": data.fit,
        "fit and summary": lambda: data.fit().summary(),
        "X'X": partial(contenders.one_gram, data),
    }
    times, _ = race(entrants)
    for name in list(entrants)[:2]:
        yield {
            "Call": name,
            "Seconds": seconds(times, name),
            "Times X'X": ratio(times, name, "X'X"),
        }


def other_likelihoods() -> Iterator[Row]:
    def calls(n: int) -> dict[str, Callable[[], object]]:
        data = Data.simulate(n, 10, 3)
        heavy = data.y + np.random.default_rng(0).standard_t(3, n)
        limit = np.quantile(data.y, 0.3)
        flags = {"low": data.y < limit}
        student = pr.StudentLinearModel(variance=data.variance)
        censored = pr.GaussianLinearModel(variance=data.variance, left_censored="low")
        return {
            "Gaussian": data.fit,
            "Student-t": partial(student.fit, data.X, heavy),
            "Student-t, on Gaussian data": partial(student.fit, data.X, data.y),
            "30% censored": partial(censored.fit, data.X, data.y.clip(limit), columns=flags),
        }

    small, large = calls(10**5), calls(10**6)
    times, _ = race(small)
    for name in small:
        yield {
            "Likelihood": name,
            "Seconds": seconds(times, name),
            "Times the Gaussian": ratio(times, name, "Gaussian"),
            "Peak MB": f"{peak_megabytes(small[name]):.0f}",
            "Peak MB at 1e6 rows": f"{peak_megabytes(large[name]):.0f}",
        }


def small_factor() -> Iterator[Row]:
    data = with_factor(100, 4, slope=0)
    model = pr.GaussianLinearModel("y ~ x0 + f")
    entrants = {"Fit 100 rows": partial(model.fit, data)}
    entrants["Predict one row"] = partial(model.fit(data).predict, data[:1])
    times, _ = race(entrants, budget=2)
    for name in entrants:
        yield {"Call": name, "Milliseconds": f"{1000 * times[name].median():.2g}"}


SECTIONS = diamonds, wide_factor, many_groups, with_summary, other_likelihoods, small_factor
