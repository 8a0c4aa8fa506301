"""`fit`: the equations of recordings that already exist."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from activesindy.data.recordings import Source, read_recording
from activesindy.data.tables.numbers import DecimalMark
from activesindy.data.trajectory import Recording
from activesindy.discovery.ensemble import EnsembleSINDy
from activesindy.discovery.fitting import discover, resolve_method
from activesindy.discovery.model import Model
from activesindy.dynamics.library import Library
from activesindy.dynamics.pysindy_libraries import as_library


def fit(
    data: Source | Sequence[Source],
    time: str = "t",
    states: Sequence[str] | None = None,
    controls: Sequence[str] = (),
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
        controls: The input columns. Each value holds until the next row.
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
    recording = read_recording(data, time, states, controls, run, decimal=decimal, dayfirst=dayfirst, sheet=sheet)
    positions, recording = recording.states, _with_velocities(recording) if order == 2 else recording
    terms = as_library(library, recording.states + recording.controls)
    if terms.derivatives:
        raise ValueError("This library has spatial derivatives, which only fit_field can use.")
    basis = (_with_kinematics(terms, positions) if order == 2 else terms).bind(recording.states, recording.controls)
    model = discover(basis, recording.runs, rng=np.random.default_rng(seed), method=ensemble).model
    return replace(model, notes=model.notes + recording.notes, units=recording.units)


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
