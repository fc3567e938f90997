"""Predicting, scoring and simulating rows that the user gives."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
import pandas as pd

from probreg.arguments import Seed, check_count, check_probability, generator
from probreg.arrays import Array
from probreg.data.blocks import Block
from probreg.data.design import encode_with_holes
from probreg.data.encoders import Encoder
from probreg.data.faults import rows_where
from probreg.data.partitions import header_of, is_dask_frame, no_rows_error, partitions_of
from probreg.data.parts import add_each
from probreg.data.rows import Rows, needed
from probreg.data.table import Table
from probreg.errors import DataError, warn
from probreg.inference import student
from probreg.inference.bands import Bands, bands, bands_by_block, half_width
from probreg.inference.estimates import Estimates

SCORES = ("log_score", "crps", "rmse", "coverage")

_MEAN_COLUMNS = ["mean", "mean_se", "mean_lower", "mean_upper"]
_NOISE_COLUMNS = ["noise_sd", "lower", "upper"]
_FAR = 10.0
_WITHOUT_NOISE = " The variance model needs it; pass noise=False to predict the mean alone."


def predict(
    estimates: Estimates, new: Any, columns: Any, level: float, noise: bool
) -> pd.DataFrame:
    check_probability("level", level)
    if is_dask_frame(new):
        return cast("pd.DataFrame", _predict_lazily(estimates, new, columns, level, noise))
    table = estimates.design.table(new, columns)
    (X, Z), names = _inputs(estimates, table, noise), _MEAN_COLUMNS + _NOISE_COLUMNS * noise
    values = np.empty((len(names), len(table)))
    for rows, found in bands_by_block(estimates, X, Z):
        values[:, rows] = _with_limits(estimates, found, (1 + level) / 2, noise)
    if Z is not None:
        _warn_of_extrapolation(estimates, values[names.index("noise_sd")], Z, table.index)
    return pd.DataFrame(values.T, table.index, names, copy=False)


def _with_limits(estimates: Estimates, found: Bands, upper: float, noise: bool) -> list[Array]:
    half = half_width(estimates, upper, found.mean_se, found.mean_df)
    values = [found.mean, found.mean_se, found.mean - half, found.mean + half]
    if noise:
        half = half_width(estimates, upper, found.se, found.df)
        values += [found.noise_sd, found.mean - half, found.mean + half]
    return values


def _predict_lazily(estimates: Estimates, new: Any, columns: Any, level: float, noise: bool) -> Any:
    if columns is not None:
        raise DataError("columns= cannot go with a Dask frame. Put those columns in the frame.")
    design, header = estimates.design, header_of(new)
    header.require(design.mean.columns)
    header.require(design.noise.columns * noise, _WITHOUT_NOISE)
    names = _MEAN_COLUMNS + _NOISE_COLUMNS * noise
    meta = pd.DataFrame(columns=names, index=header.index, dtype=float)
    return new.map_partitions(_Predictor(estimates, level, noise), meta=meta)


class _Predictor:
    """What each worker calls on its partitions."""

    def __init__(self, estimates: Estimates, level: float, noise: bool) -> None:
        self.estimates, self.level, self.noise = estimates, level, noise

    def __call__(self, partition: pd.DataFrame) -> pd.DataFrame:
        return predict(self.estimates, partition, None, self.level, self.noise)


def new_bands(estimates: Estimates, table: Table, noise: bool) -> Bands:
    X, Z = _inputs(estimates, table, noise)
    found = bands(estimates, X, Z)
    if Z is not None:
        _warn_of_extrapolation(estimates, found.noise_sd, Z, table.index)
    return found


def _inputs(estimates: Estimates, table: Table, noise: bool) -> tuple[Array, Array | None]:
    design = estimates.design
    table.require(design.noise.columns * noise, _WITHOUT_NOISE)
    with np.errstate(all="ignore"):
        X = encode_with_holes(design.mean, table)
        return X, _noise_inputs(design.noise, table) if noise else None


def _noise_inputs(encoder: Encoder, table: Table) -> Array:
    try:
        return encode_with_holes(encoder, table)
    except DataError as error:
        raise DataError(f"{error} To predict the mean alone, pass noise=False.") from None


def _warn_of_extrapolation(estimates: Estimates, sd: Array, Z: Array, index: pd.Index) -> None:
    low, high = estimates.goodness.lowest_sd, estimates.goodness.highest_sd
    far = (sd < low / _FAR) | (sd > high * _FAR)
    if caution := estimates.noise.caution(Z):
        warn(caution)
    elif far.any():
        warn(
            f"The noise sd of {rows_where(far, index)} is over ten times outside its fitted range "
            f"({low:.4g} to {high:.4g}). Those intervals rest on extrapolating the variance model."
        )


def score(estimates: Estimates, data: Any, y: Any, columns: Any, level: float) -> pd.Series[float]:
    check_probability("level", level)
    if is_dask_frame(data) and estimates.design.formula and y is None and columns is None:
        return _score_partitions(estimates, data, level)
    return average_scores(row_scores(estimates, scored_block(estimates, data, y, columns), level))


def _score_partitions(estimates: Estimates, frame: Any, level: float) -> pd.Series[float]:
    def totals(block: Block) -> tuple[Array, int]:
        return row_scores(estimates, block, level).sum(axis=1, keepdims=True), len(block)

    design = estimates.design
    header_of(frame).require(design.columns)
    with partitions_of(frame, design.columns) as tables:
        sums, n = tables.map(design.usable).map(design.block).reduce(totals, add_each)
    return average_scores(sums / n)


def scored_block(estimates: Estimates, data: Any, y: Any, columns: Any) -> Block:
    """Read rows that have a response, by the fit's own rules."""
    design = estimates.design
    with np.errstate(all="ignore"):
        table = design.usable(design.table_with_response(data, y, columns))
        if not len(table):
            raise no_rows_error()
        return design.block(table)


def row_scores(estimates: Estimates, block: Block, level: float) -> Array:
    """Return each row's log density, CRPS, squared error and whether it is covered."""
    found = bands(estimates, block.X, block.Z)
    error = block.y - found.mean
    if estimates.optimum.exact:  # it has no predictive distribution
        return np.array([error * np.nan, error * np.nan, error**2, error * np.nan])
    t, half = error / found.se, half_width(estimates, (1 + level) / 2, found.se, found.df)
    log_density = student.log_density(t, found.df) - np.log(found.se)
    return np.array(
        [log_density, found.se * student.crps(t, found.df), error**2, abs(error) <= half]
    )


def average_scores(by_row: Array) -> pd.Series[float]:
    means = by_row.mean(axis=1)
    means[2] = np.sqrt(means[2])
    return pd.Series(means, index=list(SCORES))


def fitted_rows(estimates: Estimates, block: Block) -> tuple[Array, Array]:
    """Return the mean and the noise sd of each fitted row."""
    optimum, noise = estimates.optimum, estimates.noise
    means, sds = [], []
    for part in block.split(2**13):
        means.append(optimum.mean(part.X))
        sds.append(np.exp(noise.log_variance(optimum.theta, noise.features(part.Z, means[-1])) / 2))
    return np.concatenate(means), np.concatenate(sds)


def simulate(
    estimates: Estimates, rows: Rows | None, new: Any, columns: Any, draws: int, seed: Seed
) -> pd.DataFrame:
    check_count("draws", draws)
    if new is None:
        if columns is not None:
            raise DataError("columns= goes with new rows. Pass those too, or neither.")
        block = needed(rows, "simulate without new rows").block
        (mean, sd), index = fitted_rows(estimates, block), block.index
    else:
        table = estimates.design.table(new, columns)
        table.require(estimates.design.noise.columns)
        found = new_bands(estimates, table, noise=True)
        mean, sd, index = found.mean, found.noise_sd, table.index
    responses = mean + sd * generator(seed).standard_normal((draws, len(mean)))
    return pd.DataFrame(responses.T, index=index, columns=pd.RangeIndex(draws, name="draw"))
