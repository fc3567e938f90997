"""Small data sets to try things on. Each call returns a new data frame."""

from __future__ import annotations

import numpy as np
import pandas as pd

__all__ = ["calibration", "engel", "spring"]


def spring() -> pd.DataFrame:
    """Five loads on a spring: ``weight`` in kg and ``length`` in cm.

    Examples
    --------
    >>> pr.datasets.spring().shape
    (5, 2)
    """
    return pd.DataFrame({"weight": [1, 0.5, 2, 0.3, 0.2], "length": [55, 37.5, 89.8, 31.8, 31]})


def engel() -> pd.DataFrame:
    """Annual ``income`` and food expenditure (``foodexp``) of 235 Belgian households, in francs.

    From Engel (1857), by way of Koenker and Bassett (1982). This is statsmodels' copy,
    which is in the public domain.

    Examples
    --------
    >>> pr.datasets.engel().shape
    (235, 2)
    """
    from statsmodels.datasets import engel as source

    return pd.DataFrame(source.load_pandas().data[["income", "foodexp"]])


def calibration() -> pd.DataFrame:
    """A simulated calibration: four readings of ``signal`` at eight levels of ``concentration``.

    The first level is a blank. The true line is ``0.5 + 2 * concentration``, and the true
    noise sd is ``sqrt(0.3^2 + (0.08 * concentration)^2)``.

    Examples
    --------
    >>> pr.datasets.calibration().shape
    (32, 2)
    """
    x = np.repeat([0.0, 1, 2, 5, 10, 20, 50, 100], 4)
    noise = np.random.RandomState(0).standard_normal(len(x))  # a stream that NumPy never changes
    signal = 0.5 + 2 * x + np.hypot(0.3, 0.08 * x) * noise
    return pd.DataFrame({"concentration": x, "signal": signal.round(3)})
