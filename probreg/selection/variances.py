"""Try the variance models that suit a formula."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal, get_args

from probreg.checks.candidates import Candidate, Flaw, are_equal, plainest_first, variances_along
from probreg.design.design import Design
from probreg.design.priors import Ridge
from probreg.design.terms import TermEncoder
from probreg.errors import DataError, ProbregError, collected_warnings, warn
from probreg.fit import Fit
from probreg.formula.expression import Term
from probreg.formula.smooths import SmoothFactor
from probreg.model import GaussianLinearModel, LinearModel
from probreg.progress import progress
from probreg.selection.compare import Comparison, barring, ranked_fits
from probreg.tables.numeric_text import quoted
from probreg.tables.table import read_once
from probreg.variance import ByGroup, Constant, LogLinear, PowerOfMean
from probreg.variance.base import VarianceModel

_MOST_CURVES = 3
"""A smooth noise is slow to fit, so a mean of many predictors does not get one in each."""

_LONGEST_NAME = 40
"""Characters of terms that a `LogLinear` candidate's name spells out."""


def compare_variances(
    formula: str | LinearModel, data: Any, *, missing: Literal["raise", "drop"] = "raise"
) -> Comparison:
    """Answer "is my noise constant, and which model should I use?".

    Fits by ML, and compares: ``"constant"``; `LogLinear` in the mean's terms; `PowerOfMean`;
    `ByGroup` for each predictor that is categorical or has two values; and `Power` and
    `ConstantPlusProportional` for each numeric one that is not negative. Any that cannot be
    fitted is in ``skipped``. Where the mean has a prior, `PowerOfMean` gives way to candidates that
    have one too: a smooth noise, and `Ridge` on all the terms.

    ``best`` is ``"constant"`` if ``noise`` is. Otherwise it goes by AICc, but is never a fit whose
    noise has collapsed, or a `PowerOfMean` that lets the spread steer the mean. Print the result:
    if the mean bends or a row is bad, it gives the advice of `Fit.check` instead.

    Parameters
    ----------
    formula
        The mean, or a model. All of a model is kept but its variance.
    missing
        ``"drop"`` leaves out rows with a missing value.

    Examples
    --------
    >>> comparison = pr.compare_variances("foodexp ~ income", pr.datasets.engel())
    >>> comparison.best
    'PowerOfMean'
    """
    model, data = _with_constant_noise(formula, missing), read_once(data)
    fits = {"constant": model.fit(data)}
    skipped = {}
    candidates = dict(_candidates(fits["constant"]._estimates.design))
    if not candidates:
        skipped["other variance models"] = "The mean has no predictors for the noise to depend on."
    with progress("Comparing", "variance models", len(candidates)) as bar:
        for name, variance in candidates.items():
            try:
                fits[name] = _fit(replace(model, variance=variance), data, fits["constant"])
            except ProbregError as error:
                skipped[name] = str(error)
            bar.update()
    comparison = replace(ranked_fits(fits), skipped=skipped, _is_search=True)
    return _with_best(barring(comparison, get_args(Flaw)))


def _with_constant_noise(given: object, missing: Literal["raise", "drop"]) -> LinearModel:
    if isinstance(given, str):
        return GaussianLinearModel(given, missing=missing)
    if not (isinstance(given, LinearModel) and given.formula):
        raise DataError(
            "compare_variances needs a formula such as 'y ~ x', or a model that has one. For fits "
            "of your own, use compare."
        )
    model = replace(given, variance=Constant())
    return model if missing == "raise" else replace(model, missing=missing)


def _fit(model: LinearModel, data: Any, constant: Fit) -> Fit:
    """Fit a candidate. One that can never be best is not worth the user's hearing its warnings."""
    with collected_warnings() as messages:
        fit = model._fit(data, like=constant._rows)
    if messages and not Candidate(fit._estimates, fit._rows).flaw:
        for message in messages:
            warn(message)
    return fit


def _with_best(comparison: Comparison) -> Comparison:
    """The test overrules AICc, and rounding does not decide between two spellings of one fit."""
    fits, best = comparison._candidates, comparison.best
    sound = [name for name in fits if name not in comparison._barred]
    equal = {
        name: fits[name] for name in sound if name == best or are_equal(fits[name], fits[best])
    }
    best = "constant" if comparison.noise == "constant" else plainest_first(equal)[0]
    chosen = replace(comparison, best=best)
    vars(chosen)["_evidence"] = comparison._evidence  # so that the test is not made again
    return chosen


def _candidates(design: Design) -> Iterator[tuple[str, VarianceModel]]:
    mean = design.mean
    assert isinstance(mean, TermEncoder)
    if not mean.columns:
        return
    lines = dict.fromkeys(map(_as_line, mean.terms.terms))
    terms = " + ".join(lines)
    label = terms if len(terms) <= _LONGEST_NAME else "all terms"
    yield f"LogLinear({label})", LogLinear(terms)
    if not design.has_priors:
        yield "PowerOfMean", PowerOfMean()
    else:
        if len(lines) > 1:
            yield f"LogLinear({label}, Ridge)", LogLinear(terms, prior=Ridge())
        yield from ((f"LogLinear({curve})", LogLinear(curve)) for curve in _curves(design))
    along = [
        (name, variance) for name in mean.columns for variance in variances_along(design, name)
    ]
    for name, variance in sorted(along, key=lambda pair: not isinstance(pair[1], ByGroup)):
        yield f"{type(variance).__name__}({name})", variance


def _as_line(term: Term) -> str:
    """A smooth stands for its straight line here, and is tried as a curve on its own."""
    if isinstance(term[0], SmoothFactor):
        return term[0].argument.text
    return ":".join(factor.text for factor in term)


def _curves(design: Design) -> list[str]:
    """A smooth in what the mean has a smooth in, or else in each of a few quantities."""
    mean = design.mean
    assert isinstance(mean, TermEncoder)
    assert design.predictors is not None
    smoothed = [smooth.factor.argument.operand for smooth in mean.smooths]
    quantities = [quoted(name) for name in mean.numeric if not design.predictors[name].levels]
    arguments = dict.fromkeys(smoothed or (quantities if len(quantities) <= _MOST_CURVES else ()))
    return [f"s({argument})" for argument in arguments]
