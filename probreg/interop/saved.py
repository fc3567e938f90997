"""Saved fits: versioned JSON that holds the estimates and no rows."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import uuid
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from probreg.arrays import Array
from probreg.data import limits
from probreg.data.centring import Centring
from probreg.errors import DataError
from probreg.inference.estimates import Estimates, Kept
from probreg.inference.goodness import Goodness
from probreg.inference.uncertainty import Uncertainty
from probreg.interop import saved_design
from probreg.interop.saved_design import typed
from probreg.solvers.optimum import Optimum

FORMAT = "probreg-fit"
VERSION = 1

# Each array's shape: p coefficients, k of them not the intercept, q variance parameters,
# and t for the trace's columns.
_OPTIMUM = {
    "coef": "p",
    "centred": "p",
    "theta": "q",
    "expected": "pp",
    "observed": "pp",
    "trace": "*t",
}
_UNCERTAINTY = {
    "root": "pp",
    "inflation": "pp",
    "theta": "q",
    "W": "qq",
    "moments": "qpp",
    "df": "",
}
_KEPT = {"variance_limits": "q2", "sandwiches": "4pp", "restricted_loglik": ""}


def check_saveable(estimates: Estimates) -> None:
    saved_design.check_formulas(estimates.design.formula, estimates.variance)


def save(estimates: Estimates, path: str | os.PathLike[str]) -> None:
    document = _write(estimates)
    content = json.dumps({**document, "sha256": _checksum(document)}, allow_nan=False).encode()
    _check_size(len(content), "The fit would take")
    _parse(content, "The fit cannot be saved: its file")
    _replace(Path(path).resolve(), content)


def load(path: str | os.PathLike[str]) -> Estimates:
    with Path(path).open("rb") as file:
        _check_size(os.fstat(file.fileno()).st_size, f"{path} has")
        return _parse(file.read(limits.SAVED_BYTES), str(path))


def _check_size(size: int, subject: str) -> None:
    if size > limits.SAVED_BYTES:
        raise DataError(
            f"{subject} {size:,} bytes, and the limit for a saved fit is {limits.SAVED_BYTES:,}. "
            "Save a fit with fewer coefficients or variance parameters."
        )


def _replace(path: Path, content: bytes) -> None:
    """Write beside the target and then swap, so that a failure leaves the old file whole."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.is_file():
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def _checksum(document: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def _write(estimates: Estimates) -> dict[str, Any]:
    optimum, kept = estimates.optimum, estimates.kept
    assert kept is not None
    return {
        "format": FORMAT,
        "version": VERSION,
        "formula": estimates.design.formula,
        "variance": saved_design.write_variance(estimates.variance),
        "method": estimates.method,
        "n_obs": estimates.n_obs,
        "n_dropped": estimates.n_dropped,
        "design": saved_design.write_design(estimates.design),
        "survey": {name: _numbers(values) for name, values in estimates.survey.items()},
        "optimum": {
            **_write_arrays(optimum, _OPTIMUM),
            "shift": _numbers(optimum.centring.shift),
            "solver": optimum.solver,
            "converged": bool(optimum.converged),
            "exact": bool(optimum.exact),
        },
        "uncertainty": _write_arrays(estimates.uncertainty, _UNCERTAINTY),
        "goodness": {name: _numbers(value) for name, value in asdict(estimates.goodness).items()},
        "kept": {**_write_arrays(kept, _KEPT), "response_digest": kept.response_digest},
    }


def _write_arrays(record: object, shapes: dict[str, str]) -> dict[str, Any]:
    values = {name: getattr(record, name) for name in shapes}
    return {name: None if value is None else _numbers(value) for name, value in values.items()}


def _numbers(values: Array | float) -> Any:
    """JSON has no NaN or infinity, so those are written as text."""
    array = np.asarray(values, dtype=float)
    if np.isfinite(array).all():
        return array.tolist()
    return np.where(np.isfinite(array), array.astype(object), array.astype(str)).tolist()


def _parse(content: bytes, name: str) -> Estimates:
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise DataError(
            f"{name} is not complete JSON: it may be cut short, or not be a saved fit. "
            "Restore it, or save the fit again."
        ) from error
    _check_header(document, name)
    try:
        with np.errstate(all="ignore"):
            estimates = _read(document)
        if document.pop("sha256") != _checksum(document):
            raise ValueError("its contents do not match its checksum")
    except DataError as error:
        raise DataError(f"{name} cannot be loaded. {error}") from error
    except Exception as error:  # whatever is wrong with the file, the remedy is the same
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DataError(
            f"{name} is damaged or has been edited: {cause}. Restore it, or save the fit again."
        ) from error
    return estimates


def _check_header(document: Any, name: str) -> None:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise DataError(f"{name} is not a saved probreg fit. Pass a file that Fit.save wrote.")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise DataError(f"{name} is damaged: it has no format version. Save the fit again.")
    if version > VERSION:
        raise DataError(
            f"{name} has format version {version}, newer than the version {VERSION} that this "
            "probreg reads. Upgrade probreg."
        )


def _read(document: dict[str, Any]) -> Estimates:
    formula = None if document["formula"] is None else typed(document["formula"], str)
    variance = saved_design.read_variance(document["variance"])
    saved_design.check_formulas(formula, variance)
    design = saved_design.read_design(document["design"], formula, variance)
    survey = {name: np.array(values, dtype=float) for name, values in document["survey"].items()}
    p, q = len(design.mean.labels), variance._bind(design.noise, survey).size
    sizes = {"p": p, "k": len(design.mean.names), "q": q, "t": 1 + p + q, "2": 2, "4": 4, "*": -1}
    saved, n = document["optimum"], typed(document["n_obs"], int)
    if document["method"] not in ("ml", "reml") or not 0 < p <= n < 2**63:
        raise ValueError("its method or its number of rows is wrong")
    optimum = Optimum(
        Centring(_array(saved["shift"], "k", sizes), design.mean.intercept),
        solver=typed(saved["solver"], str),
        converged=typed(saved["converged"], bool),
        exact=typed(saved["exact"], bool),
        **_read_arrays(saved, _OPTIMUM, sizes),
    )
    uncertainty = Uncertainty(**_read_arrays(document["uncertainty"], _UNCERTAINTY, sizes))
    goodness = Goodness(**{k: _array(v, "", sizes) for k, v in document["goodness"].items()})
    digest = typed(document["kept"]["response_digest"], str)
    kept = Kept(response_digest=digest, **_read_arrays(document["kept"], _KEPT, sizes))
    counts = n, typed(document["n_dropped"], int)
    return Estimates(
        design, variance, survey, document["method"], *counts, optimum, uncertainty, goodness, kept
    )


def _read_arrays(
    saved: dict[str, Any], shapes: dict[str, str], sizes: dict[str, int]
) -> dict[str, Any]:
    absent = {name for name in ("moments", "df") if saved.get(name) is None}
    return {
        k: None if k in absent else _array(saved[k], shape, sizes) for k, shape in shapes.items()
    }


def _array(saved: Any, shape: str, sizes: dict[str, int]) -> Any:
    array, wanted = np.array(saved, dtype=float), [sizes[axis] for axis in shape]
    if saved is None or (not array.size and all(wanted)):
        raise ValueError("some of its numbers are missing")
    return array.reshape(wanted) if shape else array.item()
