"""A fit's mean and noise, written as equations."""

from __future__ import annotations

import numpy as np

from probreg.checks.faults.variables import terms_of
from probreg.formula.expression import CURVES
from probreg.inference.estimates import Estimates
from probreg.inference.linear.coefficients import moves
from probreg.report.page import number

_TERMS_SHOWN = 6
_COEFFICIENTS_SHOWN = 4

_LEAST_MOVE = 0.05
"""In standard errors: less than this prints as no move."""


def describe_mean(estimates: Estimates) -> str:
    design = estimates.design
    if design.formula:
        return design.formula.strip()
    terms = [*(() if design.mean.intercept else ("0",)), *design.mean.names] or ["1"]
    shown = terms if len(terms) <= _TERMS_SHOWN else [*terms[:3], "...", terms[-1]]
    return f"{design.response.names[0]} ~ {' + '.join(shown)}"


def noise_equation(estimates: Estimates) -> str:
    return estimates.noise.equation.written(estimates.density.scale_word)


def plain_coefficients(estimates: Estimates) -> list[str]:
    """Name those that mean something alone, as a spline's or a polynomial's do not."""
    curves = [f.label for f in terms_of(estimates.design).factors if f.function in CURVES]
    return [name for name in estimates.names if not any(curve in name for curve in curves)]


def fitted_mean(estimates: Estimates) -> str | None:
    """Write the mean with its coefficients, if it is short and they are plain."""
    names = estimates.names
    if len(names) > _COEFFICIENTS_SHOWN or len(plain_coefficients(estimates)) < len(names):
        return None
    text = ""
    for name, value in zip(names, estimates.optimum.coef, strict=True):
        sign = "-" if value < 0 else "+"
        text += f" {sign} {number(abs(value), 4)}" if text else number(value, 4)
        text += "" if name == "Intercept" else f" * {name}"
    return f"{estimates.design.response.names[0]} = {text}"


def fitted_noise(estimates: Estimates) -> str:
    """Put the estimates into the noise's equation. If it is long or a spline, give its range."""
    equation, spread = estimates.noise.equation, estimates.density.scale_word
    names = estimates.noise.parameters.names
    values = dict(zip(names, estimates.variance_values, strict=False))  # which leaves out nu
    unplaced = [
        f"{name} = {number(values[name], 3)}" for name in names if name not in equation.symbols
    ]
    if not equation.is_plain or len(unplaced) > _TERMS_SHOWN:
        sums = estimates.statistics
        what = "an sd" if spread == "sd" else f"a {spread}"
        return f"{what} from {number(sums.lowest_sd, 3)} to {number(sums.highest_sd, 3)}"
    if unplaced and not equation.symbols:
        return ", ".join(unplaced)
    return ", ".join([equation.written(spread, values), *unplaced])


def noise_range(estimates: Estimates) -> str:
    low, high = (
        number(sd, 3) for sd in (estimates.statistics.lowest_sd, estimates.statistics.highest_sd)
    )
    return low if low == high else f"from {low} to {high}"


def coefficient_move(before: Estimates, after: Estimates) -> str | None:
    """Describe the plain slope that moves by most standard errors, and its interval."""
    table = moves(before, after).dropna()
    names = [name for name in table.index if name in plain_coefficients(after)]
    slopes = [name for name in names if name != "Intercept"] if len(table) > 1 else names
    if not slopes:
        return None
    name, (first, second, shift, widening) = slopes[0], table.loc[slopes[0]]
    times = f"{widening:.2f}" if widening >= 1 else f"{widening:#.2g}"
    width = f"interval is {times} times as wide"
    if shift < _LEAST_MOVE:
        return f"the coefficients stay as they are, and for {name} the {width}"
    digits = int(
        np.clip(np.log10(abs(first / (second - first)) + 1) + 2, 3, 15)
    )  # enough to show it
    verb = "moves most," if len(slopes) > 1 else "moves"
    return (
        f"the coefficient of {name} {verb} from {number(first, digits)} "
        f"to {number(second, digits)} ({shift:,.1f} standard errors), and its {width}"
    )
