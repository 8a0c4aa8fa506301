"""A campaign's data, model, progress and choices."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

import numpy as np
import pandas as pd
import torch
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.textpath import TextPath
from matplotlib.ticker import FixedLocator, LogLocator, MaxNLocator

from activesindy.acquisition.search.region import Region
from activesindy.campaign import Campaign
from activesindy.campaign.record import Entry
from activesindy.data.arrays import Floats
from activesindy.data.experiment import Response
from activesindy.data.trajectory import Trajectory
from activesindy.inference.model import Model, fitted_terms
from activesindy.inference.network import chances
from activesindy.inference.trajectories.prediction import expect
from activesindy.inference.trajectories.replays import banded, replay
from activesindy.plots import labels
from activesindy.plots.layout import Panels, check_subject, in_units, label_section, probability_bars, section, subplots
from activesindy.plots.mechanisms import constants

MOST_RUNS = 6
CURVE_POINTS = 200
RESOLUTION = 25
CELL = 0.48
"""The inches that `inclusion` gives to a term."""
SCORE = "acquisition value"
VERDICT_MARKS = {"settled": ("o", "tab:green"), "undecided": ("s", "tab:orange"), "inadequate": ("X", "tab:red")}
INPUT_HEIGHT = 0.6
"""That of an input's row, as a share of a state's."""
HELD_BACK = "tab:red"
STATUS_MARKS = {
    "done": ("o", "white"),
    "pending": ("s", "gold"),
    "failed": ("X", "tab:red"),
    "excluded": ("v", "grey"),
    "in doubt": ("D", HELD_BACK),
    "set aside": ("^", HELD_BACK),
}


def runs(campaign: Campaign, ids: Sequence[int | str] | None = None, *, ax: Panels | None = None) -> Figure:
    """Readings against the model, simulated from each run's estimated start, with the 95% band of a new reading.

    Below them are the hidden states, with the 95% band of their true value, and then the inputs. A dotted line marks
    a dose.

    Args:
        campaign: A campaign with a model.
        ids: Some of the runs that the model was fitted on, or that are held back. By default six, with held-back runs
            first. Those of a PEtab problem go by their conditions, such as "high after starved".
        ax: Axes to draw into, with a row for each sensor, hidden state and input, and a column for each run.
    """
    check_subject(campaign, Campaign)
    fit, fitted = campaign.fit, fitted_runs(campaign)
    marks, unfitted = campaign.held_back, _unfitted(campaign)
    shown = _in_order([*fitted, *unfitted][-MOST_RUNS:]) if ids is None else list(ids)
    if not shown or not set(shown) <= {*fitted, *unfitted}:
        raise ValueError(f"ids must be among the runs {_in_order([*fitted, *unfitted])}, but got {shown}.")
    measured, observables = campaign.space.measured_names, fit.model.structure.observables
    names = [*measured, *(state for state in fit.model.states if state not in measured)]
    inputs = campaign.space.control_names
    heights = [1.0] * len(names) + [INPUT_HEIGHT] * len(inputs)
    size = min(3 * len(shown) + 2, 12), 1.6 * sum(heights) + 0.9
    shared = {"sharex": "col", "sharey": "row", "height_ratios": heights}
    figure, grid = subplots(size, len(heights), len(shown), ax=ax, squeeze=False, **shared)
    for panels, id in zip(grid.T, shown, strict=True):
        if id in unfitted:
            entry = campaign.entries[int(id)]
            times, expected = entry.experiment.times, expect(fit, entry.experiment, np.random.default_rng(0))
            run = entry.experiment.trajectory(expected.median)
            for column, (name, panel) in enumerate(zip(measured, panels, strict=False)):
                _draw_band(panel, times, expected, column, "C0")
                panel.plot(times, _readings(entry, name), "x", markersize=3, color=HELD_BACK, label="not fitted")
        else:
            run = fit.runs[fitted[id]]
            times = np.union1d(np.linspace(run.times[0], run.times[-1], CURVE_POINTS), run.times)
            response = banded(fit, fitted[id], times, np.random.default_rng(0))
            for name, panel in zip(names, panels, strict=False):
                _draw_band(panel, times, response, observables.index(name), "C0" if name in measured else "C1")
            for readings, panel in zip(run.states.T[: len(measured)], panels, strict=False):
                panel.plot(run.times, readings, "k.", markersize=3, label="readings")
        _draw_design(dict(zip([*names, *inputs], panels, strict=True)), run, inputs)
        title = id if isinstance(id, str) else campaign.entries[id].label + (f", {marks[id]}" if id in marks else "")
        panels[0].set_title(title, fontsize="medium", color=HELD_BACK if id in unfitted else "black")
        panels[-1].set_xlabel("time")
    series = fit.likelihood.series
    seen = np.where(series.measured, series.readings, fit.likelihood.expand(fit.model.posterior.best).expected)
    for panels, name in zip(grid, names, strict=False):
        # A poor model's band would otherwise squash the readings into a line.
        others = [_readings(campaign.entries[int(id)], name) for id in shown if id in unfitted]
        low, high = np.nanpercentile(np.concatenate([seen[:, observables.index(name)], *others]), [0, 100])
        for panel in panels:
            panel.set_ylim(np.array([low, high]) + np.array([-0.2, 0.2]) * (high - low or 1))
        panels[0].set_ylabel(labels.variable(name) + ("" if name in measured else " (hidden)"))
    for panel, name in zip(grid[len(names) :, 0], inputs, strict=True):
        panel.set_ylabel(f"input {labels.variable(name)}")
    _legend(grid.flat, whole=ax is None)
    return figure


def residuals(campaign: Campaign, *, ax: Panels | None = None) -> Figure:
    """Each reading minus the model simulated from the run's estimated start, in units of the sensor's noise.

    If the model is right, 95% lie in the shaded band and they show no pattern. Runs that are held back are red,
    and simulated from the start that was set. There is a panel for each sensor.
    """
    check_subject(campaign, Campaign)
    fit, fitted, measured = campaign.fit, fitted_runs(campaign), campaign.space.measured_names
    ids = tuple(fitted)
    columns = [fit.model.structure.observables.index(name) for name in measured]
    figure, grid = subplots((9, 1.4 * len(measured) + 0.7), len(measured), ax=ax, sharex=True, squeeze=False)
    panels = grid[:, 0]
    for place, own in enumerate(fitted.values()):
        path = replay(fit, own, (run := fit.runs[own]).times)[:, columns]
        across = place + 0.9 * ((run.times - run.times[0]) / np.ptp(run.times) - 0.5)
        for panel, errors in zip(
            panels, ((run.states[:, : len(measured)] - path) / fit.noise.sensor[columns]).T, strict=True
        ):
            panel.plot(across, errors, ".", markersize=3, color=("tab:blue", "black")[place % 2])
    for place, (id, mark) in enumerate((unfitted := _unfitted(campaign)).items(), len(ids)):
        entry = campaign.entries[id]
        path, times = expect(fit, entry.experiment, np.random.default_rng(0)).median, entry.experiment.times
        for panel, name, expected, noise in zip(panels, measured, path.T, fit.noise.sensor[columns], strict=True):
            errors = (_readings(entry, name) - expected) / noise
            panel.plot(place + 0.9 * (times / times[-1] - 0.5), errors, "x", markersize=3, color=HELD_BACK, label=mark)
    if unfitted:  # They may be off by hundreds of times the noise.
        ids = (*ids, *unfitted)
        _legend(panels, whole=ax is None)
        for panel in panels:
            panel.set_yscale("symlog", linthresh=4, linscale=2)
            panel.yaxis.set_major_locator(FixedLocator([-1000, -20, 0, 20, 1000]))
            panel.yaxis.set_major_formatter("{x:g}")
    for panel, name in zip(panels, measured, strict=True):
        panel.axhspan(-1.96, 1.96, color="0.9", zorder=0)
        panel.set_ylabel(f"{labels.variable(name)}\nresidual ÷ noise")
    every = len(ids) // 25 + 1
    panels[-1].set_xticks(range(0, len(ids), every), [str(id) for id in ids[::every]])
    panels[-1].set_xlabel("run, from its start to its end")
    return figure


def coefficients(model: Model, *, ax: Axes | None = None) -> Figure:
    """Each kept coefficient with its 95% interval, divided by its size so that all share one axis.

    For a mechanism without coefficients, the plot shows its constants.
    """
    check_subject(model, Model)
    if (table := fitted_terms(model)).empty and not model.constants.empty:
        return constants(model, ax=ax)
    figure, panel = subplots((7, 0.36 * len(table) + 1), ax=ax)
    margins, rows = (table.high - table.coefficient).to_numpy(), np.arange(len(table))
    panel.errorbar(np.zeros(len(table)), rows, xerr=100 * margins / table.coefficient.abs(), fmt="o", capsize=3)
    if model.structure.network:
        names = [*map(labels.reaction, table.reaction)]
    else:
        rates = dict(zip(model.basis.names, model.basis.terms, strict=True))
        names = [f"{labels.left_side(model, row.state)}: {labels.term(rates[row.term])}" for row in table.itertuples()]
    panel.set_yticks(rows, names, fontsize="large")
    values = [f"{x:.{model.digits}g} ± {margin:.2g}" for x, margin in zip(table.coefficient, margins, strict=True)]
    panel.secondary_yaxis("right").set_yticks(rows, values)
    panel.set(xlabel="95% interval, in % of the coefficient", ylim=(max(len(table), 1) - 0.5, -0.5))
    return figure


def inclusion(model: Model, most: int = 30, *, ax: Axes | None = None) -> Figure:
    """The probability that each term is in each equation, for the `most` likeliest terms of the library.

    For a network it is that of each of the likeliest reactions.
    """
    check_subject(model, Model)
    if model.structure.network:
        likeliest = Counter(chances(model.posteriors)).most_common(most)
        return probability_bars({labels.reaction(step): chance for step, chance in likeliest}, ax)
    probability = model.inclusion
    terms = np.sort(np.argsort(-probability.max(axis=0), kind="stable")[:most])
    names = [labels.term(model.basis.terms[term]) for term in terms]
    widest = max(TextPath((0, 0), name, size=12).get_extents().width for name in names) / 72  # In inches.
    figure, panel = subplots((CELL * len(terms) + 2.2, 0.36 * len(model.states) + 0.8 + widest), ax=ax)
    image = panel.imshow(probability[:, terms], cmap="Blues", vmin=0, vmax=1, aspect="auto")
    panel.figure.colorbar(image, label="probability", aspect=8)
    for (row, column), value in np.ndenumerate(probability[:, terms]):
        if value >= 0.005:
            colour = "white" if value > 0.6 else "black"
            panel.text(column, row, f"{value:.0%}", ha="center", va="center", fontsize=7, color=colour)
    room = panel.bbox.width / figure.dpi / len(terms) if ax else CELL
    panel.set_xticks(range(len(terms)), names, rotation=0 if widest < room else 90)
    panel.set_yticks(range(len(model.states)), [labels.left_side(model, state) for state in model.states])
    panel.tick_params(labelsize="large")
    return figure


def progress(campaign: Campaign, *, ax: Panels | None = None) -> Figure:
    """Plot how the model changed with each experiment.

    The three panels show the number of terms with the verdict, the widest 95% interval, and the reduced χ² of each
    result under the model that proposed it.
    """
    check_subject(campaign, Campaign)
    stages, history = campaign.stages, campaign.history
    figure, (terms, widths, surprises) = subplots((10, 3.3), 1, 3, ax=ax, sharex=True)
    ids = np.array([stage.latest for stage in stages])
    verdicts = np.array([stage.model.verdict for stage in stages])
    counts = np.array([len(stage.model.summary()) for stage in stages])
    widest = np.array([_widest(stage.model) for stage in stages])
    for panel, values in ((terms, counts), (widths, widest)):
        panel.plot(ids, values, color="0.7", zorder=1)
        for verdict in dict.fromkeys(verdicts):
            rows, (marker, colour) = verdicts == verdict, VERDICT_MARKS[verdict]
            panel.scatter(ids[rows], values[rows], marker=marker, color=colour, label=verdict)
        for change in np.flatnonzero(np.diff([stage.regime for stage in stages]) > 0):
            panel.axvline(ids[change + 1], color="black", linestyle=":", label="change found")
    terms.set(xlabel="experiment", ylabel="terms", ylim=(0, counts.max() + 1))
    if not (widest > 0).any():
        widths.set_ylim(1, 100)
    widths.set(xlabel="experiment", ylabel="widest 95% interval (± %)", yscale="log")
    surprises.axhline(1, color="0.7")
    marks = history.id.map(campaign.held_back)
    surprises.plot(history.id[marks.isna()], history.surprise[marks.isna()], "ko")
    for mark, rows in history.groupby(marks):
        surprises.plot(rows.id, rows.surprise, STATUS_MARKS[mark][0], color=HELD_BACK, label=mark)
    surprises.set(xlabel="experiment", ylabel="surprise (reduced $\\chi^2$)", yscale="log")
    surprises.set_ylim(min(surprises.get_ylim()[0], 0.4), max(surprises.get_ylim()[1], 2.5))
    for axis in (terms.xaxis, terms.yaxis, widths.xaxis, surprises.xaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    for axis in (widths.yaxis, surprises.yaxis):
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
    _legend([terms, surprises], whole=ax is None)
    return figure


def landscape(campaign: Campaign, axes: Sequence[str] | None = None, *, ax: Axes | None = None) -> Figure:
    """How the acquisition scores the next experiment over one or two settings, with the experiments so far.

    Args:
        campaign: Any campaign with a free setting.
        axes: One or two names from `space.axes`; by default the first two. The other settings are held at those of
            the latest experiment.
        ax: The Matplotlib axes to draw into.
    """
    check_subject(campaign, Campaign)
    situation = campaign.situation()
    space = situation.space
    chosen = [(entry, space.point(entry.planned)) for entry in campaign.entries if entry.planned]
    columns, grid = section(space, axes, chosen[-1][1] if chosen else np.full(space.dimension, 0.5), RESOLUTION)
    points = grid.reshape(-1, space.dimension)
    with torch.no_grad():
        scores = campaign.settings.strategy.build(situation)(torch.as_tensor(points[:, None])).numpy()
    scores = np.where(Region.of(space).allows(points), scores, np.nan).reshape(grid.shape[:-1])

    across = np.moveaxis(in_units(space, grid)[..., columns], -1, 0)
    figure, panel = subplots((6.5, 4.8 if len(columns) == 2 else 3.5), ax=ax)
    if len(columns) == 2:
        # The penalty of a few diverging candidates would otherwise take up the whole colour scale.
        floor = np.nanpercentile(scores, 5) if np.isfinite(scores).any() else None
        panel.figure.colorbar(panel.pcolormesh(*across, scores, vmin=floor, rasterized=True), label=SCORE)
    else:
        panel.plot(*across, scores)
        panel.set_ylabel(SCORE)
    marks = campaign.held_back
    for entry, point in chosen:
        where = in_units(space, point)[columns]
        x, y = where if len(columns) == 2 else (where[0], np.interp(where[0], across[0], scores))
        marker, colour = STATUS_MARKS[status := marks.get(entry.id, entry.status)]
        size = 260 if entry.id in marks else 60  # Its repeat lies on top of it.
        panel.scatter(x, y, size, colour, marker=marker, edgecolors="black", label=status, clip_on=False, zorder=3)
        box = {"facecolor": "white", "alpha": 0.7, "pad": 1, "linewidth": 0}
        panel.annotate(str(entry.id), (x, y), (6, 6), textcoords="offset points", fontsize="small", bbox=box)
    label_section(panel, space, columns)
    _legend([panel], whole=ax is None)
    return figure


def fitted_runs(campaign: Campaign) -> dict[int | str, int]:
    """The place in the fit of each run that can be drawn: a PEtab problem's by their labels, then the others by id."""
    ids = campaign.stages[-1].runs
    earlier = list(enumerate(campaign.fit.runs))[len(ids) :]
    timed = [(run.label, place) for place, run in earlier if 0 < run.times[-1] < np.inf]
    return dict([*timed, *((id, place) for place, id in enumerate(ids))])


def _in_order(ids: Iterable[int | str]) -> list[int | str]:
    return sorted(ids, key=lambda id: -1 if isinstance(id, str) else id)


def _unfitted(campaign: Campaign) -> dict[int, str]:
    """The marks of the runs that are held back, and that the model was not fitted on."""
    fitted = campaign.stages[-1].runs
    return {id: mark for id, mark in campaign.held_back.items() if id not in fitted}


def _draw_band(panel: Axes, times: Floats, response: Response, column: int, colour: str) -> None:
    low, high = response.low[:, column], response.high[:, column]
    panel.plot(times, response.median[:, column], linewidth=1.2, color=colour, label="model")
    panel.fill_between(times, low, high, color=colour, alpha=0.25, linewidth=0, label="95% band")


def _draw_design(panels: Mapping[str, Axes], run: Trajectory, inputs: Sequence[str]) -> None:
    """A run's inputs and doses, each in the panel of its name."""
    for name, levels in zip(inputs, run.controls.T, strict=True):
        panels[name].step(run.times, levels, where="post", color="0.3", linewidth=1.2)
        panels[name].margins(y=0.15)
    for dose in run.doses:
        panels[dose.state].axvline(run.times[0] + dose.time, color="0.3", linestyle=":", label="dose")


def _readings(entry: Entry, name: str) -> Floats:
    """(n_samples,), or none if no sensor has that name."""
    measured = entry.experiment.measured
    return entry.readings[:, measured.index(name)] if entry.readings is not None and name in measured else np.zeros(0)


def _legend(panels: Iterable[Axes], *, whole: bool) -> None:
    """One legend for some panels: below the figure if they are the `whole` of it, and otherwise in the first."""
    first, *others = panels
    pairs = (zip(*panel.get_legend_handles_labels(), strict=True) for panel in (first, *others))
    marks: dict[str, Artist] = {}
    for handle, label in chain(*pairs):
        marks.setdefault(label, handle)
    if marks and whole:
        first.figure.legend(marks.values(), marks, loc="outside lower center", ncols=5, frameon=False)
    elif marks:
        first.legend(marks.values(), marks, fontsize="small", framealpha=1)


def _widest(model: Model) -> float:
    table = pd.concat([fitted_terms(model).rename(columns={"coefficient": "value"}), model.constants])
    return float((50 * (table.high - table.low) / table.value.abs()).max())
