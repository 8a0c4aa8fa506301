"""Inputs that run in a curve through their samples, as staircases that act as the curves do.

Each interval gets three levels with the curve's own first three moments there. A linear system cannot tell the two
apart up to the sixth order in the step.
"""

from collections.abc import Mapping
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.interpolate import BSpline, make_interp_spline

from activesindy.data.arrays import Floats
from activesindy.data.staircase import Staircase

LEVELS = 3
DEGREE = 9
"""On even rows, a spline of this degree follows a wave at a third of the sampling rate to within 0.1%."""
UNEVEN = 1.1
"""If the longest interval is so many times the shortest, such a spline may swing wildly, and a cubic one is used."""
_MARGIN, _MEMORY, _MOST_ROWS = 12, 32, 2000
_NODES = {"linear": 24, "band-limited": 4}
"""Those of Gauss's rule in each interval. A late input has its corners within them."""


def through(samples: Staircase, curves: Mapping[int, tuple[str, float]]) -> Staircase:
    """One run's inputs, of which some columns run in a curve between its rows. The others are held.

    Each such column has the name of its curve, and its dead time. Its steps are placed so as to be felt on the rows.
    """
    times = np.unique(samples.times[np.isfinite(samples.times)])
    if len(times) < 2:
        return samples
    values, spans, stairs = samples.at(times), np.diff(times)[:, None], {}
    begins = np.append(times[:-1, None] + spans * np.arange(LEVELS) / LEVELS, times[-1])
    for column, (curve, lag) in curves.items():
        spline, (nodes, weights) = _spline(times, values[:, column], curve), _rule(_NODES[curve])
        levels = spline(np.maximum(times[:-1, None] + spans * nodes - lag, times[0])) @ weights.T
        stairs[column] = Staircase(begins - lag, np.append(levels, spline(max(times[-1] - lag, times[0])))[:, None])
    grid = np.unique(np.concatenate([times, *(each.times for each in stairs.values())]))
    levels = samples.at(grid)
    for column, each in stairs.items():
        levels[:, [column]] = each.at(grid)
    return Staircase(grid, levels)


def _spline(times: Floats, samples: Floats, curve: str) -> BSpline:
    spans = np.diff(times)
    if curve == "linear" or spans.max() > UNEVEN * spans.min() or len(times) <= 2 * _MARGIN:
        return make_interp_spline(times, samples, 1 if curve == "linear" else min(3, len(spans)))
    # A spline swings at its ends, so they are moved out to where linear prediction can still tell the signal.
    beyond = spans.mean() * np.arange(1, _MARGIN + 1)
    longer = np.concatenate([times[0] - beyond[::-1], times, times[-1] + beyond])
    return make_interp_spline(longer, _continued(_continued(samples[::-1])[::-1]), DEGREE)


@cache
def _rule(count: int) -> tuple[Floats, Floats]:
    """Some nodes (count,) from 0 to 1, and the weights (LEVELS, count) that give the levels from the curve at them."""
    nodes, weights = (each / 2 for each in np.polynomial.legendre.leggauss(count))
    powers = np.arange(LEVELS)[:, None]
    of_levels = np.diff(np.linspace(-0.5, 0.5, LEVELS + 1) ** (powers + 1)) / (powers + 1)
    return nodes + 0.5, np.asarray(np.linalg.solve(of_levels, weights * nodes**powers), dtype=float)


def _continued(samples: Floats) -> Floats:
    """Even samples (n,) with some more, from an autoregression that is fitted forwards and backwards."""
    mean, memory = samples.mean(), min(_MEMORY, len(samples) // 3)
    windows = sliding_window_view(samples[-_MOST_ROWS:] - mean, memory + 1)
    windows = np.vstack([windows, windows[:, ::-1]])
    weights, longer = np.linalg.lstsq(windows[:, :-1], windows[:, -1], rcond=1e-8)[0], [*samples[-memory:] - mean]
    for _ in range(_MARGIN):
        longer.append(weights @ longer[-memory:])
    return np.append(samples, mean + np.array(longer[memory:]))
