"""What the plots share: colours, figures, plain-text labels and thinning of large data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from probreg.arrays import Array, spread_out

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# One hue in well-separated lightnesses, and line styles besides, so grey loses nothing.
INK, LINE, BAND, WASH, ACCENT = "#333333", "#003f6b", "#6baed6", "#dcebf7", "#d55e00"

MAX_POINTS = 4000
_EXTREMES = 80


def figure(fig: Figure | None, width: float, height: float) -> Figure:
    if fig is not None:
        return fig
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(width, height), layout="constrained")


def label(ax: Axes, x: str, y: str, title: str | None = None) -> None:
    """Label the axes. Users' names stay text: a dollar sign is not mathematics."""
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    if title:
        ax.set_title(title, parse_math=False, fontsize="medium")
    ax.spines[["top", "right"]].set_visible(False)


def legend(ax: Axes, entries: dict[str, Any], **options: Any) -> None:
    box = ax.legend(entries.values(), entries.keys(), fontsize="small", framealpha=0.9, **options)
    for text in box.get_texts():
        text.set_parse_math(False)


def thinned(*coordinates: Array) -> Array:
    """Choose the rows to draw: all of few; of many, an even sample and the most extreme."""
    n = len(coordinates[0])
    if n <= MAX_POINTS:
        return np.arange(n)
    ranks = tail_ranks(n)
    ends = [np.argsort(c)[np.append(ranks, n - 1 - ranks)] for c in coordinates]
    return np.unique(np.concatenate([spread_out(n, MAX_POINTS), *ends]))


def tail_ranks(n: int) -> Array:
    """Rank the most extreme rows, then ever fewer, so that no gap parts them from a sample."""
    return np.unique(np.geomspace(1, max(n // 100, 1), _EXTREMES).astype(int) - 1)


def rows_shown(shown: int, n: int) -> str:
    return "data" if shown == n else f"{shown:,} of {n:,} rows, with the extremes"


def points(ax: Axes, x: Array, y: Array) -> Any:
    size, alpha = (18, 0.85) if len(x) <= 100 else (9, 0.6) if len(x) <= 1000 else (3, 0.35)
    return ax.scatter(x, y, s=size, alpha=alpha, color=INK, linewidths=0, zorder=3)


def outlined_band(ax: Axes, x: Array, lower: Array, upper: Array) -> Any:
    edges = ax.plot(x, lower, x, upper, color=LINE, linestyle="--", linewidth=0.8)
    return ax.fill_between(x, lower, upper, color=WASH, linewidth=0), edges[0]


def keep_in_view(ax: Axes, y: Array) -> None:
    """Let a band that runs far beyond the data leave the frame, and not flatten them."""
    (bottom, top), low, high = ax.get_ylim(), y.min(), y.max()
    if margin := 0.75 * (high - low):
        ax.set_ylim(max(bottom, low - margin), min(top, high + margin), auto=None)


def bars(ax: Axes, x: Array, lower: Array, upper: Array) -> Any:
    """Draw an interval for each row, where they do not join into one smooth band."""
    width, alpha = (2.5, 0.6) if len(x) <= 100 else (1.2, 0.35)
    return ax.vlines(x, lower, upper, color=BAND, linewidth=width, alpha=alpha, zorder=1)
