"""The reader of format version 1.

It is frozen: its keys are literal, and stay as they are whatever the records come to be called.
Below, ``p`` counts the coefficients and ``q`` the variance parameters.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from probreg import variance as models
from probreg.design.centring import Centring
from probreg.design.design import Design
from probreg.design.encoders import Encoder, GroupEncoder, NumberEncoder
from probreg.design.terms import TermEncoder
from probreg.formula.evaluation import State
from probreg.formula.parsing import Terms, parse
from probreg.inference.estimates import Estimates
from probreg.inference.precomputed import Precomputed
from probreg.inference.statistics import FitStatistics
from probreg.inference.uncertainty import Uncertainty
from probreg.likelihood.moments import DenseMoments
from probreg.saving.allow_list import check_formulas
from probreg.saving.values import (
    read_array,
    read_levels,
    read_number,
    read_scalar,
    read_texts,
    typed,
)
from probreg.solvers.optimum import Optimum
from probreg.variance.base import VarianceModel

VARIANCE_MODELS = {
    "ByGroup": models.ByGroup,
    "Constant": models.Constant,
    "ConstantPlusProportional": models.ConstantPlusProportional,
    "Known": models.Known,
    "KnownPlusScatter": models.KnownPlusScatter,
    "LogLinear": models.LogLinear,
    "Power": models.Power,
    "PowerOfMean": models.PowerOfMean,
    "Weighted": models.Weighted,
}
"""A file's arguments to each are its public ones, which keep their names."""


def read(document: dict[str, Any]) -> Estimates:
    formula = None if document["formula"] is None else typed(document["formula"], str)
    variance = read_variance(document["variance"])
    check_formulas(formula, variance)
    design = read_design(document["design"], formula, variance)
    learnt = {name: np.array(values, dtype=float) for name, values in document["survey"].items()}
    n = typed(document["n_obs"], int)
    p = len(design.mean.labels)
    q = variance._bind(design.noise, learnt).size
    if document["method"] not in ("ml", "reml") or not 0 < p <= n < 2**63:
        raise ValueError("its method or its number of rows is wrong")
    return Estimates(
        design=design,
        variance=variance,
        learnt=learnt,
        method=document["method"],
        n_obs=n,
        n_dropped=typed(document["n_dropped"], int),
        optimum=read_optimum(document["optimum"], design, q),
        uncertainty=read_uncertainty(document["uncertainty"], p, q),
        statistics=read_statistics(document["goodness"]),
        precomputed=read_precomputed(document["kept"], p, q),
    )


def read_variance(saved: dict[str, Any]) -> VarianceModel:
    if typed(saved["kind"], str) not in VARIANCE_MODELS:
        raise ValueError(f"{saved['kind']!r} is not a variance model")
    model: VarianceModel = VARIANCE_MODELS[saved["kind"]](**typed(saved["arguments"], dict))
    return model


def read_optimum(saved: dict[str, Any], design: Design, q: int) -> Optimum:
    p = len(design.mean.labels)
    shift = read_array(saved["shift"], len(design.mean.names))
    return Optimum(
        centring=Centring(shift=shift, intercept=design.mean.intercept),
        coef=read_array(saved["coef"], p),
        centred=read_array(saved["centred"], p),
        theta=read_array(saved["theta"], q),
        expected=read_array(saved["expected"], p, p),
        observed=read_array(saved["observed"], p, p),
        solver=typed(saved["solver"], str),
        converged=typed(saved["converged"], bool),
        trace=read_array(saved["trace"], -1, 1 + p + q),
        exact=typed(saved["exact"], bool),
    )


def read_uncertainty(saved: dict[str, Any], p: int, q: int) -> Uncertainty:
    moments = saved["moments"]
    return Uncertainty(
        R_inverse=read_array(saved["root"], p, p),
        inflation=read_array(saved["inflation"], p, p),
        theta=read_array(saved["theta"], q),
        W=read_array(saved["W"], q, q),
        moments=None if moments is None else DenseMoments(read_array(moments, q, p, p)),
        df=None if saved["df"] is None else read_scalar(saved["df"]),
    )


def read_statistics(saved: dict[str, Any]) -> FitStatistics:
    return FitStatistics(
        rss=read_scalar(saved["rss"]),
        chi2=read_scalar(saved["chi2"]),
        r_squared=read_scalar(saved["r_squared"]),
        lowest_sd=read_scalar(saved["lowest_sd"]),
        highest_sd=read_scalar(saved["highest_sd"]),
    )


def read_precomputed(saved: dict[str, Any], p: int, q: int) -> Precomputed:
    return Precomputed(
        variance_limits=read_array(saved["variance_limits"], q, 2),
        sandwiches=read_array(saved["sandwiches"], 4, p, p),
        restricted_loglik=read_scalar(saved["restricted_loglik"]),
        response_digest=typed(saved["response_digest"], str),
    )


def read_design(saved: dict[str, Any], formula: str | None, variance: VarianceModel) -> Design:
    response, mean = unlearnt_encoders(saved, formula)
    design = Design(
        formula=formula,
        response=read_encoder(saved["response"], response),
        mean=read_encoder(saved["mean"], mean),
        noise=read_encoder(saved["noise"], variance._encoder()),
        missing=saved["missing"],
        span=_read_span(saved["span"]),
    )
    if len(design.response.names) != 1 or design.missing not in ("raise", "drop"):
        raise ValueError("the response or the rule for missing values is wrong")
    return design


def unlearnt_encoders(saved: dict[str, Any], text: str | None) -> tuple[Encoder, Encoder]:
    """Return the response's and the mean's encoder, as they were before they saw any rows."""
    if text is None:
        columns = read_texts(saved["mean"]["columns"])
        mean = NumberEncoder(columns, intercept=typed(saved["mean"]["intercept"], bool))
        return NumberEncoder(read_texts(saved["response"]["columns"])), mean
    formula = parse(text)
    if formula.response is None:
        raise ValueError("the formula has no response")
    response = TermEncoder(Terms(((formula.response,),), intercept=False))
    return response, TermEncoder(formula.terms(read_texts(saved["mean"]["dot"])))


def read_encoder(saved: dict[str, Any], encoder: Encoder) -> Encoder:
    """Give an encoder back what it learnt."""
    if read_texts(saved["columns"]) != encoder.columns or saved["intercept"] != encoder.intercept:
        raise ValueError("its columns are not those of its formula")
    if isinstance(encoder, GroupEncoder):
        return replace(encoder, levels=read_levels(saved["levels"]))
    if not isinstance(encoder, TermEncoder):
        return encoder
    states = {k: tuple(map(_read_state, typed(v, list))) for k, v in saved["states"].items()}
    wanted = {f.label: len(f.transforms) for f in encoder.terms.factors if f.transforms}
    numeric = read_texts(saved["numeric"])
    if {k: len(v) for k, v in states.items()} != wanted or set(numeric) - set(encoder.columns):
        raise ValueError("what it learnt does not match its formula")
    return TermEncoder(
        terms=encoder.terms,
        states=states,
        levels={label: read_levels(values) for label, values in saved["levels"].items()},
        quantities=numeric,
        learnt_names=read_texts(saved["names"]),
    )


def _read_span(saved: Any) -> tuple[float, float] | None:
    return (read_number(saved[0]), read_number(saved[1])) if saved else None


def _read_state(saved: Any) -> State:
    return {key: _state_value(key, value) for key, value in typed(saved, dict).items()}


def _state_value(key: str, value: Any) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, dict):  # a polynomial's recurrence, by degree
        return {int(degree): read_number(term) for degree, term in value.items()}
    if key == "constraints":
        return np.array([[read_number(entry) for entry in row] for row in value])
    return [read_number(knot) for knot in value] if key == "knots" else read_number(value)
