"""Lone outliers in a field. Its powers magnify them, so a few outweigh all other points.

A front, a shock or a narrow pulse is never alone: it spans several points, or goes on in the snapshots around it.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial.polynomial import polyvander

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.likelihood.fields.integrals import bursts

SUSPECT = 3.5
"""A suspect stands out from its two neighbours along some axis by so many times the usual kink."""
HARMLESS = 0.2
"""And by this share of the field's standard deviation. Smaller errors only add to the noise."""
GROSS = 10.0
"""An outlier misses the cubic through the points around it by so many times the error of that."""
WIDTH = 5
"""The points around one are a box of this width, in time and along each axis."""
ALIKE = 0.2
"""Another suspect in that box is a companion if it stands out by this share as much, and to the same side."""
CROWD = 0.3
"""If a larger share of the points for a cubic are suspects, too few are left."""
_USUAL = 0.8
_MOST_POINTS = 2**12
_BATCH = 1024


def mended(field: Floats, times: Floats, grid: list[Floats]) -> tuple[Floats, Ints]:
    """Snapshots (n_times, *grid) with their outliers interpolated over, and the places (n, field.ndim) of those."""
    result, found = field, [np.empty((0, field.ndim), dtype=np.int64)]
    for span in (slice(burst[0], burst[-1] + 1) for burst in bursts(times) if len(burst) > 1):
        for places, values in _outliers(field[span], [times[span], *grid]):
            places[:, 0] += span.start
            result = field.astype(float) if result is field else result  # The user's array stays as it is.
            result[*places.T] = values
            found.append(places)
    return result, np.concatenate(found)


def _outliers(field: Floats, coordinates: list[Floats]) -> Iterator[tuple[Ints, Floats]]:
    """The places (n, field.ndim) of those in one burst, and the values (n,) that belong there."""
    suspects, widths = _suspects(field), np.minimum(field.shape, WIDTH)
    found = np.column_stack(np.unravel_index(np.flatnonzero(suspects), field.shape))
    for places in (found[first : first + _BATCH] for first in range(0, len(found), _BATCH)):
        corners = np.clip(places - WIDTH // 2, 0, field.shape - widths)
        values, flags = (sliding_window_view(each, (*widths,))[*corners.T] for each in (field, suspects))
        own, rows = field[*places.T].astype(float), (np.arange(len(places)), places[:, 0] - corners[:, 0])
        lone = _is_lone(own, values := values.astype(float), flags, rows)
        flicker = _flicker(field, places)
        # The cubic spans the last two axes. On a plane, a point's own snapshot is enough.
        values, flags = (each[rows] if field.ndim > 2 else each for each in (values, flags))
        if (lone := lone & (flags.mean(axis=(1, 2)) <= CROWD)).any():
            spans = (corners[lone, k, None] + np.arange(widths[k]) for k in (-2, -1))
            offsets = [coordinates[k][at] - coordinates[k][places[lone, k, None]] for k, at in enumerate(spans, -2)]
            expected, errors = _interpolated(values[lone], ~flags[lone], offsets)
            misses = np.abs(own[lone] - expected)
            # What is as rough in the snapshots around it belongs to the field.
            if (gross := (misses > GROSS * errors) & (2 * flicker[lone] > misses)).any():
                yield places[lone][gross], expected[gross]


def _suspects(field: Floats) -> Mask:
    """The points that lie well above or below both their neighbours along some axis."""
    suspects, least = np.zeros(field.shape, dtype=bool), HARMLESS * _spread(_some(field))
    for axis in (axis for axis, length in enumerate(field.shape) if length > 2):
        lines, flags = np.moveaxis(field, axis, 0), np.moveaxis(suspects, axis, 0)
        steps = np.subtract(lines[1:], lines[:-1], dtype=np.result_type(field, np.float32))  # Counts may be unsigned.
        before, after = _some(steps[:-1]), _some(steps[1:])
        # In rounded data most kinks are 0, and a flicker of the last digit is no outlier.
        resolution = np.abs(after).min(where=after != 0, initial=np.inf)
        limit = max(SUSPECT * max(np.quantile(np.abs(after - before) / 2, _USUAL), resolution), least)
        rises, falls = steps > limit, steps < -limit
        flags[1:-1] |= (rises[:-1] & falls[1:]) | (falls[:-1] & rises[1:])
        flags[[0, -1]] |= np.abs(steps[[0, -1]]) > limit + 2 * np.abs(steps[[1, -2]])
    return suspects


def _is_lone(own: Floats, values: Floats, suspects: Mask, rows: tuple[Ints, Ints]) -> Mask:
    """(n,): whether some points lack companions in a snapshot of their boxes (n, *widths), and in their own `rows`."""
    shape, axes = (*values.shape[:2], -1), values.ndim - 1
    values, suspects, own = values.reshape(shape), suspects.reshape(shape), own[:, None, None]
    sound = np.maximum(np.sum(~suspects, axis=(1, 2), keepdims=True), 1)
    middle = np.sum(values * ~suspects, axis=(1, 2), keepdims=True) / sound
    alike = np.sum(suspects & ((values - middle) * (own - middle) > ALIKE * (own - middle) ** 2), axis=2)
    return np.asarray(~alike.all(axis=1) & (alike[rows] <= axes))


def _flicker(field: Floats, places: Ints) -> Floats:
    """(n,): the larger change of some points (n, field.ndim), from the snapshot before or to the one after."""
    rows = np.clip(places[:, 0] + np.array([[-1], [0], [1]]), 0, len(field) - 1)
    return np.asarray(np.abs(np.diff(field[rows, *places.T[1:]].astype(float), axis=0)).max(axis=0))


def _interpolated(values: Floats, used: Mask, offsets: list[Floats]) -> tuple[Floats, Floats]:
    """(n,): what cubics through the `used` values (n, a, b) give at `offsets` (n, a), (n, b) of 0, and the errors."""
    first, second = _exponents(*values.shape[1:])
    down, across = (polyvander(each / np.ptp(each, axis=1, keepdims=True), 3) for each in offsets)
    design = (down[:, :, None, first] * across[:, None, :, second] * used[..., None]).reshape(len(used), -1, len(first))
    base = np.mean(values, axis=(1, 2), where=used)
    values = ((values - base[:, None, None]) * used).reshape(len(used), -1, 1)
    sides = np.dstack([design.mT @ values, np.broadcast_to(np.eye(len(first), 1), (len(used), len(first), 1))])
    solved = np.linalg.solve(design.mT @ design + 1e-10 * np.eye(len(first)), sides)
    variances = np.sum((values - design @ solved[..., :1]) ** 2, axis=(1, 2)) / (used.sum(axis=(1, 2)) - len(first))
    return base + solved[:, 0, 0], np.sqrt(variances * (1 + solved[:, 0, 1]))


@cache
def _exponents(*widths: int) -> Ints:
    """(2, n_monomials): those of a cubic, the constant first. A short axis has lower powers."""
    exponents = np.argwhere(np.ones(np.subtract(widths, 1)))
    return np.asarray(exponents[exponents.sum(axis=1) <= 3].T)


def _spread(values: Floats) -> float:
    """The standard deviation, with the extremes drawn in."""
    return float(np.clip(values, *np.quantile(values, [0.02, 0.98])).std())


def _some(values: Floats) -> Floats:
    return values.flat[:: values.size // _MOST_POINTS | 1]
