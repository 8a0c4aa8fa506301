"""What several plots lay out alike."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from activesindy.campaign import Campaign
from activesindy.data.arrays import Floats
from activesindy.data.space import DesignSpace
from activesindy.inference.model import Model
from activesindy.plots.labels import setting

Panels = Axes | Sequence[Axes] | NDArray[np.object_]
"""The user's own axes to draw into: one for each panel of a plot, row by row."""

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9")
DASHES = ("-", "--", ":", "-.")


def subplots(
    size: tuple[float, float], rows: int = 1, columns: int = 1, *, ax: Panels | None = None, **options: Any
) -> tuple[Figure, Any]:
    """`pyplot.subplots`, in a figure of this width and height that makes room for its labels, or else the axes `ax`."""
    if ax is None:
        return pyplot.subplots(rows, columns, figsize=size, layout="constrained", **options)
    given = np.ravel(np.asarray(ax, dtype=object))
    if not all(isinstance(each, Axes) for each in given):
        raise TypeError(f"ax takes Matplotlib axes, such as the second result of plt.subplots(), not {ax!r}.")
    if len(given) != rows * columns:
        raise ValueError(f"This plot has {rows} × {columns} panels, but ax holds {len(given)}.")
    grid = given.reshape(rows, columns)
    return given[0].figure.figure, grid.squeeze()[()] if options.get("squeeze", True) else grid


def check_subject(subject: object, *kinds: type) -> None:
    """Refuse to plot anything but one of some kinds, and say what to pass."""
    if isinstance(subject, kinds):
        return
    advice = ""
    if isinstance(subject, Model) and Campaign in kinds:
        advice = " A model does not keep its runs, so pass the campaign that found it."
    elif isinstance(getattr(type(subject), "model", None), property) and Model in kinds:
        advice = " Pass its .model."
    wanted = " or ".join(kind.__name__ for kind in kinds)
    raise TypeError(f"Expected an object of type {wanted}, but got {type(subject).__name__}.{advice}")


def probability_bars(chances: Mapping[str, float], ax: Axes | None) -> Figure:
    """A bar for each label, the first on top."""
    figure, panel = subplots((max(6, 4.5 + 0.08 * max(map(len, chances), default=0)), 0.36 * len(chances) + 0.9), ax=ax)
    panel.bar_label(panel.barh(range(len(chances)), [*chances.values()]), fmt="{:.1%}", padding=3)
    panel.set_yticks(range(len(chances)), chances)
    panel.set(xlim=(0, 1.15), ylim=(max(len(chances), 1) - 0.5, -0.5), xlabel="probability")
    panel.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def line_styles() -> Iterator[dict[str, Any]]:
    """Colours and dashes for any number of lines, so that neighbours also differ in grey."""
    return ({"color": colour, "linestyle": dashes} for colour, dashes in zip(cycle(COLOURS), cycle(DASHES)))


def legend(
    owner: Figure | Axes, handles: Iterable[Any], names: Iterable[str], *, framed: bool = False, **options: Any
) -> None:
    """A legend of the user's own names, in which dollar signs are no mathematics."""
    for text in owner.legend(handles, names, frameon=framed, **options).get_texts():
        text.set_parse_math(False)


def legend_beside(panel: Axes, handles: Iterable[Any], labels: Iterable[str]) -> None:
    """A legend of `labels`, to the right of a panel."""
    panel.legend(handles, labels, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def section(space: DesignSpace, axes: Sequence[str] | None, point: Floats, count: int) -> tuple[list[int], Floats]:
    """The places of one or two axes, and a grid (count, [count,] dimension) along them through a point of the cube."""
    names = list(space.axes[:2] if axes is None else [axes] if isinstance(axes, str) else axes)
    if len(names) not in (1, 2) or len(set(names) & set(space.axes)) != len(names):
        raise ValueError(f"axes must be one or two different names from {space.axes}, not {names}.")
    columns = [space.axes.index(name) for name in names]
    points = np.tile(point, (*[count] * len(names), 1))
    points[..., columns] = np.stack(np.meshgrid(*[np.linspace(0, 1, count)] * len(names)), axis=-1)
    return columns, points


def label_section(panel: Axes, space: DesignSpace, columns: Sequence[int]) -> None:
    """Name the settings along a panel's axes. The duration gets a logarithmic one."""
    for axis, column in zip("xy", columns, strict=False):
        scale = "log" if space.is_duration[column] else "linear"
        panel.set(**{f"{axis}label": setting(space, space.axes[column]), f"{axis}scale": scale})


def in_units(space: DesignSpace, points: Floats) -> Floats:
    """Points of the cube (..., dimension) between `space.bounds`. The duration runs evenly in its logarithm."""
    (low, high), timed = space.bounds, space.is_duration
    settings: Floats = low + points * (high - low)
    settings[..., timed] = low[timed] * (high[timed] / low[timed]) ** points[..., timed]
    return settings
