"""A model's response to a step and to waves, as control engineers draw them."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MultipleLocator
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats, increasing
from activesindy.data.experiment import Response
from activesindy.equations.state_space import LinearPlant
from activesindy.inference.linear_analysis import INTEGRATING, LinearAnalysis
from activesindy.inference.model import Model
from activesindy.plots import labels
from activesindy.plots.layout import Panels, check_subject, subplots

POINTS = 300


def step_response(
    model: Model,
    state: ArrayLike | None = None,
    controls: ArrayLike | None = None,
    times: ArrayLike | None = None,
    *,
    ax: Panels | None = None,
) -> Figure:
    """Each sensor's response to a small step of each input, per unit of the step, with a 95% band.

    Args:
        model: A model with inputs.
        state: The operating point, as for `Model.linearise`.
        controls: The inputs at the operating point.
        times: (n,), since the step. By default, until the response has settled.
        ax: Axes to draw into: a row for each sensor, and a column for each input.
    """
    analysis = _analysis(model, state, controls)
    poles, lag = _moving(analysis.plant), analysis.plant.lags.max()
    settled = lag + 5 / np.maximum(np.abs(poles.real), np.abs(poles) / 20).min()
    grid = np.linspace(0, settled, POINTS) if times is None else increasing(times, "times")
    rows, columns = len(model.measured), len(model.controls)
    figure, panels = subplots((3.6 * columns + 1.4, 2.2 * rows + 0.8), rows, columns, ax=ax, squeeze=False, sharex=True)
    for panel, sensor in _drawn(panels, grid, analysis.band(lambda plant: plant.step_response(grid)), model):
        panel.axhline(0, color="0.8", linewidth=0.8, zorder=0)
        panel.set_ylabel(f"change of {sensor}")
    for panel, name in zip(panels.T, model.controls, strict=True):
        panel[0].set_title(f"unit step of {labels.variable(name)}")
        panel[-1].set_xlabel("time since the step")
    return figure


def bode(
    model: Model,
    state: ArrayLike | None = None,
    controls: ArrayLike | None = None,
    frequencies: ArrayLike | None = None,
    *,
    ax: Panels | None = None,
) -> Figure:
    """The gain and the phase from each input to each sensor, with 95% bands. The dead time is exact.

    Args:
        model: A model with inputs.
        state: The operating point, as for `Model.linearise`.
        controls: The inputs at the operating point.
        frequencies: (n,), in radians per unit of time. By default, from a decade below the poles to a decade above.
        ax: Axes to draw into: two rows for each sensor, and a column for each input.
    """
    analysis = _analysis(model, state, controls)
    sizes = np.abs(_moving(analysis.plant))
    usual = np.geomspace(sizes.min() / 10, sizes.max() * 10, POINTS)
    if (grid := usual if frequencies is None else increasing(frequencies, "frequencies"))[0] <= 0:
        raise ValueError(f"frequencies must be positive, but begin at {grid[0]:g}.")
    with np.errstate(all="ignore"):  # An input may not reach a sensor at all.
        best = analysis.plant.frequency_response(grid)
        # The phase of the shortest dead time may turn too fast to be unwrapped, and is known.
        lags = np.where(analysis.plant.wiring > 0, analysis.plant.lags[:, None], np.inf).min(axis=0)
        turns = grid[:, None, None] * lags
        phase = np.where(best == 0, np.nan, np.unwrap(np.angle(best * np.exp(1j * turns)), axis=0) - turns)
        gains = analysis.band(lambda plant: 20 * np.log10(np.abs(plant.frequency_response(grid))))
        phases = analysis.band(lambda plant: np.degrees(phase + np.angle(plant.frequency_response(grid) / best)))
    rows, columns = 2 * len(model.measured), len(model.controls)
    figure, panels = subplots((3.6 * columns + 1.4, 1.9 * rows + 0.8), rows, columns, ax=ax, squeeze=False, sharex=True)
    for own, band, label in ((panels[::2], gains, "gain to {} (dB)"), (panels[1::2], phases, "phase of {} (°)")):
        for panel, sensor in _drawn(own, grid, band, model):
            panel.set(xscale="log", ylabel=label.format(sensor))
            panel.grid(color="0.9")
    for panel in panels[1::2].flat:
        panel.yaxis.set_major_locator(MultipleLocator(45 * 2 ** np.ceil(np.log2(np.ptp(panel.get_ylim()) / 225))))
    for panel, name in zip(panels.T, model.controls, strict=True):
        panel[0].set_title(f"from {labels.variable(name)}")
        panel[-1].set_xlabel("frequency (rad per unit of time)")
    return figure


def _analysis(model: Model, state: ArrayLike | None, controls: ArrayLike | None) -> LinearAnalysis:
    check_subject(model, Model)
    if model.kind != "ode" or not model.controls:
        raise ValueError("Only an ODE with inputs has a step response and a frequency response.")
    return model.about(state, controls)


def _moving(plant: LinearPlant) -> Floats:
    """The poles that are not at zero. A pure integrator has no time scale but its dead time."""
    poles = plant.poles[np.abs(plant.poles) > INTEGRATING * np.abs(plant.poles).max()]
    return np.asarray(poles if len(poles) else [1 / (plant.lags.max() or 1.0)])


def _drawn(panels: np.ndarray, x: Floats, band: Response, model: Model) -> Iterator[tuple[Axes, str]]:
    """Draw a band (n, n_sensors, n_controls) into as many panels, and yield each with its sensor's label."""
    for (row, column), panel in np.ndenumerate(panels):
        panel.fill_between(x, band.low[:, row, column], band.high[:, row, column], color="C0", alpha=0.3, linewidth=0)
        panel.plot(x, band.median[:, row, column], color="C0", linewidth=1.2)
        if not np.nan_to_num(band.median[:, row, column], neginf=0.0).any():
            panel.text(0.5, 0.7, "no effect", ha="center", color="0.4", transform=panel.transAxes)
            panel.tick_params(left=False, labelleft=False)
        yield panel, labels.variable(model.measured[row])
