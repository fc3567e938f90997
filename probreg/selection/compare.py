"""Rank fits of the same rows."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from probreg.checks.candidates import Candidate, Flaw
from probreg.checks.noise_evidence import Noise, NoiseEvidence
from probreg.design.blocks import Block
from probreg.design.response_scale import response_of
from probreg.errors import DataError, FitError
from probreg.fit import Fit
from probreg.inference.response_sums import log_jacobian
from probreg.prediction.scores import average_scores, row_scores, scored_block
from probreg.report.figures.plots import plot_side_by_side
from probreg.report.page import Page, decimals
from probreg.report.ranked_fits import TIE, Standings
from probreg.report.side_by_side import side_by_side
from probreg.report.verdict import verdict_page
from probreg.selection.comparable import finite_jacobian, log_jacobians
from probreg.tables.table import read_once

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The outcome of `compare` or `compare_variances`. Printing it gives the verdict.

    Attributes
    ----------
    table
        A row a fit, best first: ``loglik, n_params, aic, aicc, bic, delta``, and with a
        holdout ``log_score, crps, rmse, coverage``. ``delta`` is the distance from the first
        row, in AICc or, with a holdout, in ``log_score``.
    ties
        The names of the fits within 2 of the lowest finite AICc.
    best
        The name of the tied fit with fewest parameters; with a holdout, the highest scoring.
        A fit whose noise has collapsed onto a few rows is passed over, and `compare_variances`
        passes over others too. `best` may then lie outside `ties`, and the verdict says why.
    fits
        Every fit, by name.
    skipped
        Why `compare_variances` could not fit a model, by name.
    """

    table: pd.DataFrame
    ties: list[str]
    best: str
    fits: dict[str, Fit]
    skipped: dict[str, str] = field(default_factory=dict)
    _column: str | None = None
    _is_search: bool = False
    _barred: tuple[str, ...] = ()

    @property
    def noise(self) -> Noise | None:
        """``"varies"``, ``"unclear"`` or ``"constant"``.

        It is None without the rows, or if no constant fit and rival share a mean.
        """
        return self._evidence.noise if self._evidence else None

    @property
    def p_value(self) -> float:
        """Of the test behind `noise`, which allows for the number of candidates; or else NaN."""
        return self._evidence.test.p_value if self._evidence and self.noise else np.nan

    def coef_table(
        self, *, level: float = 0.95, cov: str = "adjusted", cluster: Any = None
    ) -> pd.DataFrame:
        """Stack every fit's `Fit.coef_table`, indexed by model and coefficient."""
        tables = [f.coef_table(level=level, cov=cov, cluster=cluster) for f in self.fits.values()]
        pairs = [(name, k) for name, t in zip(self.fits, tables, strict=True) for k in t.index]
        index = pd.MultiIndex.from_tuples(pairs, names=["model", "coefficient"])
        return pd.concat(tables).set_axis(index)

    def side_by_side(self, *, cov: str = "adjusted", cluster: Any = None) -> pd.DataFrame:
        """Tabulate the fits as text, a column each: estimates with their errors beneath.

        The noise, the rows and AICc follow. Write it with ``to_latex``, ``to_markdown`` or
        ``to_html``, in all of which names stay text.
        """
        fits = {name: (fit._estimates, fit._rows) for name, fit in self.fits.items()}
        return side_by_side(fits, self.table["aicc"], cov, cluster)

    def plot(self, fig: Figure | None = None) -> Figure:
        """Draw each fit's data and bands, side by side."""
        measure, places = ("log score", 3) if "log_score" in self.table else ("AICc", 1)
        panels = {}
        for name in self.table.index:
            fit, delta = self.fits[name], float(self.table["delta"][name])
            note = f"{measure} worse by {decimals(delta, places)}" if 0 < delta < np.inf else ""
            if name == self.best:
                note = "best"
            panels[f"{name}\n{note}"] = fit._estimates, fit._rows
        return plot_side_by_side(panels, fig)

    def __str__(self) -> str:
        return self._page.text()

    def __repr__(self) -> str:
        tied = len([name for name in self.ties if name != self.best])
        return f"<Comparison of {len(self.fits)} fits: best {self.best!r}, {tied} tied with it>"

    def _repr_html_(self) -> str:
        return self._page.html()

    @cached_property
    def _page(self) -> Page:
        standings = Standings(
            table=self.table,
            ties=self.ties,
            best=self.best,
            fits=self._candidates,
            models={name: fit.model for name, fit in self.fits.items()},
            barred=self._barred,
            skipped=self.skipped,
            evidence=self._evidence,
            is_search=self._is_search,
            column=self._column,
        )
        return verdict_page(standings)

    @cached_property
    def _candidates(self) -> dict[str, Candidate]:
        return {name: Candidate(fit._estimates, fit._rows) for name, fit in self.fits.items()}

    @cached_property
    def _evidence(self) -> NoiseEvidence | None:
        candidates = self._candidates
        return NoiseEvidence.among({k: candidates[k] for k in [self.best, *self.table.index]})


def compare(fits: Mapping[str, Fit], *, holdout: Any = None, columns: Any = None) -> Comparison:
    """Rank fits by AICc, or by how well they predict held-out rows.

    Parameters
    ----------
    fits
        Fits by name, all of the same rows, response and censoring, and by the same method unless
        one has a prior. They may take one column under different ones of ``log``, ``log10``,
        ``log2``, ``log1p`` and ``sqrt``, or none. The table is then on that column's own scale.
    holdout
        Rows that none was fitted to: a table, or ``(X, y)`` for fits of arrays.
    columns
        More per-row values for the holdout, as in `GaussianLinearModel.fit`.

    Examples
    --------
    >>> data = pr.datasets.engel()
    >>> constant = pr.GaussianLinearModel("foodexp ~ income").fit(data)
    >>> growing = pr.GaussianLinearModel("foodexp ~ income", pr.Power("income")).fit(data)
    >>> pr.compare({"constant": constant, "growing": growing}).best
    'growing'
    """
    comparison = ranked_fits(fits, holdout, columns)
    return comparison if holdout is not None else barring(comparison, flaws=["collapsed"])


def ranked_fits(fits: Mapping[str, Fit], holdout: Any = None, columns: Any = None) -> Comparison:
    column, jacobians = log_jacobians(fits)
    names = pd.Index(list(fits), dtype=object, tupleize_cols=False)
    table = pd.DataFrame(list(map(_criteria, fits.values(), jacobians)), index=names)
    table["delta"] = _behind(table)
    table = table.sort_values("aicc", kind="stable")
    ties = list(table.index[table["delta"] <= TIE])
    if holdout is None:
        leaders = _simplest_of_tied(table)
    else:
        table = table.join(_scores(fits, holdout, columns, bool(column)).set_axis(names))
        table = table.sort_values("log_score", ascending=False, kind="stable")
        table["delta"] = table["log_score"].max() - table["log_score"]
        leaders = list(table.dropna(subset="log_score").index)
    if not leaders:
        raise FitError(
            "No fit can be ranked: each is exact, or has too few rows for AICc (it needs two more "
            "than there are parameters). Add rows, or compare simpler models."
        )
    return Comparison(table=table, ties=ties, best=leaders[0], fits=dict(fits), _column=column)


def barring(comparison: Comparison, flaws: Collection[Flaw]) -> Comparison:
    """Choose the best again, from the fits that have none of these flaws, if there are any."""
    barred = [name for name, fit in comparison._candidates.items() if fit.flaw in flaws]
    leaders = _simplest_of_tied(comparison.table[~comparison.table.index.isin(barred)])
    return replace(comparison, best=leaders[0], _barred=tuple(barred)) if leaders else comparison


def _behind(table: pd.DataFrame) -> pd.Series[float]:
    aicc = table["aicc"]
    return aicc - float(aicc.where(np.isfinite(aicc)).min())


def _simplest_of_tied(table: pd.DataFrame) -> list[str]:
    return list(table[_behind(table) <= TIE].sort_values("n_params", kind="stable").index)


def _criteria(fit: Fit, jacobian: float) -> dict[str, float]:
    names = ("loglik", "n_params", "aic", "aicc", "bic")
    if not fit._estimates.optimum.exact:
        criteria = {name: getattr(fit, name) - 2 * jacobian for name in ("aic", "aicc", "bic")}
        return {"loglik": fit.loglik + jacobian, "n_params": fit.n_params, **criteria}
    aicc = np.inf if fit.n_obs <= fit.n_params + 1 else np.nan
    return {**dict.fromkeys(names, np.nan), "n_params": fit.n_params, "aicc": aicc}


def _scores(fits: Mapping[str, Fit], holdout: Any, columns: Any, rescale: bool) -> pd.DataFrame:
    is_pair = isinstance(holdout, tuple | list) and len(holdout) == 2
    data, y = holdout if is_pair else (holdout, None)
    data, y, columns = map(read_once, (data, y, columns))
    scores = []
    first = None
    for name, fit in fits.items():
        block = scored_block(fit._estimates, data, y, columns)
        if first is not None and not block.index.equals(first):
            raise DataError(
                f"The fits would be scored on different holdout rows ({len(first):,} and "
                f"{len(block):,}), as they drop different ones. Remove the incomplete rows first."
            )
        found = average_scores(row_scores(fit._estimates, block, 0.95))
        scores.append(_on_column_scale(found, name, fit, block) if rescale else found)
        first = block.index
    return pd.DataFrame(scores)


def _on_column_scale(
    scores: pd.Series[float], name: str, fit: Fit, block: Block
) -> pd.Series[float]:
    """The log score takes the Jacobian. The two scores in the response's units are left blank."""
    response = response_of(fit._estimates.design)
    if not (response and response.transform):
        return scores
    jacobian = finite_jacobian(log_jacobian(response, block), name, response.column)
    scores["log_score"] += jacobian / len(block)
    scores[["crps", "rmse"]] = np.nan
    return scores
