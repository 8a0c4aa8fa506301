"""Error bars from a few replicates, which are too uncertain to weigh the readings one by one."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from activesindy.inference.search import Solution, choose_terms
from activesindy.inference.trajectories.estimates import of_runs
from activesindy.likelihood.trajectories.series import Series

POOL = 7
"""Each error bar is pooled with those of the readings nearest in size, so many in all."""
ERRATIC = 2.0
"""Pooling is only tried if it would widen some bar by this factor."""
LEAD = 4.0
"""The score by which pooled bars must beat those that were stated."""


def pooled(series: Series, sensors: Collection[str]) -> Series:
    """The series in which each error bar of these sensors is the root mean square of its pool."""
    assert series.errors is not None
    errors = series.errors.copy()
    for column in map(series.names.index, sensors):
        rows = np.flatnonzero(np.isfinite(series.readings + errors)[:, column])
        rows = rows[np.argsort(series.readings[rows, column], kind="stable")]
        errors[rows, column] = np.sqrt(uniform_filter1d(errors[rows, column] ** 2, POOL))
    return replace(series, errors=errors)


def needing_pools(best: Solution) -> tuple[str, ...]:
    """The sensors with stated error bars that are erratic, if the readings are likelier once those are pooled."""
    likelihood, stated = of_runs(best), best.estimate.structure.noise.error_bars
    if not stated or (series := likelihood.series).errors is None:
        return ()
    widened = np.asarray(pooled(series, stated).errors) > ERRATIC * series.errors
    if not (sensors := tuple(name for name in stated if widened[:, series.names.index(name)].any())):
        return ()
    trial = replace(likelihood.with_process_noise(False), series=pooled(series, sensors)).stating(best.estimate.values)
    return sensors if choose_terms(replace(best.estimate, likelihood=trial)).score < best.score - LEAD else ()
