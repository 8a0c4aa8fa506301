"""The constants of a model, and the probabilities of rival mechanisms."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from activesindy.campaign import Campaign
from activesindy.data.recordings import RecordingOptions, Source
from activesindy.equations.parameters import Parameter
from activesindy.inference.model import Model
from activesindy.inference.petab.problem import PEtab
from activesindy.inference.posterior import Z_95
from activesindy.inference.profile_curves import profile
from activesindy.inference.trajectories.recorded import refit
from activesindy.plots import labels
from activesindy.plots.layout import Panels, check_subject, legend_beside, line_styles, probability_bars, subplots

MOST_PROFILES = 12


def constants(model: Model, *, ax: Axes | None = None) -> Figure:
    """Each constant with its 95% interval, within its range."""
    check_subject(model, Model)
    table, known = model.constants, _constants(model)
    figure, panel = subplots((7.5, 0.36 * len(table) + 0.9), ax=ax)
    rows = np.arange(len(table))
    for row, (_, constant) in enumerate(known.values()):
        value, low, high = constant.coordinate(table.loc[constant.label])
        panel.plot([-1, 1], [row, row], color="0.9", linewidth=7, solid_capstyle="butt")
        panel.errorbar(value, row, xerr=[[max(value - low, 0)], [max(high - value, 0)]], fmt="o", color="C0", capsize=3)
        panel.text(-1.03, row, f"{constant.low:.4g}", ha="right", va="center", fontsize="small", color="0.4")
        panel.text(1.03, row, f"{constant.high:.4g}", ha="left", va="center", fontsize="small", color="0.4")
    panel.set_yticks(rows, map(labels.variable, table.index), fontsize="large")
    texts = ["{0:.{n}g} ({1:.{n}g} to {2:.{n}g})".format(*row, n=model.digits) for row in table.to_numpy()]
    panel.secondary_yaxis("right").set_yticks(rows, texts)
    panel.set(xlim=(-1.3, 1.3), ylim=(len(table) - 0.5, -0.5), xticks=[])
    panel.set_xlabel("position in its range, on the scale on which it is fitted")
    return figure


def profiles(
    subject: Campaign | Model,
    data: Source | Sequence[Source] | PEtab | None = None,
    names: Sequence[str] | None = None,
    *,
    ax: Panels | None = None,
    **options: Unpack[RecordingOptions],
) -> Figure:
    """The profile likelihood of each constant. A flat profile means that the constant is not identifiable.

    Args:
        subject: A campaign, or a model from `fit`.
        data: For a model, the recordings or the PEtab problem that it was fitted to.
        names: The constants to show. By default, the first twelve.
        ax: Axes to draw into, one for each constant.
        **options: How to read the data, as for `fit`.
    """
    check_subject(subject, Campaign, Model)
    if isinstance(subject, Campaign):
        fit = subject.fit
    elif data is None:
        raise TypeError("A model does not keep its data, so pass them too: profiles(model, data).")
    else:
        fit = refit(subject, data, **options)
    known = _constants(fit.model)
    shown = list(known)[:MOST_PROFILES] if names is None else [names] if isinstance(names, str) else list(names)
    if not shown or not set(shown) <= set(known):
        raise ValueError(f"names must be among the constants {', '.join(known)}, but got {shown}.")
    n_columns = min(len(shown), 4) if ax is None else len(shown)
    n_rows = -(-len(shown) // n_columns)
    figure, grid = subplots((2.4 * n_columns + 0.8, 2.1 * n_rows + 0.3), n_rows, n_columns, ax=ax, squeeze=False)
    for panel in grid.flat[len(shown) :]:
        panel.remove()
    for name, panel in zip(shown, grid.flat, strict=False):
        column, constant = known[name]
        with np.errstate(all="ignore"):
            values, rises = profile(fit.solutions[0], column)
        panel.plot(values, rises, ".-")
        panel.axhline(Z_95**2, color="0.5", linestyle=":")
        if constant.logarithmic and values[-1] > 10 * values[0]:
            panel.set_xscale("log")
        else:
            panel.xaxis.set_major_locator(MaxNLocator(3))
        panel.set_ylim(-0.4, 11)
        panel.set_xlabel(labels.variable(name))
    for panel in grid[:, 0]:
        panel.set_ylabel(r"rise in $-2 \log L$")
    return figure


def waterfall(model: Model, *, ax: Axes | None = None) -> Figure:
    """The final cost of each start of the optimiser above the best, in order. Each plateau is one optimum."""
    check_subject(model, Model)
    if (optima := model.searches.get(model.structure.name)) is None:
        raise ValueError("The model has no multi-start results. Only the fit of a mechanism has them.")
    figure, panel = subplots((6, 3.2), ax=ax)
    deviances, lasts = np.repeat(optima.deviances, optima.counts), np.cumsum(optima.counts)
    panel.plot(np.arange(lasts[-1]) + 1, deviances, color="0.8", drawstyle="steps-mid")
    for place, (last, count, deviance) in enumerate(zip(lasts, optima.counts, optima.deviances, strict=True)):
        panel.plot(
            np.arange(last - count, last) + 1, np.full(count, deviance), "o", color="C0" if place else "C3", ms=4
        )
    panel.set_yscale("symlog", linthresh=1)
    panel.set(ylim=(-0.3, max(2 * deviances.max(), 10)), ylabel="deviance above the best")
    panel.set_xlabel(f"converged fits, from {optima.tried} starts")
    panel.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    return figure


def probabilities(subject: Campaign | Model, *, ax: Axes | None = None) -> Figure:
    """The probability of each rival mechanism: after each experiment for a campaign, and as bars for a model."""
    check_subject(subject, Campaign, Model)
    if isinstance(subject, Model):
        return probability_bars({labels.literal(name): chance for name, chance in subject.probabilities.items()}, ax)
    stages = subject.stages
    table = pd.DataFrame([stage.model.probabilities for stage in stages], columns=subject.model.probabilities.index)
    figure, panel = subplots((6.5, 3), ax=ax)
    ids, styles = [stage.latest for stage in stages], line_styles()
    lines = [panel.plot(ids, table[name].fillna(0.0), marker="o", markersize=4, **next(styles))[0] for name in table]
    panel.set(xlabel="experiment", ylabel="probability", ylim=(-0.04, 1.04))
    panel.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    panel.yaxis.set_major_formatter(PercentFormatter(1))
    legend_beside(panel, lines, map(labels.literal, table.columns))
    return figure


def _constants(model: Model) -> dict[str, tuple[int, Parameter]]:
    """The column and the record of each of `model.constants`."""
    structure, shown = model.structure, model.constants.index
    if shown.empty:
        raise ValueError("The model has no constants. For its coefficients, use plots.coefficients.")
    found = {structure.label(c): (int(c), structure.parameters[c]) for c in np.flatnonzero(structure.is_constant)}
    return {name: found[name] for name in shown}
