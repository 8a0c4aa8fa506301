"""A model's open-loop simulations of new recordings, and how far the readings lie from them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from activesindy.data.arrays import Floats
from activesindy.data.doses import Doses, through_doses
from activesindy.data.recordings import RecordingOptions, Source
from activesindy.data.run_tables import START, read_runs
from activesindy.data.staircase import Staircase
from activesindy.data.starts import ADDED_ROW
from activesindy.data.trajectory import Recording, Trajectory
from activesindy.equations.flow import VectorField
from activesindy.equations.initial import begun
from activesindy.equations.rest import held_still
from activesindy.equations.simulation import as_felt, integrate
from activesindy.equations.structure import Structure
from activesindy.inference.posterior import Posterior
from activesindy.inference.trajectories.following import Rig, follow, series_of
from activesindy.likelihood.trajectories.inputs import along_path, signal_of
from activesindy.likelihood.trajectories.likelihood import TrajectoryLikelihood
from activesindy.likelihood.trajectories.series import Series

TRIES = 8
"""A warm-up is fitted from this many guesses of what it does not read, since a sensor that saturates shows no slope."""

Data = Source | Sequence[Source]


def predict(posterior: Posterior, rig: Rig, data: Data, warmup: int, options: RecordingOptions) -> pd.DataFrame:
    """See `Model.predict`."""
    recording, measured = _read(posterior.structure, rig, data, warmup, options), rig.measured(posterior.structure)
    paths = [_free_run(posterior, rig, recording.states, run, warmup) for run in recording.runs]
    table = np.vstack([*paths, np.full(len(measured), np.nan)])[recording.places]
    index = data.index if isinstance(data, pd.DataFrame) and len(data) == len(table) else None
    return pd.DataFrame(table, index, list(measured))


def score(posterior: Posterior, rig: Rig, data: Data, warmup: int, options: RecordingOptions) -> pd.DataFrame:
    """See `Model.score`."""
    recording, measured = _read(posterior.structure, rig, data, warmup, options), rig.measured(posterior.structure)
    runs, rows = [(run, slice(_seen(run, warmup), None)) for run in recording.runs], {}
    expected = np.vstack([_free_run(posterior, rig, recording.states, run, warmup)[unseen] for run, unseen in runs])
    columns = dict(zip(recording.states, np.vstack([run.states[unseen] for run, unseen in runs]).T, strict=True))
    for name, path in zip(measured, expected.T, strict=True):
        if name in columns and (read := np.isfinite(columns[name])).any():
            rows[name] = _agreement(columns[name][read], path[read], rig.noise.get(name, np.nan))
    if not rows:
        raise ValueError(f"The data have no readings of {', '.join(measured)} after the warm-up to score.")
    return pd.DataFrame(rows.values(), pd.Index(list(rows), name="sensor"))


def _agreement(readings: Floats, expected: Floats, noise: float) -> dict[str, float]:
    errors = np.where(np.isnan(expected), np.inf, np.abs(readings - expected))
    rmse = np.sqrt(np.mean(errors**2))
    with np.errstate(all="ignore"):
        relative = {"rmse_over_noise": rmse / noise, "r2": 1 - rmse**2 / readings.var()}
    return {"readings": len(errors), "rmse": rmse, "worst": errors.max(), "noise": noise, **relative}


def _read(structure: Structure, rig: Rig, data: Data, warmup: int, options: RecordingOptions) -> Recording:
    if not isinstance(warmup, Integral) or warmup < 0:
        raise ValueError(f"warmup is a number of rows, such as 0 or 50, not {warmup!r}.")
    known: dict[str, Any] = {"anchored": structure.anchored, "starts": structure.fixed_starts, **options}
    known |= {"conditions": structure.groupings, "steady": structure.complete}
    recording = read_runs(
        data, structure.states, (), structure.inputs, whole=True, optional=structure.observables, **known
    )
    for name, unit in recording.units.items():
        if rig.units.get(name, unit) != unit:
            raise ValueError(f"The data give {name} in {unit}, but the model was fitted in {rig.units[name]}.")
    fitted = {(each.grouping, each.condition) for each in structure.constants}
    new = dict.fromkeys(pair for run in recording.runs for pair in run.conditions.items() if pair not in fitted)
    notes = (
        f"The fit had no {name} {label}, so typical values of its constants are used."
        for name, label in new
        if warmup <= 1
    )
    return replace(recording, notes=(*recording.notes, *notes)).warned()


def _seen(run: Trajectory, warmup: int) -> int:
    """How many rows may set the state. One that the table did not have is no part of the warm-up."""
    return min(max(warmup, 1) + (run.rows is not None and run.rows[0] is ADDED_ROW), len(run.times))


def _free_run(posterior: Posterior, rig: Rig, names: Sequence[str], run: Trajectory, warmup: int) -> Floats:
    """(n_rows, n_measured), for a run whose columns have these names."""
    structure = posterior.structure
    run = replace(run, times=run.times - run.times[0])
    series = series_of(structure, names, run)
    field, states = _warmed_up(posterior, rig, names, run, series, warmup)
    last, controls = len(states) - 1, series.controls[series.original]
    # Replicates share a time, and the inputs of the last one hold.
    times, moments = np.unique(run.times[last:], return_inverse=True)
    felt, inputs, rows = field, Staircase(times, Staircase(run.times, controls).at(times)), np.arange(len(times))
    if signal := signal_of(field, series):
        felt, inputs, rows = as_felt(field, Staircase(signal.knots.imag, signal.levels), times)
    sizes, doses = rig.magnitudes(structure.states), Doses.of(run.doses, structure.states)
    later = through_doses(lambda x, t, u: integrate(felt, x, t, u, sizes, t[0]), states[-1], *inputs, doses)
    path = np.vstack([states[:-1], later[rows[moments]]])
    rig.warn_if_untested(structure.basis.variables, np.hstack([path, controls]))
    arguments = along_path(field, path[series.rows], series)[0]
    return field.observe(arguments[series.original], rig.measured(structure))


def _warmed_up(
    posterior: Posterior, rig: Rig, names: Sequence[str], run: Trajectory, series: Series, warmup: int
) -> tuple[VectorField, Floats]:
    """The equations with this run's own constants, and its states (n_rows, n_states) to the end of the warm-up."""
    structure, count = posterior.structure, _seen(run, warmup)
    field = VectorField(structure, structure.in_conditions(posterior.best, run.conditions))
    unknown = [state for state in structure.states if state in run.start or state not in structure.known_starts]
    first = dict(zip(names, run.states[0], strict=True)) | {state: value for state, (value, _) in run.start.items()}
    if warmup <= 1 or not np.isfinite(run.states[1:count]).any():
        first = _with_hidden(field, first, run.controls[0])
    unread = [state for state in unknown if np.isnan(first.get(state, np.nan))]
    if not unread and (warmup <= 1 or not np.isfinite(run.states[:count]).any()):
        variables = np.append([first.get(state, np.nan) for state in structure.states], run.controls[0])
        unset, sizes = np.isin(structure.states, unknown, invert=True), rig.magnitudes(structure.states)
        return field, begun(field, variables, unset, sizes, run.equilibration)[None]
    if np.isfinite(run.states[:count]).sum() < len(set(unknown) - set(run.start)):
        raise ValueError(
            f"Nothing says where {', '.join(unread)} begins in {run.label}. Give a warmup of enough rows with "
            f"readings to show it, or its value in a column {unread[0]}{START}."
        )
    # A likelihood needs an interval, so the row after the warm-up comes along without its readings.
    readings = np.where(np.arange(len(run.times))[:, None] < count, run.states, np.nan)
    early = Trajectory(run.times[: count + 1], readings[: count + 1], run.controls[: count + 1], start=run.start)
    early = replace(early, conditions=run.conditions, doses=run.doses, equilibration=run.equilibration)
    seen = replace(series_of(structure, names, early), runs=series.runs, signal=series.signal)
    own = np.count_nonzero(~structure.for_runs(1).shared)
    # A Latin hypercube. Importing SciPy's would take longer than most predictions.
    levels = np.tile(np.arange(1 - TRIES, TRIES, 2)[:, None] / TRIES, len(structure.states) + own)
    guesses = np.random.default_rng(0).permuted(levels, axis=0) if unread or own else levels[:0]
    fit = partial(follow, posterior, rig, names, early, rig.tested, uncertain=False, series=seen)
    fits = [fit(guess=each) for each in (None, *guesses)]
    best = min(fits, key=lambda fit: fit.cost)
    if not np.isfinite(best.cost):
        raise ValueError(f"The equations cannot be solved over the warm-up of {run.label}.")
    assert isinstance(best.likelihood, TrajectoryLikelihood)
    return VectorField(best.structure, best.values), best.likelihood.states[best.likelihood.series.original][:count]


def _with_hidden(field: VectorField, start: dict[str, float], inputs: Floats) -> dict[str, float]:
    """A start with the hidden states that it lacks at rest, provided that it has all the other states."""
    structure, known = field.structure, {name: value for name, value in start.items() if np.isfinite(value)}
    readings = np.array([known.get(state, np.nan) for state in structure.states if state not in structure.hidden])
    if not structure.hidden or np.isnan(readings).any():
        return known
    return dict(zip(structure.states, held_still(field, readings, inputs)[0], strict=True)) | known
