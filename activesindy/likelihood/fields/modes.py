"""Choose the spatial test functions that give rows. One that holds only noise would pass it off as information."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import convolve

from activesindy.data.arrays import Floats, Ints
from activesindy.likelihood.fields.axes import along, roughness

FEWEST_MODES = 12
MOST_MODES = 256
VISIBLE = 3.0
"""A mode gives rows if its power is this many times that of its noise."""
COLOURED = 2.5
"""A mode has more than white noise if it is this many times rougher in time than that would make it."""
_FEWEST_FOR_COLOUR = 12


class Modes(NamedTuple):
    """Some of the products of the axes' test functions."""

    used: tuple[Ints, ...]  # for each axis, the test functions that have a part in them
    kept: Ints  # (n_modes,), the places of the chosen ones among all products of those
    colour: Floats  # (n_modes,), the variance of each one's noise over that of the white noise


def strongest_modes(tests: list[Floats], times: Floats, snapshots: Floats, noise: Floats) -> Modes:
    """The modes in which snapshots (n_times, n_fields, *grid) rise furthest above their noise (n_fields,)."""
    shape, grid = [axis.shape[1] for axis in tests], snapshots.shape[2:]
    # On a bounded axis the mean would leak into every mode.
    centred = snapshots - snapshots.mean(axis=(0, *range(2, snapshots.ndim)), keepdims=True)
    amplitudes = contract(centred.reshape(-1, *grid), [axis[0] for axis in tests])
    amplitudes = amplitudes.reshape(len(times), len(noise), -1) / noise[:, None]

    colour = np.ones(amplitudes.shape[-1])
    if len(times) >= _FEWEST_FOR_COLOUR:
        # Optics and filters correlate noise in space, but it still differs from one snapshot to the next.
        rough = _pooled(along(roughness(times, min(len(times) // 2, 8)), amplitudes, 0), shape, 7)
        colour = np.where(rough > COLOURED, rough, 1.0)
    # The odd derivatives of an even field lie in the modes between its own.
    power = _pooled(amplitudes, shape, 3) / colour
    visible = power > VISIBLE + 4 / len(times)
    order = np.argsort(np.where(visible, -power, np.indices(shape).sum(axis=0).ravel()), kind="stable")
    chosen = np.union1d(0, order[: np.clip(visible.sum(), FEWEST_MODES, MOST_MODES)])

    used, places = zip(*(np.unique(at, return_inverse=True) for at in np.unravel_index(chosen, shape)), strict=True)
    return Modes(used, np.ravel_multi_index(places, [len(modes) for modes in used]), colour[chosen])


def contract(values: Floats, matrices: list[Floats]) -> Floats:
    """(n_times, n_modes): the integrals of values (n_times, *grid) against every product of the axes' tests."""
    # One product over all lines of the grid is faster than one for each snapshot.
    lines = (values.reshape(-1, values.shape[-1]) @ matrices[-1].T).reshape(*values.shape[:-1], -1)
    return (matrices[0] @ lines if len(matrices) == 2 else lines).reshape(len(values), -1)


def _pooled(amplitudes: Floats, shape: list[int], width: int) -> Floats:
    """(n_modes,): the mean square of (n_times, n_fields, n_modes) over time and neighbours, in the strongest field."""
    power = np.mean(amplitudes**2, axis=0).reshape(-1, *shape)
    box = np.full([1, *[width] * len(shape)], float(width) ** -len(shape))
    return np.asarray(convolve(power, box).max(axis=0).ravel())
