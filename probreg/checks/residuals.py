"""A fit's rows as the checks see them: in a fixed order, with residuals that should be normal."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from probreg.arrays import Array
from probreg.checks.columns import chosen_columns, combined_columns, mixing_weights
from probreg.checks.faults.regression import Regression
from probreg.checks.faults.span import Columns, grouped
from probreg.checks.faults.variables import Variable, variables_of
from probreg.design.blocks import Block
from probreg.inference.estimates import Estimates
from probreg.inference.linear.leverage import mean_and_scale
from probreg.variance.function import Features

_GOLDEN_RATIO = (1 + 5**0.5) / 2

_LEAST_FITTED = 0.2
"""A direction of which a smoother fits less than this share keeps two thirds of its noise."""

_CODED_FROM = 30
"""Levels from which a factor is quicker to hold as codes than as dummies."""


@dataclass(frozen=True)
class CheckedRows:
    """Every array is in an order that depends on the rows' values alone."""

    order: Array
    """Each row's position in the block."""
    mean: Array
    Z: Array
    variables: list[Variable]
    regression: Regression
    """Of the residuals on the mean's columns, at the REML weights."""
    dense: Array
    """The coefficient of each dense column of the regression, by its position in the fit."""

    @classmethod
    def of(cls, estimates: Estimates, block: Block) -> CheckedRows:
        order = canonical_order(estimates, block)
        mean, scale = (values[order] for values in mean_and_scale(estimates, block))
        z = (block.y[order] - mean) / scale
        censoring = None if block.censoring is None else block.censoring[order]
        variables = variables_of(estimates, block, order)
        if estimates.shrinkage:
            columns, dense = _smoothed_columns(estimates, block, order, scale), np.empty(0, int)
        else:
            columns, dense = _columns(estimates, block, order, variables)
        regression = Regression(
            columns=columns,
            y=scale * _completed(estimates.uncertainty.density.normal_scores(z), censoring),
            sd=scale,
            kept=np.ones(len(block), dtype=bool),
        )
        return cls(
            order=order,
            mean=mean,
            Z=block.Z[order],
            variables=variables,
            regression=regression,
            dense=dense,
        )

    def features(self, estimates: Estimates) -> Features:
        return estimates.noise.features(self.Z, self.mean)


def _completed(z: Array, censoring: Array | None) -> Array:
    """Give each censored row a value from the normal tail beyond its limit.

    If the model is right, the values are then normal, as if none were censored. They are at evenly
    spread quantiles of the tails: random ones, from a fixed seed, would put the same freak in
    every data set. The golden ratio deals them out, in step with no trend along the rows.
    """
    if censoring is None:
        return z
    count = np.count_nonzero(censoring)
    ranks = np.argsort(np.argsort(np.arange(1, count + 1) * _GOLDEN_RATIO % 1))
    log_share = np.zeros(len(z))
    log_share[censoring != 0] = np.log((ranks + 0.5) / count)
    return beyond_limits(z, censoring, log_share)


def beyond_limits(z: Array, censoring: Array, log_share: Array) -> Array:
    """Move each censored row out to where this share of its normal tail lies beyond it."""
    drawn = -censoring * special.ndtri_exp(special.log_ndtr(-censoring * z) + log_share)
    return np.where(censoring == 0, z, drawn)


def canonical_order(estimates: Estimates, block: Block) -> Array:
    """Sort the rows by the response, then by a mixture of the mean's columns, then of the noise's.

    Fits of one mean get the same order, however their rows and terms were arranged.
    """
    ranks = np.argsort(np.argsort(estimates.design.mean.names))
    of_mean = combined_columns(block, mixing_weights(ranks))
    of_noise = np.einsum("ij,j->i", block.Z, mixing_weights(np.arange(block.Z.shape[1])))
    sides = () if block.censoring is None else (block.censoring,)
    return np.lexsort((of_noise, of_mean, *sides, block.y))


def _columns(
    estimates: Estimates, block: Block, order: Array, variables: list[Variable]
) -> tuple[Columns, Array]:
    """Hold the widest factor as codes, if it has many levels and its columns span them all."""
    centring = estimates.optimum.centring
    first, dense = int(centring.intercept), np.arange(centring.size)
    whole = [v for v in variables if v.groups and v.groups.size <= len(v.positions) + first]
    widest = max(whole, key=lambda variable: len(variable.positions), default=None)
    groups = None
    if widest and len(widest.positions) >= _CODED_FROM:
        groups, dense = widest.groups, np.setdiff1d(dense[first:], widest.positions)
    slopes = dense[dense >= first] - first
    centred = chosen_columns(block, slopes).take(order, axis=1) - centring.shift[slopes, None]
    ones = np.ones((len(dense) - len(slopes), len(order)))
    return Columns(np.vstack([ones, centred]), groups), dense


def _smoothed_columns(estimates: Estimates, block: Block, order: Array, scale: Array) -> Columns:
    """Stand a projection in for the hat matrix of a fit with priors, which only shrinks.

    That matrix is ``U'U``, and an eigenvalue of ``U U'`` is the share of its direction that is
    fitted. Those that are mostly left alone are no columns. The widest grouping counts as a factor.
    """
    centred = estimates.optimum.centring.columns(block.matrix()).take(order, axis=1)
    root = estimates.uncertainty.R_inverse
    U = root.T @ centred / scale
    shares, directions = np.linalg.eigh(U @ U.T * estimates.n_obs / len(block))
    weights = root @ directions[:, shares > _LEAST_FITTED]
    dense = np.einsum("jk,ji->ki", weights, centred)  # BLAS might round equal rows differently
    groupings = [grouped(matrix[order, 0]) for matrix in block.groups]
    groups = max(
        (g for g in groupings if 2 * g.size <= len(block)), key=lambda g: g.size, default=None
    )
    return Columns(np.vstack([centred[: int(estimates.design.mean.intercept)], dense]), groups)
