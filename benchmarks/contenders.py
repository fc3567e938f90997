"""The simulated data of the speed benchmark, and each program's way of fitting it.

A contender returns the coefficients, so that the benchmark can check that all agree.
What a peer needs beforehand, such as a column of ones, is made outside the timing.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

import probreg as pr


@dataclass
class Data:
    X: np.ndarray
    y: np.ndarray
    q: int
    """The noise is log-linear in an intercept and the first ``q - 1`` columns."""
    groups: np.ndarray | None = None

    @classmethod
    def simulate(cls, n: int, p: int, q: int = 1, groups: int = 0) -> Data:
        rng = np.random.default_rng(n + p + q)
        X, labels = rng.normal(size=(n, p - 1)), rng.integers(groups, size=n) if groups else None
        log_variance = (
            rng.normal(0, 0.7, groups)[labels] if groups else 0.4 * X[:, : q - 1].sum(axis=1)
        )
        y = 1 + X @ rng.normal(size=p - 1) + np.exp(log_variance / 2) * rng.normal(size=n)
        return cls(X, y, q, labels)

    @cached_property
    def with_ones(self) -> np.ndarray:
        return np.column_stack([np.ones(len(self.y)), self.X])

    @cached_property
    def noise_design(self) -> np.ndarray:
        if self.groups is None:
            return self.with_ones[:, : self.q].copy()
        return np.eye(self.groups.max() + 1)[self.groups]

    @cached_property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.X).add_prefix("x").assign(y=self.y)

    @property
    def variance(self) -> object:
        if self.groups is not None:
            return pr.ByGroup("g")
        return " + ".join(f"x{j}" for j in range(self.q - 1)) or pr.Constant()

    def fit(self) -> pr.Fit:
        columns = None if self.groups is None else {"g": self.groups}
        return pr.GaussianLinearModel(variance=self.variance).fit(self.X, self.y, columns=columns)


def probreg(data: Data) -> np.ndarray:
    fit = data.fit()
    return np.array([fit.coef.to_numpy(), fit.se.to_numpy()])[0]


def probreg_formula(data: Data) -> np.ndarray:
    formula = "y ~ " + " + ".join(data.frame.columns[:-1])
    fit = pr.GaussianLinearModel(formula, data.variance).fit(data.frame)
    return np.array([fit.coef.to_numpy(), fit.se.to_numpy()])[0]


def one_gram(data: Data) -> None:
    data.with_ones.T @ data.with_ones


def statsmodels_ols(data: Data) -> np.ndarray:
    result = sm.OLS(data.y, data.with_ones).fit()
    return np.array([result.params, result.bse])[0]


def scikit_learn(data: Data) -> np.ndarray:
    result = LinearRegression().fit(data.X, data.y)
    return np.append(result.intercept_, result.coef_)


def statsmodels_loop(data: Data) -> np.ndarray:
    """WLS and a warm-started Gamma GLM on the squared residuals, in turn, to 1e-6 in loglik."""
    family, weights = sm.families.Gamma(sm.families.links.Log()), np.ones(len(data.y))
    gamma, before = None, -np.inf
    for _ in range(100):
        mean = sm.WLS(data.y, data.with_ones, weights=weights).fit()
        if abs(mean.llf - before) < 1e-6:
            break
        noise = sm.GLM(mean.resid**2, data.noise_design, family).fit(start_params=gamma)
        gamma, weights, before = noise.params, 1 / noise.fittedvalues, mean.llf
    return np.array([mean.params, mean.bse])[0]


def ondil(data: Data) -> np.ndarray:
    from ondil.distributions import Normal
    from ondil.estimators import OnlineDistributionalRegression

    equation = {0: "all", 1: np.arange(data.q - 1)}
    model = OnlineDistributionalRegression(Normal(), equation, method="ols", scale_inputs=False)
    return np.asarray(model.fit(data.X, data.y).beta[0])


def probreg_draws(data: Data) -> object:
    return data.fit().to_arviz(seed=0)


def pymc_draws(data: Data) -> object:
    import pymc as pm

    with pm.Model():
        coef = pm.Flat("coef", shape=data.with_ones.shape[1])
        log_variance = pm.Flat("log_variance", shape=data.q)
        sd = pm.math.exp(data.noise_design @ log_variance / 2)
        pm.Normal("y", data.with_ones @ coef, sd, observed=data.y)
        return pm.sample(1000, chains=4, cores=2, random_seed=0, progressbar=False, quiet=True)
