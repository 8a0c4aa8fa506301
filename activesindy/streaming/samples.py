"""Samples as users give them, checked and laid out as a table: the time, the states, then the controls."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats
from activesindy.streaming.regime import Setup

Values = ArrayLike | Mapping[str, ArrayLike]

LARGEST = 1e30
"""A reading beyond this is an instrument's code for overload, and counts as missing."""


def as_table(setup: Setup, t: ArrayLike, x: Values, controls: Values | None, previous: Floats) -> Floats:
    """The rows of one sample or a block. `previous` is the time and the controls of the sample before."""
    times, names = _numbers(t, "t"), setup.controls
    if times.ndim > 1:
        raise ValueError(f"t must be one time or a row of times, but its shape is {times.shape}.")
    _check_order(times.reshape(-1), previous[0])
    if controls is None and names and not _is_named(x):
        raise ValueError(f"The monitor has the controls {', '.join(names)}, so update needs controls.")
    if controls is not None and not names and np.size(controls):  # type: ignore[arg-type]
        raise ValueError("The monitor has no controls. Name them when you make it: OnlineSINDy(controls=...).")
    grid = setup.form.shape[1:] if setup.form else ()
    parts = [times.reshape(-1, 1), _columns(x, setup.basis.states, times.shape, grid, "x")]
    if names:
        inputs = _columns(x if controls is None else controls, names, times.shape, (), "controls")
        if np.isnan(inputs).any():
            inputs = pd.DataFrame(np.vstack([previous[1:], inputs])).ffill().to_numpy()[1:]
            if (unknown := np.isnan(inputs[0])).any():
                raise ValueError(f"The first sample needs a value of {names[unknown.argmax()]}. Later gaps are fine.")
        parts.append(inputs)
    return np.concatenate(parts, axis=1)


def _check_order(times: Floats, previous: float) -> None:
    if not np.isfinite(times).all():
        raise ValueError("Every sample needs a finite time. Nothing was taken in.")
    earlier = np.concatenate([[previous], times])[:-1]
    if (wrong := times <= earlier).any():
        at = wrong.argmax()
        raise ValueError(f"Time must increase, but {times[at]:.12g} follows {earlier[at]:.12g}. Nothing was taken in.")


def _columns(
    values: Values, names: tuple[str, ...], block: tuple[int, ...], grid: tuple[int, ...], what: str
) -> Floats:
    """(n_samples, n_names × n_points), with NaN for all that is no reading."""
    expected = (*block, len(names), *grid)
    if _is_named(values) and not (block and isinstance(values, pd.Series)):
        labelled = dict(values)  # type: ignore[arg-type]
        if missing := [name for name in names if name not in labelled]:
            raise ValueError(f"{what} has no {', '.join(missing)}. It has {', '.join(map(str, labelled))}.")
        parts = [_numbers(labelled[name], name) for name in names]
        if odd := [part.shape for part in parts if part.shape != (*block, *grid)]:
            raise ValueError(f"Each entry of {what} must have the shape {(*block, *grid)}, but one has {odd[0]}.")
        array = np.stack(parts, axis=len(block))
    else:
        array = _numbers(values, what)
    if array.shape != expected and not (len(names) == 1 and array.shape == (*block, *grid)):
        raise ValueError(f"{what} must have the shape {expected}, for {', '.join(names)}, but it has {array.shape}.")
    flat = array.reshape(math.prod(block), len(names) * math.prod(grid))
    return np.where(np.abs(flat) < LARGEST, flat, np.nan)


def _is_named(values: object) -> bool:
    """Whether values go by name. A table with pandas' own numbers for labels goes by position."""
    if isinstance(values, pd.DataFrame | pd.Series):
        return not pd.api.types.is_numeric_dtype(values.keys())
    return isinstance(values, Mapping)


def _numbers(values: object, what: str) -> Floats:
    array = np.asarray(values)
    if array.dtype.kind == "O":
        array = np.array(np.where(pd.isna(array), np.nan, array).tolist())
    if array.dtype.kind not in "biuf":
        advice = " Give times as numbers, such as the seconds since the start." if what == "t" else ""
        raise TypeError(f"{what} must hold real numbers, not {array.dtype}.{advice}")
    return np.where(values.mask, np.nan, array) if np.ma.is_masked(values) else array.astype(float)  # type: ignore[attr-defined]
