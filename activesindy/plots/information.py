"""Pictures of the diagnostics in `activesindy.information`.

In place of `ax`, each takes a `figure` to fill, which may be a subfigure of a larger one.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from numpy.typing import ArrayLike

from activesindy.information import spectrum
from activesindy.plots import labels
from activesindy.plots.layout import Panels, legend_beside, line_styles, subplots

Canvas = Figure | SubFigure


def information_along(
    run: ArrayLike | pd.DataFrame, scores: pd.Series, *, figure: Canvas | None = None, ax: Panels | None = None
) -> Figure:
    """Draw a run (n_samples, n_variables) above the scores that `information.information_along` gave it."""
    clock = scores.index.name
    table = pd.DataFrame(run)
    table = table.set_index(clock) if clock in table.columns else table.reset_index(drop=True)
    whole, (above, below) = subplots((7, 4), 2, ax=figure.subplots(2, sharex=True) if figure else ax, sharex=True)
    courses, styles = table.select_dtypes("number"), line_styles()
    lines = [above.plot(values, linewidth=1, **next(styles))[0] for _, values in courses.items()]
    legend_beside(above, lines, map(labels.variable, courses))
    below.plot(scores, color="black", linewidth=1)
    below.set(xlabel=labels.variable(clock), ylabel=_title(scores.name))
    return whole


def start_maps(
    table: pd.DataFrame,
    x: str,
    y: str,
    columns: Sequence[str] | None = None,
    *,
    figure: Canvas | None = None,
    ax: Panels | None = None,
) -> Figure:
    """Draw the table of `information.map_starts` over a grid of two states, with a panel for each of its columns.

    By default the panels are the L2 loss, if there is one, the extreme derivatives and the information. Losses have a
    logarithmic scale. A run without a value leaves its cell blank.
    """
    if columns is None:
        columns = [name for name in ("l2_loss", "extreme_derivatives", "information") if name in table.columns]
    if absent := [name for name in (x, y, *columns) if name not in table.columns]:
        raise ValueError(f"The table has no column {absent[0]!r}. It has {', '.join(table.columns)}.")
    if table.duplicated([x, y]).any():
        raise ValueError(f"Several starts share their {x} and {y}. Select one value of each other state first.")
    given = figure.subplots(1, len(columns), sharey=True) if figure else ax
    whole, panels = subplots((3.6 * len(columns), 3), 1, len(columns), ax=given, sharey=True, squeeze=False)
    for axes, name in zip(panels[0], columns, strict=True):
        grid = table.pivot(index=y, columns=x, values=name)
        scale = "log" if name.endswith("_loss") and (grid > 0).any(axis=None) else "linear"
        axes.figure.colorbar(axes.pcolormesh(grid.columns, grid.index, grid.to_numpy(float), norm=scale), ax=axes)
        axes.set(xlabel=labels.variable(x), title=_title(name))
    panels[0, 0].set_ylabel(labels.variable(y))
    return whole


def bootstrap_spectra(fims: ArrayLike, *, figure: Canvas | None = None, ax: Axes | None = None) -> Figure:
    """Draw the eigenvalues of resampled FIMs (n_resamples, k, k) and of their mean. Those that are 0 are left out."""
    if np.ndim(fims) != 3:
        raise ValueError(f"Expected FIMs (n_resamples, k, k), as in bootstrap(...).fims, but got {np.shape(fims)}.")
    each, mean = spectrum(fims)[0], spectrum(np.asarray(fims).mean(axis=0))[0]
    places = np.arange(1, len(mean) + 1)
    whole, axes = subplots((5, 3.5), ax=figure.subplots() if figure else ax)
    resamples = axes.plot(places, each.T, color="tab:blue", alpha=0.4, linewidth=0.7)
    bagged = axes.plot(places, mean, "o-", color="black", markersize=3)
    axes.set_yscale("log", nonpositive="mask")
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel="index of the eigenvalue", ylabel="eigenvalue")
    axes.legend([resamples[0], *bagged], ["each resample", "their mean FIM"], frameon=False)
    return whole


def _title(name: object) -> str:
    return labels.literal(name).replace("_", " ")
