"""The surrogate of the information gain, over one or two settings."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from activesindy.acquisition.entropy.surrogate import Surrogate
from activesindy.acquisition.search.region import Region
from activesindy.data.space import DesignSpace
from activesindy.plots.layout import in_units, label_section, legend, section, subplots

RESOLUTION = 61


def gain_map(
    gain: Surrogate,
    space: DesignSpace,
    axes: Sequence[str] | None = None,
    robust: bool = False,
    *,
    ax: Axes | None = None,
) -> Figure:
    """Draw the expected gain and its uncertainty, with the other settings held at the best design scored so far.

    Args:
        gain: From `PES().surrogate(situation)` or `NES().surrogate(situation)`.
        space: The space that it was learnt on. What its constraints forbid is left blank.
        axes: One or two names from `space.axes`. By default, the first two.
        robust: Whether to draw the gain averaged over the input noise.
        ax: Matplotlib axes to draw into. Over two settings, they get the expected gain alone, with no legend.
    """
    if gain.points.shape[1] != space.dimension:
        raise ValueError(f"The surrogate has {gain.points.shape[1]} coordinates, but this space has {space.axes}.")
    best = gain.points[gain.predict(gain.points, robust)[0].argmax()]
    columns, grid = section(space, axes, best, RESOLUTION)
    allowed = Region.of(space).allows(grid.reshape(-1, space.dimension)).reshape(grid.shape[:-1])
    mean, deviation = np.where(allowed, gain.predict(grid, robust), np.nan)

    where, scored, starred = (
        np.moveaxis(in_units(space, points)[..., columns], -1, 0) for points in (grid, gain.points, best)
    )
    label = "expected gain, averaged over input noise" if robust else "expected gain"
    size = (6, 3.5) if len(columns) == 1 else (9, 4)
    figure, (panels,) = subplots(size, 1, len(columns) if ax is None else 1, ax=ax, squeeze=False)
    if len(columns) == 1:
        (panel,) = panels
        panel.plot(*where, mean, label=label)
        margin = 2 * deviation
        panel.fill_between(*where, mean - margin, mean + margin, alpha=0.25, label="± 2 standard deviations")
        if space.dimension == 1:
            panel.plot(*scored, gain.gains, "k.", label="scored designs")
        panel.set_ylabel("gain")
        panel.legend(frameon=False)
    else:
        layers = (label, mean, "viridis"), ("standard deviation", deviation, "Blues")
        for panel, (title, values, colours) in zip(panels, layers, strict=False):
            figure.colorbar(panel.pcolormesh(*where, values, cmap=colours), ax=panel)
            dots = panel.scatter(*scored, s=16, color="white", edgecolors="black", linewidths=0.6, clip_on=False)
            star = panel.scatter(*starred, s=160, marker="*", color="tab:red", edgecolors="white", clip_on=False)
            panel.set_title(title)
        if ax is None:
            legend(figure, [dots, star], ["scored designs", "best of them"], loc="outside lower center", ncols=2)
    for panel in panels:
        label_section(panel, space, columns)
    return figure
