"""Pictures of fields."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from activesindy.data.arrays import increasing
from activesindy.data.fields.grids import read_fields, read_grid
from activesindy.plots import labels
from activesindy.plots.layout import Panels, subplots

FRAMES = 4


def snapshots(
    fields: Mapping[str, ArrayLike], times: ArrayLike, grid: Mapping[str, ArrayLike], *, ax: Panels | None = None
) -> Figure:
    """Plot each field in a row: as a space–time diagram in one spatial dimension, or as four snapshots in two.

    The arguments are those of `fit_field`, so each field is (n_times, *grid) and the times are (n_times,).
    """
    at, points = increasing(times, "times"), read_grid(grid, periodic=False)[0]
    arrays = read_fields(fields, at.shape, tuple(map(len, points.values())))
    frames = np.unique(np.linspace(0, len(at) - 1, FRAMES).astype(int)) if len(points) == 2 else [slice(None)]
    names, coordinates = zip(*[("t", at), *points.items()][-2:], strict=True)
    size = 9, 2.1 * len(arrays) + 0.4
    figure, rows = subplots(size, len(arrays), len(frames), ax=ax, sharex=True, sharey=True, squeeze=False)
    for panels, (name, field) in zip(rows, arrays.items(), strict=True):
        low, high = np.quantile(field, [0.002, 0.998])
        for panel, frame in zip(panels, frames, strict=True):
            mesh = panel.pcolormesh(*coordinates, field[frame].T, vmin=low, vmax=high, cmap="RdBu_r", rasterized=True)
            if len(points) == 2:
                panel.set_title(f"$t$ = {at[frame]:.3g}", fontsize="medium")
                panel.set_aspect("equal")
        panels[0].set_ylabel(labels.variable(names[1]))
        panel.figure.colorbar(mesh, ax=list(panels), pad=0.01, label=labels.variable(name))
    for panel in rows[-1]:
        panel.set_xlabel(labels.variable(names[0]))
    return figure
