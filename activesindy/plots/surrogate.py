"""The surrogate of the information gain, over one or two settings."""

from collections.abc import Sequence

import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure

from activesindy.acquisition.entropy.surrogate import Surrogate
from activesindy.acquisition.search.region import Region
from activesindy.data.arrays import Floats
from activesindy.data.space import DesignSpace

RESOLUTION = 61


def gain_map(gain: Surrogate, space: DesignSpace, axes: Sequence[str] | None = None, robust: bool = False) -> Figure:
    """Draw the expected gain and its uncertainty, with the other settings held at the best design scored so far.

    Args:
        gain: From `PES().surrogate(situation)` or `NES().surrogate(situation)`.
        space: The space that it was learnt on. What its constraints forbid is left blank.
        axes: One or two names from `space.axes`. By default, the first two.
        robust: Whether to draw the gain averaged over the rig's misses.
    """
    names = space.axes[:2] if axes is None else [axes] if isinstance(axes, str) else list(axes)
    if len(names) not in (1, 2) or len(set(names) & set(space.axes)) != len(names):
        raise ValueError(f"axes must be one or two different names from {space.axes}, not {names}.")
    if gain.points.shape[1] != space.dimension:
        raise ValueError(f"The surrogate has {gain.points.shape[1]} coordinates, but this space has {space.axes}.")
    columns = [space.axes.index(name) for name in names]
    best = gain.points[gain.predict(gain.points, robust)[0].argmax()]
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, RESOLUTION)] * len(names)), axis=-1)
    points = np.tile(best, (*grid.shape[:-1], 1))
    points[..., columns] = grid
    allowed = Region.of(space).allows(points.reshape(-1, space.dimension)).reshape(grid.shape[:-1])
    mean, deviation = np.where(allowed, gain.predict(points, robust), np.nan)

    low, high = space.bounds[:, columns]
    where, scored = low + grid * (high - low), low + gain.points[:, columns] * (high - low)
    label = "expected gain, averaged over misses" if robust else "expected gain"
    if len(names) == 1:
        figure = _curve(where[:, 0], mean, deviation, label)
        if space.dimension == 1:
            figure.axes[0].plot(scored[:, 0], gain.gains, "k.", label="scored designs")
        figure.axes[0].legend(frameon=False)
    else:
        figure = _maps(
            where, {label: mean, "standard deviation": deviation}, scored, low + best[columns] * (high - low)
        )
    for panel in figure.axes[: len(names)]:
        for axis, name in zip((panel.xaxis, panel.yaxis), names, strict=False):
            axis.set_label_text(name, parse_math=False)
    return figure


def _curve(where: Floats, mean: Floats, deviation: Floats, label: str) -> Figure:
    figure = pyplot.figure(figsize=(6, 3.5), layout="constrained")
    panel = figure.subplots()
    panel.plot(where, mean, label=label)
    panel.fill_between(where, mean - 2 * deviation, mean + 2 * deviation, alpha=0.25, label="± 2 standard deviations")
    panel.set_ylabel("gain")
    return figure


def _maps(where: Floats, layers: dict[str, Floats], scored: Floats, best: Floats) -> Figure:
    figure = pyplot.figure(figsize=(9, 4), layout="constrained")
    for panel, (title, values), colours in zip(
        figure.subplots(1, 2), layers.items(), ("viridis", "Blues"), strict=True
    ):
        figure.colorbar(panel.pcolormesh(where[..., 0], where[..., 1], values, cmap=colours), ax=panel)
        dots = panel.scatter(*scored.T, s=16, color="white", edgecolors="black", linewidths=0.6, clip_on=False)
        star = panel.scatter(*best, s=160, marker="*", color="tab:red", edgecolors="white", clip_on=False)
        panel.set_title(title)
    figure.legend([dots, star], ["scored designs", "best of them"], loc="outside lower center", ncols=2, frameon=False)
    return figure
