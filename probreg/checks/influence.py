"""How much each row steers the fit."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from probreg.arrays import EPS, Array
from probreg.checks.faults.outcome import ROUNDING
from probreg.checks.faults.regression import Regression
from probreg.checks.residuals import CheckedRows
from probreg.design.blocks import Block
from probreg.inference.estimates import Estimates, fitted_rows
from probreg.inference.linear.leverage import FULL_LEVERAGE, Residuals

_COLUMNS = ["leverage", "studentized", "cooks_distance"]


def influence_table(estimates: Estimates, block: Block) -> pd.DataFrame:
    """Tabulate each row. One of leverage 1 has no residual to judge, and gets NaN."""
    estimates.require_noise("residuals to judge")
    if estimates.shrinkage:
        return pd.DataFrame(_of_smoother(estimates, block).T, block.index, _COLUMNS)
    rows = CheckedRows.of(estimates, block)
    mean, scale = (values[rows.order] for values in fitted_rows(estimates, block))
    residual = block.y[rows.order] - mean
    regression = replace(rows.regression, y=residual, sd=scale)
    if estimates.density.is_gaussian:
        studentized = regression.t if regression.df > 1 else regression.t * np.nan
        columns = np.array([regression.leverage, studentized, regression.cooks_distance])
    else:
        censoring = None if block.censoring is None else block.censoring[rows.order]
        columns = _by_one_step(estimates, regression, censoring)
    columns[1:, ~regression.informative] = np.nan
    table = columns.T[np.argsort(rows.order)]
    return pd.DataFrame(table, block.index, _COLUMNS)


def _of_smoother(estimates: Estimates, block: Block) -> Array:
    """With priors the hat matrix shrinks, and its trace takes the place of ``p``.

    At the fitted variances a residual still has the variance ``sd^2 (1 - h)``, and the error of
    the fit without its row is still ``r / (1 - h)``. So the usual formulas hold.
    """
    residuals = Residuals.of(estimates, block)
    h = residuals.leverage
    df = len(h) - h.sum()
    with np.errstate(all="ignore"):
        variance = np.sum((residuals.raw / residuals.scale) ** 2) / df  # 1, unless it is known
        z = np.where(h < FULL_LEVERAGE, residuals.standardised / np.sqrt(variance), np.nan)
        studentized = z * np.sqrt((df - 1) / np.maximum(df - z**2, df * EPS))
        return np.array([h, studentized, z**2 * h / ((1 - h) * h.sum())])


def _by_one_step(estimates: Estimates, regression: Regression, censoring: Array | None) -> Array:
    """Generalise least squares by each row's score ``u`` and information ``w`` about its mean.

    The leverage is that at weights ``w``, and Cook's distance is that of one step of Newton's
    method without the row: ``u^2 h / (w p (1 - h)^2)``. A Student row's residual is its normal
    score, and a censored row's is its expected value beyond the limit.
    """
    density, scale = estimates.density, regression.sd
    log_variance = 2 * np.log(scale)
    observed = density.derivatives(regression.y, log_variance, censoring)
    if density.has_expected_information:
        information = -density.expected_derivatives(log_variance).by_mean_twice
        residual = density.normal_scores(regression.y / scale)
    else:
        # A censored row far on the right side of its limit has no weight at all.
        information = np.maximum(-observed.by_mean_twice, ROUNDING / scale**2)
        residual = observed.by_mean * scale
    h = replace(regression, sd=information**-0.5).leverage
    with np.errstate(divide="ignore", invalid="ignore"):
        distance = observed.by_mean**2 * h / (information * len(estimates.names) * (1 - h) ** 2)
        return np.array([h, residual / np.sqrt(1 - h), distance])
