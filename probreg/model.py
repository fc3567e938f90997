"""The front door: a model's description, and fitting it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from operator import add
from os import PathLike
from typing import Any, ClassVar, Literal

import numpy as np

from probreg.arguments import check_choice, is_number
from probreg.design.blocks import Blocks
from probreg.design.censoring import CensoredCounts, Censoring
from probreg.design.design import (
    Design,
    array_design,
    check_response,
    formula_design,
    learn,
    with_columns,
)
from probreg.design.other_columns import OtherColumns
from probreg.design.priors import Prior, checked_prior
from probreg.design.rows import Rows
from probreg.errors import DataError, FitError
from probreg.fit import Fit, without_rows
from probreg.fitting import estimate
from probreg.formula.parsing import parse
from probreg.grouped.fit_each import fit_each
from probreg.grouped.fits import Fits
from probreg.grouped.groups import group_rows
from probreg.grouped.together import fit_together
from probreg.inference.estimates import Estimates
from probreg.likelihood.density import Density
from probreg.likelihood.evaluate import loglik_at
from probreg.likelihood.gaussian import Gaussian
from probreg.likelihood.student import LEAST_NU, Student
from probreg.saving import file as saved_file
from probreg.solvers.descent import GradientDescent
from probreg.tables.partitions import header_of, is_dask_frame, partitions_of
from probreg.tables.parts import InMemory, Parts, only_part
from probreg.tables.table import Table, as_table
from probreg.variance import Constant, LogLinear
from probreg.variance.base import VarianceModel

_SOLVERS = ("auto", "closed_form", "newton", "gd")


class _ByDefault(str):
    """A method that the user left out, which a model derived from this one chooses afresh."""


@dataclass(frozen=True, repr=False)
class LinearModel(ABC):
    """What the models share: a mean that is linear in its coefficients, and a variance model."""

    formula: str | None = None
    variance: VarianceModel | str | None = field(default_factory=Constant)
    _: KW_ONLY
    method: Literal["ml", "reml"] | None = None
    missing: Literal["raise", "drop"] = "raise"
    intercept: bool = True
    left_censored: str | None = None
    right_censored: str | None = None
    prior: Prior = field(default=None, hash=False)

    _density_class: ClassVar[type[Density]]
    """By this a fit finds its model again."""

    def __post_init__(self) -> None:
        self._censoring.check()
        check_choice("missing", self.missing, ("raise", "drop"))
        if not isinstance(self.intercept, bool | np.bool_):
            raise DataError(f"intercept={self.intercept!r} is not usable. Pass True or False.")
        if self.formula is not None:
            _check_formula(self.formula, self.intercept)
        object.__setattr__(self, "variance", _as_variance_model(self.variance))
        object.__setattr__(self, "prior", checked_prior(self.prior))
        if self.method is None or isinstance(self.method, _ByDefault):
            object.__setattr__(self, "method", _ByDefault("reml" if self._has_priors else "ml"))
        check_choice("method", self.method, ("ml", "reml"))
        if self._has_priors:
            self._check_priors()
        if self.method == "reml" and not self._variance._has_reml:
            raise DataError(
                "PowerOfMean has no REML fit, as its noise depends on the coefficients. "
                'Use method="ml", or Power of a column.'
            )

    def __repr__(self) -> str:
        optional = "left_censored", "right_censored", "prior"
        unset = [name for name in optional if not getattr(self, name)]
        options = (f"{name}={value!r}" for name, value in vars(self).items() if name not in unset)
        return f"{type(self).__name__}({', '.join(options)})"

    def fit(
        self,
        data: Any,
        y: Any = None,
        *,
        columns: Any = None,
        solver: str | GradientDescent = "auto",
    ) -> Fit:
        """Maximise the likelihood. The data are never changed.

        Parameters
        ----------
        data
            With a formula, a table: a pandas, polars, Arrow or Dask table, or a dict of
            columns. Without one, ``X``: rows by columns, a data frame, or one value a row.
            Unnamed columns are ``x0, x1, ...``.
        y
            The response, one value a row, if there is no formula.
        columns
            More per-row values by name, which the variance model sees and the mean does not.
        solver
            ``"auto"``, ``"closed_form"`` (where the relative variances are known),
            ``"newton"``, ``"gd"``, or a `GradientDescent`.

        Examples
        --------
        >>> pr.GaussianLinearModel().fit([0, 1, 2, 3], [1.0, 3.1, 4.9, 7.0]).coef.round(2).to_dict()
        {'Intercept': 1.03, 'x0': 1.98}
        """
        if not isinstance(solver, GradientDescent):
            check_choice("solver", solver, _SOLVERS)
        return self._fit(data, y, columns, solver)

    def fit_each(self, data: Any, *, by: str | Sequence[str], columns: Any = None) -> Fits:
        """Fit each group of rows on its own. One group's failure does not stop the rest.

        Parameters
        ----------
        data, columns
            A table in memory, and more per-row values, as for `fit`.
        by
            The column of group labels. A list of columns makes each key a tuple.

        Returns
        -------
        Mapping
            From each group to the `Fit` that `fit` gives on its rows. It is read-only, and has
            ``coef_table(level=)``, indexed by group and coefficient; ``variance_params``, with a
            row a group; and ``skipped``, the reason for each group that has no fit.

        Examples
        --------
        >>> data = {"run": list("aaabbb"), "x": [0, 1, 2] * 2, "y": [0.1, 0.9, 2.1, 0, 2.2, 4]}
        >>> fits = pr.GaussianLinearModel("y ~ x").fit_each(data, by="run")
        >>> fits["b"].coef.round(2).to_dict()
        {'Intercept': 0.07, 'x': 2.0}
        """
        if self.formula is None:
            raise DataError("fit_each needs a table, and a model with a formula such as 'y ~ x'.")
        also = self._variance._encoder().columns + self._censoring.columns
        groups = group_rows(
            data, columns, by=by, formula=parse(self.formula), also=also, missing=self.missing
        )
        own, others = groups.arguments(slice(None))
        layout, _ = self._lay_out(own, None, others)
        method = str(self.method)
        stacked = fit_together(layout, self._variance, method, groups) if self._stacks else ()
        description = f"{self.formula}, {self.variance!r}, {method.upper()}"
        return fit_each(groups, layout, stacked, self.fit, description)

    def loglik(
        self,
        data: Any,
        y: Any = None,
        *,
        coef: Mapping[str, float] | Sequence[float] | Any,
        variance_params: Mapping[str, float] | Sequence[float] | Any,
        columns: Any = None,
    ) -> float:
        """Evaluate the log-likelihood at chosen parameters.

        For Gaussian noise it is ``-1/2 sum(log(2 pi sd_i^2) + (y_i - x_i'w)^2 / sd_i^2)``.
        `coef` and `variance_params` are given by name (a dict or Series) or in the order
        that a fit has them. The data are given as to `fit`.

        Examples
        --------
        >>> model, data = pr.GaussianLinearModel("length ~ weight"), pr.datasets.spring()
        >>> round(model.loglik(data, coef=[22, 33], variance_params={"sigma": 2}), 3)
        -9.312
        """
        if self._has_priors:
            raise FitError(
                "A model with priors has no likelihood at chosen coefficients, as it integrates "
                "them out. Fit it, and read loglik or restricted_loglik."
            )
        with self._open(data, y, columns) as (layout, tables):
            design, _, blocks, _ = learn(layout, tables, fitting=False)
            density = self._density(blocks)
            return loglik_at(design, self._variance, density, blocks, coef, variance_params)

    @abstractmethod
    def _uncensored_density(self) -> Density:
        """The distribution of a row about its mean."""

    def _density(self, blocks: Blocks) -> Density:
        """Count the censored rows. With none, the likelihood is the plain one."""
        if not self._censoring.columns:
            return self._uncensored_density()
        counts = blocks.censored or blocks.reduce(lambda b: CensoredCounts.of(b.censoring), add)
        return replace(self._uncensored_density(), censored=counts)

    @property
    def _censoring(self) -> Censoring:
        return Censoring(left=self.left_censored, right=self.right_censored)

    @property
    def _stacks(self) -> bool:
        """Whether `fit_each` may try the stacked solver, which knows plain Gaussian rows only."""
        return self._is_gaussian and not self._has_priors

    @property
    def _is_gaussian(self) -> bool:
        return self._uncensored_density().is_gaussian and not self._censoring.columns

    @property
    def _has_priors(self) -> bool:
        in_formula = self.formula is not None and parse(self.formula).has_priors
        return bool(in_formula or self.prior or self._variance._has_priors)

    def _check_priors(self) -> None:
        """Only under Gaussian noise that is apart from the mean can the mean be integrated out."""
        priors = "Priors (s(), group effects, Ridge and Normal)"
        instead = "Use a fixed spline such as cr(x, df=4) for a curve, and cluster= for groups"
        if self._censoring.columns:
            raise DataError(f"{priors} cannot go with censored rows. {instead}.")
        if self._density_class is not Gaussian:
            raise DataError(
                f"{priors} need Gaussian noise, and cannot go with {type(self).__name__}. "
                f"{instead}; or use GaussianLinearModel."
            )
        if not self._variance._has_reml:
            raise DataError(
                f"{priors} cannot go with PowerOfMean, whose noise depends on the mean. Use Power "
                "of a column, or a smooth noise such as '~ s(x)'."
            )
        if self.method == "ml" and self._variance._has_priors:
            raise DataError(
                'A prior in the noise needs method="reml", as maximum likelihood would let the '
                "noise collapse. Leave method out."
            )

    @property
    def _variance(self) -> VarianceModel:
        assert isinstance(self.variance, VarianceModel)
        return self.variance

    def _with_student_noise(self) -> StudentLinearModel:
        """The same model, with its tails estimated."""
        shared = {field.name: getattr(self, field.name) for field in fields(LinearModel)}
        return StudentLinearModel(**shared)

    def _fit(
        self,
        data: Any,
        y: Any = None,
        columns: Any = None,
        solver: str | GradientDescent = "auto",
        like: Rows | None = None,
    ) -> Fit:
        """`like` has the rows of a fit that differs only in its noise, and lends their arrays."""
        with self._open(data, y, columns) as (layout, tables):
            design, usable, blocks, dropped = learn(
                layout, tables, like=like.block if like else None
            )
            estimates = self._estimate(
                design, blocks, solver=solver, n_dropped=dropped, tables=usable
            )
            if is_dask_frame(data):
                return Fit(without_rows(estimates, blocks), None, model_of)
            table, block = only_part(usable), only_part(blocks.parts)
            unmodelled = OtherColumns.keep(only_part(tables), set(design.columns), data, columns)
            return Fit(estimates, Rows.keep(design, table, block, unmodelled), model_of)

    def _estimate(
        self,
        design: Design,
        blocks: Blocks,
        *,
        solver: str | GradientDescent = "auto",
        n_dropped: int = 0,
        tables: Parts[Table] | None = None,
    ) -> Estimates:
        return estimate(
            design,
            self._variance,
            self._density(blocks),
            blocks,
            method=str(self.method),
            solver=solver,
            n_dropped=n_dropped,
            tables=tables,
        )

    def _lay_out(self, data: Any, y: Any, columns: Any) -> tuple[Design, Table]:
        """Read data in memory as one table, and say which of its columns play which part."""
        check_response(self.formula, y)
        noise = self._variance._encoder()
        if self.formula is None:
            design, table = array_design(
                data, y, bool(self.intercept), noise, self.missing, prior=self.prior
            )
        else:
            table = as_table(data)
            flags = self._censoring.columns
            design = formula_design(
                parse(self.formula), noise, self.missing, table, flags, prior=self.prior
            )
        if self._censoring.columns:
            design = replace(design, censoring=self._censoring)
        table = with_columns(table, columns)
        table.require(design.columns)
        return design, table

    @contextmanager
    def _open(self, data: Any, y: Any, columns: Any) -> Iterator[tuple[Design, Parts[Table]]]:
        with np.errstate(all="ignore"):  # every result is checked to be finite instead
            if not is_dask_frame(data):
                design, table = self._lay_out(data, y, columns)
                yield design, InMemory([table])
                return
            if self.formula is None or columns is not None:
                raise DataError("A Dask frame needs a formula, and all its columns in the frame.")
            design, _ = self._lay_out(header_of(data), y, None)
            with partitions_of(data, design.columns) as partitions:
                yield design, partitions


@dataclass(frozen=True, kw_only=True, repr=False)
class GaussianLinearModel(LinearModel):
    """The model ``y_i ~ Normal(x_i'w, sd_i^2)``. It holds no data.

    Parameters
    ----------
    formula
        The mean, such as ``"y ~ x + I(x**2) + group"``. It sees the table's columns, ``np``
        and formulaic's transforms. ``s(x)`` is a smooth curve, and ``(1 | g)`` or ``(1 + x | g)``
        are group effects. Without a formula, fit arrays with ``fit(X, y)``.
    variance
        The noise: a variance model, or a formula such as ``"~ x"`` for `LogLinear`. None is
        `Constant`.
    method
        ``"ml"``, or ``"reml"`` for restricted maximum likelihood. Intervals use the restricted
        likelihood under either. By default it is ``"reml"`` if the model has any prior, smooth or
        group effects, and otherwise ``"ml"``.
    missing
        ``"raise"``, or ``"drop"`` to leave out rows with a missing value in any column used.
    intercept
        Whether to add one to arrays. A formula says so itself, with ``0 +``.
    left_censored, right_censored
        Each names a boolean column. Where it is true, the response holds a limit, and the value
        lies below it (left) or above it (right).
    prior
        `Ridge`, to shrink the terms; a `Normal` belief about each coefficient but the intercept;
        or a dict of such beliefs by coefficient or term.

    Examples
    --------
    >>> model = pr.GaussianLinearModel("length ~ weight")
    >>> model.fit(pr.datasets.spring()).coef.round(3).to_dict()
    {'Intercept': 22.227, 'weight': 33.491}
    """

    _density_class = Gaussian

    def _uncensored_density(self) -> Density:
        return Gaussian()


@dataclass(frozen=True, kw_only=True, repr=False)
class StudentLinearModel(LinearModel):
    """The model ``y_i = x_i'w + scale_i * t(nu)``, for noise with heavy tails or outliers.

    The variance model gives the scale. The noise must be symmetric: skew misleads this model.
    The other arguments are those of `GaussianLinearModel`.

    Parameters
    ----------
    nu
        Fixes the degrees of freedom, at 2 or more. By default they are estimated, from 2 to
        infinity, and are last in ``variance_params``. Infinity is the Gaussian fit.

    Examples
    --------
    >>> data = {"x": [1, 2, 3, 4, 5, 6, 7, 8], "y": [1.1, 1.9, 3.1, 4.0, 4.9, 6.1, 17.0, 8.0]}
    >>> pr.StudentLinearModel("y ~ x").fit(data).coef.round(2).to_dict()
    {'Intercept': 0.05, 'x': 0.99}
    """

    nu: float | None = None

    _density_class = Student

    def __post_init__(self) -> None:
        super().__post_init__()
        nu = self.nu
        if nu is not None and not ((is_number(nu) or nu == np.inf) and nu >= LEAST_NU):
            raise DataError(
                f"nu={nu!r} is not usable. Pass a number, {LEAST_NU:g} or more, or None to "
                "estimate it. With heavier tails than that the noise has no variance."
            )

    def _uncensored_density(self) -> Density:
        return Student.of(None if self.nu is None else float(self.nu))


def load(path: str | PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote. Nothing in the file is run as code.

    Examples
    --------
    >>> fit = pr.GaussianLinearModel("length ~ weight").fit(pr.datasets.spring())
    >>> fit.save("spring.json")
    >>> pr.load("spring.json").coef.equals(fit.coef)
    True
    """
    return Fit(saved_file.load(path), None, model_of)


def model_of(estimates: Estimates) -> LinearModel:
    """Rebuild the model that a fit came from."""
    design, density = estimates.design, estimates.density
    model = next(m for m in LinearModel.__subclasses__() if isinstance(density, m._density_class))
    by_default = "reml" if estimates.shrinkage else "ml"
    options: dict[str, Any] = {
        "formula": design.formula,
        "variance": estimates.variance,
        "method": None if estimates.method == by_default else estimates.method,
        "prior": design.prior,
        "missing": design.missing,
        "intercept": design.formula is not None or design.mean.intercept,
        "left_censored": design.censoring.left,
        "right_censored": design.censoring.right,
    }
    return model(**options, **density.options)


def _check_formula(formula: object, intercept: bool) -> None:
    if not isinstance(formula, str):
        raise DataError(
            f"The formula must be text such as 'y ~ x', not a {type(formula).__name__}. "
            "Data go to fit, and a variance model to variance=."
        )
    if parse(formula).response is None:
        raise DataError(f"The formula {formula!r} has no response. Write it like 'y ~ x'.")
    if not intercept:
        raise DataError("intercept=False is for arrays. In a formula, write 'y ~ 0 + x'.")


def _as_variance_model(variance: object) -> VarianceModel:
    if variance is None:
        return Constant()
    if isinstance(variance, str):
        return LogLinear(variance)
    if not isinstance(variance, VarianceModel):
        raise DataError(
            f"variance={variance!r} is not a variance model. Pass one such as Constant() or "
            "Power('x'), or a formula such as '~ x'."
        )
    return variance
