"""Pick the most informative stretches of a recording."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from activesindy.data import limits
from activesindy.data.arrays import Floats, Ints, increasing
from activesindy.data.fields.grids import Periodic, read_fields, read_grid
from activesindy.equations.library import Library
from activesindy.information.fisher import regression
from activesindy.information.metrics import Metric, as_metric
from activesindy.likelihood.fields.weak import WeakForm

PRIOR = 1e-6
"""What is known before any segment, as a share of an average segment's information on each term."""
MOST_WORK = 2e10
"""The limit on picks × segments × terms³, which is what the search costs."""


def select_segments(
    data: pd.DataFrame,
    budget: int,
    *,
    length: int = 20,
    library: object = None,
    metric: str | Metric = "log_determinant",
    time: str = "t",
) -> list[pd.DataFrame]:
    """Select the segments of one run that together have the most Fisher information, and return them in time order.

    Args:
        data: The time, and a column for each state and input.
        budget: The most rows to keep.
        length: The rows in a segment. Segments that touch are joined.
        library: The candidate terms, as for `fit`.
        metric: A name in `information.METRICS`, or a function like theirs. It scores the kept segments together.
        time: The name of the time column.

    Returns:
        Parts of `data`, which `fit` takes as separate runs.
    """
    if not isinstance(data, pd.DataFrame):
        raise TypeError(f"data must be a DataFrame, not {type(data).__name__}.")
    rows, _ = regression(data, library, time)
    segments = _segments(len(rows), budget, length, rows.shape[1])
    kept = segments[_greedy(rows[segments].mT @ rows[segments], budget // length, as_metric(metric))].ravel()
    return [data.iloc[part] for part in np.split(kept, np.flatnonzero(np.diff(kept) > 1) + 1)]


def select_snapshots(
    fields: Mapping[str, ArrayLike],
    times: ArrayLike,
    grid: Mapping[str, ArrayLike],
    budget: int,
    *,
    length: int = 6,
    periodic: Periodic = False,
    library: Library | None = None,
    metric: str | Metric = "log_determinant",
) -> Ints:
    """The indices (n_kept,) of the bursts of snapshots that together tell most about a field's equations.

    `budget`, `length` and `metric` are as for `select_segments`, and the other arguments as for `fit_field`.
    """
    at, score = increasing(times, "times"), as_metric(metric)
    arrays = read_fields(fields, at.shape, tuple(map(len, read_grid(grid, periodic)[0].values())))
    form = WeakForm.of(list(arrays), grid, periodic, library)
    segments = _segments(len(at), budget, length, len(form.basis.terms))
    bursts = (np.stack([field[segment] for field in arrays.values()], axis=1, dtype=float) for segment in segments)
    informations = np.array([rows.design.T @ rows.design for rows in map(form.rows, at[segments], bursts)])
    return segments[_greedy(informations, budget // length, score)].ravel()


def _segments(count: int, budget: int, length: int, n_terms: int) -> Ints:
    """(n_segments, length): the indices of disjoint segments."""
    limits.count(budget, "budget", limits.count(length, "length", 2, count), count)
    if (budget // length) * (count // length) * n_terms**3 > MOST_WORK:
        raise ValueError(
            f"Choosing {budget // length:,} of {count // length:,} segments would take too long. Raise their length."
        )
    return np.arange(count - count % length).reshape(-1, length)


def _greedy(informations: Floats, count: int, score: Metric) -> Ints:
    """Which `count` of the matrices (n, k, k) to keep, each the best given those before it."""
    sizes = np.sqrt(informations.mean(axis=0).diagonal())
    sizes[sizes == 0] = 1
    scaled = informations / np.outer(sizes, sizes)
    known, left = PRIOR * np.eye(len(sizes)), np.arange(len(scaled))
    for _ in range(count):
        best = np.argmax(score(known + scaled[left]))
        known, left = known + scaled[left[best]], np.delete(left, best)
    return np.setdiff1d(np.arange(len(scaled)), left)
