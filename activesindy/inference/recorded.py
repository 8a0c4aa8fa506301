"""`fit`: the equations of recordings that already exist."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.interpolate import PchipInterpolator

from activesindy.data.arrays import Mask
from activesindy.data.recordings import Source, read_recording
from activesindy.data.tables.numbers import DecimalMark
from activesindy.data.trajectory import Recording, Trajectory
from activesindy.equations.library import Library
from activesindy.equations.pysindy_libraries import as_library
from activesindy.inference.ensemble import EnsembleSINDy
from activesindy.inference.fitting import discover, resolve_method
from activesindy.inference.model import Model

GLIDING_PRICE = 6.0
"""The drop in score by which the data must prove that an input was not held."""


def fit(
    data: Source | Sequence[Source],
    time: str = "t",
    states: Sequence[str] | None = None,
    controls: Sequence[str] | None = (),
    library: object = None,
    order: int = 1,
    *,
    method: str | EnsembleSINDy = "likelihood",
    seed: int = 0,
    run: str | None = None,
    decimal: DecimalMark | None = None,
    dayfirst: bool | None = None,
    sheet: str | Sequence[str] = (),
) -> Model:
    """Find the differential equations of recorded runs, from noisy states alone.

    Args:
        data: A DataFrame, the path of a CSV, TSV, xlsx or Parquet file, or a list of them.
        time: The time column. The default also finds an evident one, such as "Time (s)", dates or a time index.
        states: The measured columns. By default, all columns of numbers that have no other role.
        controls: The input columns. Each value holds until the next row, unless the data prove a smooth signal.
        library: A `Library`, or PySINDy's polynomial or Fourier library. The default is cubic.
        order: 2 adds an unmeasured velocity `x_t` for each state `x`, and finds the equation of that.
        method: "likelihood", "ensemble" for plain Ensemble-SINDy, or an `EnsembleSINDy` with its options.
        seed: For the ensemble's resampling.
        run: The column that labels the runs. By default an evident one, such as "trial".
        decimal: The decimal mark, needed only if numbers such as 1,234 leave it open.
        dayfirst: Whether 01/02/2024 is in February, needed only if the dates leave it open.
        sheet: The sheet or sheets to read from each workbook, needed only if several hold data.
    """
    if order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, not {order!r}.")
    ensemble = resolve_method(method)
    recording = read_recording(
        data, time, states, () if controls is None else controls, run, decimal=decimal, dayfirst=dayfirst, sheet=sheet
    )
    positions, recording = recording.states, _with_velocities(recording) if order == 2 else recording
    terms = as_library(library, recording.states + recording.controls)
    if terms.derivatives:
        raise ValueError("This library has spatial derivatives, which only fit_field can use.")
    basis = (_with_kinematics(terms, positions) if order == 2 else terms).bind(recording.states, recording.controls)
    found, notes = discover(basis, recording.runs, rng=np.random.default_rng(seed), method=ensemble), recording.notes
    if ensemble.refine and (gliding := _restless_inputs(recording)).any():
        runs = [_glided(run, gliding) for run in recording.runs]
        other = discover(basis, runs, rng=np.random.default_rng(seed), method=ensemble)
        if other.score < found.score - GLIDING_PRICE:
            names = ", ".join(compress(recording.controls, gliding))
            found, notes = other, (*notes, f"The data show that {names} moved smoothly between rows, and was not held.")
    return replace(found.model, notes=found.model.notes + notes, units=recording.units)


def _restless_inputs(recording: Recording) -> Mask:
    """(n_controls,): the inputs that change on most rows, and so may be samples of a continuous signal."""
    changes = np.vstack([np.diff(run.controls, axis=0) != 0 for run in recording.runs])
    return np.asarray(changes.mean(axis=0) > 0.5)


def _glided(run: Trajectory, gliding: Mask) -> Trajectory:
    """The run with some inputs replaced by their mean over each interval. Holding them would lag by half of it."""
    controls, elapsed = run.controls.copy(), run.times - run.times[0]
    areas = PchipInterpolator(elapsed, controls[:, gliding]).antiderivative()(elapsed)
    controls[:-1, gliding] = np.diff(areas, axis=0) / np.diff(elapsed)[:, None]
    return replace(run, controls=controls)


def _with_velocities(recording: Recording) -> Recording:
    velocities = tuple(f"{state}_t" for state in recording.states)
    if taken := [name for name in velocities if name in recording.states + recording.controls]:
        raise ValueError(
            f"order=2 adds the velocity {taken[0]}, but a column has that name. Leave it out with states=."
        )
    runs = tuple(replace(run, states=np.hstack([run.states, np.nan * run.states])) for run in recording.runs)
    return replace(recording, states=recording.states + velocities, runs=runs)


def _with_kinematics(library: Library, positions: Sequence[str]) -> Library:
    """The library in which each position's equation is just x' = x_t."""
    stated = (library.require, library.forbid, library.fix, library.signs, library.equations)
    if taken := [state for state in positions if any(state in knowledge for knowledge in stated)]:
        raise ValueError(f"With order=2 the equation for {taken[0]} is known. Say what you know of {taken[0]}_t.")
    fix = {state: {f"Symbol({f'{state}_t'!r})": 1.0} for state in positions}
    return replace(library, fix={**library.fix, **fix}, equations={**library.equations, **dict.fromkeys(positions, ())})
