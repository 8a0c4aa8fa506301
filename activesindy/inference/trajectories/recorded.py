"""`fit`: the equations of recordings that already exist."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from os import PathLike
from typing import Unpack

import numpy as np

from activesindy.data import limits
from activesindy.data.error_bars import with_error_bars
from activesindy.data.findings import Code, Finding
from activesindy.data.recordings import RecordingOptions, Source, as_names
from activesindy.data.run_tables import read_runs
from activesindy.data.tables.table import DecimalMark
from activesindy.data.trajectory import Recording
from activesindy.equations.expressions import mentioned
from activesindy.equations.knowledge import DEFAULT, Rivals, as_library, check_measurable, rivals_of, usual_starts
from activesindy.equations.library import Library
from activesindy.equations.networks import Reactions
from activesindy.equations.noise import NoiseOption, statements
from activesindy.equations.structure import Structure
from activesindy.inference.ensemble import EnsembleSINDy
from activesindy.inference.model import Model
from activesindy.inference.petab.problem import PEtab
from activesindy.inference.trajectories.excitation import STEPS
from activesindy.inference.trajectories.fitting import TrajectoryFit, discover, resolve_method
from activesindy.inference.trajectories.plants import identify
from activesindy.inference.trajectories.range_starts import Steering
from activesindy.progress import reporting

MOST_ORDER = 8


def fit(
    data: Source | Sequence[Source] | PEtab,
    time: str | float = "t",
    states: Sequence[str] | None = None,
    controls: Sequence[str] | None = (),
    library: object = None,
    order: int | None = None,
    *,
    method: str | EnsembleSINDy = "likelihood",
    seed: int = 0,
    run: str | None = None,
    decimal: DecimalMark | None = None,
    dayfirst: bool | None = None,
    sheet: str | Sequence[str] = (),
    sensor: str | None = None,
    value: str | None = None,
    rename: Mapping[str, str] | None = None,
    noise: NoiseOption = None,
    guess: Mapping[str, float] | None = None,
    time_limit: float | None = None,
    progress: bool = True,
) -> Model:
    """Find the differential equations of recorded runs, from noisy states alone.

    Args:
        data: A DataFrame, the path of a CSV, TSV, xlsx, MATLAB or Parquet file, or a list of them.
            Or a `PEtab` problem, which states the equations and the noise too.
        time: The time column. The default also finds an evident one, such as "Time (s)", dates or a time index.
            A number is the time between rows.
        states: The measured columns. By default, all columns of numbers that have no other role. A column such
            as `x_dose` holds what was added to `x` just after a row's readings.
        controls: The input columns. Each value is held until the next row, unless the data show a smooth signal.
        library: What is known: a `Library` of terms (or one of PySINDy's), `Reactions`, a `Mechanism`, or rival
            ones in a dict by name. The default is a cubic library that grows. A state that it names, and that has no
            column, is hidden.
        order: That of each measured state's equation: 2 adds the velocity `x_t`, 3 also `x_tt`, and so on. By default
            it is 1, but with no library the data may call for up to four hidden states.
        method: "likelihood", "ensemble" for plain Ensemble-SINDy, or an `EnsembleSINDy` with its options.
        seed: For the ensemble's resampling.
        run: The column that labels the runs. By default an evident one, such as "trial".
        decimal: The decimal mark, needed only if numbers such as 1,234 leave it open.
        dayfirst: Whether 01/02/2024 is in February, needed only if the dates leave it open.
        sheet: The sheet or sheets to read from each workbook, needed only if several hold data.
        sensor: In a long table, the column that names each row's sensor. By default an evident one, such as "channel".
        value: In a long table, the column of readings. By default an evident one, such as "value".
        rename: New names for columns or sensors, as in `{"OD600": "N"}`. `states` and the like use the new names.
        noise: What is known of the sensors' noise, for all or in a dict by name: a standard deviation, the name of a
            column of error bars, or a `Noise`. What is not stated is estimated.
        guess: Values of some of a mechanism's constants, by name. The search begins there, and also elsewhere.
        time_limit: The time limit in seconds of the global search for a mechanism's constants. The final fit and its
            intervals take further time.
        progress: Whether a long fit, or the first compilation, reports its progress on stderr.
    """
    open_order, order = order is None, 1 if order is None else limits.count(order, "order", 1, MOST_ORDER)
    if isinstance(library, PEtab) or (isinstance(data, str | PathLike) and str(data).endswith((".yaml", ".yml"))):
        raise ValueError("A PEtab problem holds both the data and the equations. Write fit(PEtab('problem.yaml')).")
    ensemble, rivals = resolve_method(method), rivals_of(library)
    if isinstance(library, Reactions) and order != 1:
        raise ValueError("Reactions change concentrations directly, so leave order out.")
    if rivals and order > 1:
        raise ValueError("A mechanism states its own velocities, so leave order out.")
    inputs = as_names(controls or ())
    if states is not None:
        statements(noise, as_names(states))
    options = RecordingOptions(time=time, run=run, decimal=decimal, dayfirst=dayfirst, sheet=sheet)
    options |= {"sensor": sensor, "value": value, "rename": rename}
    stated = [state for mechanism in rivals.values() for state in mechanism.states] or _in_known_terms(library)
    starts = usual_starts(rivals, stated) if rivals else {}

    def read(anchored: bool) -> Recording:
        known = [name for mechanism in rivals.values() for name in mechanism.observables if states is None]
        named = [*stated, *as_names(states or ())]
        reader = partial(read_runs, data, named, states, inputs, anchored=anchored, starts=starts, **options)
        labels = [*dict.fromkeys(column for each in rivals.values() for column in each.per_condition.values())]
        found = _with_bars(
            lambda columns: reader(optional=[*known, *columns], conditions=labels, steady=bool(rivals)), noise
        )
        if not found.states:
            raise ValueError("The data have no column to fit besides the time. Name one with states=.")
        return found

    if isinstance(data, PEtab):
        stating = {"time": time != "t", "states": states, "controls": inputs, "library": library, "order": order > 1}
        if given := [name for name, option in {**options, **stating, "noise": noise}.items() if option]:
            raise ValueError(f"A PEtab problem states its own model, data and noise, so leave {given[0]} out.")
        structures, recording = [data.structure.fittable()], data.recording
    elif rivals:
        structures = [mechanism.structure(inputs, name) for name, mechanism in rivals.items()]
        recording = read(any(each.anchored for each in structures))
        recording = recording if states is not None else _predictable(recording, rivals)
        check_measurable(rivals, recording.states)
        structures = [_started_by(recording, each, rivals[each.name].default_starts) for each in structures]
    elif isinstance(library, Reactions):
        recording = read(anchored=bool(library.unmeasured))
        if read_too := [name for name in library.unmeasured if name in recording.states]:
            raise ValueError(f"{read_too[0]} has readings, so leave it out of unmeasured, or its column out of states.")
        structures = [library.structure(recording.states, inputs)]
        if len(units := {unit for name, unit in recording.units.items() if name in recording.states}) > 1:
            raise ValueError(
                f"A reaction counts molecules, so give all species one unit, not {' and '.join(sorted(units))}."
            )
    else:
        recording = read(anchored=False)
        terms = DEFAULT if library is None else as_library(library, _states(recording, order) + inputs)
        structure = _bound(terms, recording, order)
        structures = [replace(structure, open_order=open_order and terms == DEFAULT)]
        # Only the names of the columns show whether a term's t is the time.
        recording = read(anchored=True) if structures[0].anchored else recording
    stated_noise = statements(noise, recording.states)
    structures = [each.read_with(each.noise.stating(stated_noise)) for each in structures]
    with reporting(progress):
        rng, steering = np.random.default_rng(seed), Steering.of(guess, time_limit)
        driven = any(np.ptp(each.controls, axis=0).any() for each in recording.runs)
        if structures[0].open_order and driven and ensemble.refine:
            steering.check(structures)
            model = identify(structures[0], recording.states, recording.runs, ensemble, rng)
        else:
            model = discover(
                structures, recording.states, recording.runs, rng=rng, method=ensemble, steering=steering
            ).model
    remarks = (Finding(Code.TABLE, "remark", note) for note in (*recording.notes, *_stepped(recording, model)))
    return replace(model.with_findings(*remarks), units=recording.units)


def refit(model: Model, data: Source | Sequence[Source] | PEtab, **options: Unpack[RecordingOptions]) -> TrajectoryFit:
    """The fit behind a model of ODEs, from the recordings that it was found in."""
    anchored, starts = model.structure.anchored, model.structure.fixed_starts
    structure, names = model.structure.read_with(model.structure.noise.as_given(), ()), (model.states, model.measured)
    structure = replace(structure, open_order=False)
    if isinstance(data, PEtab):
        recording = data.recording
    else:
        reader = partial(read_runs, data, *names, model.controls, anchored=anchored, starts=starts, **options)
        stated, labels = dict(structure.noise.stated), structure.groupings
        recording = _with_bars(
            lambda columns: reader(optional=columns, conditions=labels, steady=structure.complete), stated
        )
    return discover([structure], recording.states, recording.runs, rng=np.random.default_rng(0), guess=model)


def _stepped(recording: Recording, model: Model) -> Iterator[str]:
    """Notes on the states that look like inputs: they move in a few steps, and no term explains that."""
    moves = np.vstack([np.diff(run.states, axis=0) != 0 for run in recording.runs]).mean(axis=0)
    for name, share in zip(recording.states, moves, strict=True):
        if 0 < share < STEPS and model.equations.get(name) == 0:
            yield f"{name} changes only in steps. If it is an input, name it with controls=."


def _with_bars(read: Callable[[Sequence[str]], Recording], noise: NoiseOption) -> Recording:
    """A recording with the error bars that `noise` names, and with any that are evident for its other sensors."""
    named = [each for each in (noise.values() if isinstance(noise, Mapping) else [noise]) if isinstance(each, str)]
    first = read(named)
    stated = statements(noise, [name for name in first.states if name not in named])
    columns = {name: each for name, each in stated.items() if isinstance(each, str)}
    evident = {name: column for name, column in first.error_bars.items() if name not in stated and column not in named}
    if evident:
        with suppress(ValueError):  # Nobody asked for these columns, so one that cannot be read is only left out.
            found = with_error_bars(read([*named, *evident.values()]), columns | evident)
            note = (
                f"The error bars in {', '.join(evident.values())} weight the readings only if the residuals agree. To "
                f"take them as they stand, pass noise={evident}."
            )
            return replace(found, notes=(*found.notes, note))
    return with_error_bars(first, columns)


def _started_by(recording: Recording, structure: Structure, defaults: Sequence[str]) -> Structure:
    """The structure without the starts that the recording gives for every run, or the `defaults` that it reads."""
    if structure.equilibration is not None or any(run.equilibration is not None for run in recording.runs):
        return structure  # The steady state is reached from all the starts.
    given = set.intersection(*(set(run.start) for run in recording.runs)) | ({*defaults} & {*recording.states})
    return replace(structure, starts={state: start for state, start in structure.starts.items() if state not in given})


def _in_known_terms(library: object) -> list[str]:
    """The names in the terms that a library fixes."""
    fixed = library.fix.values() if isinstance(library, Library) else ()
    return [name for terms in fixed for text in terms for name in mentioned(text)]


def _predictable(recording: Recording, rivals: Rivals) -> Recording:
    """The recording without the columns that no mechanism knows."""
    known = dict.fromkeys(name for mechanism in rivals.values() for name in mechanism.observables)
    if not (kept := [name for name in recording.states if name in known]):
        raise ValueError(
            f"The data have {', '.join(recording.states)}, but the mechanism predicts {', '.join(known)}. "
            f"Match them as in rename={ {recording.states[0]: next(iter(known))} }, or state its outputs."
        )
    notes = (
        f"Left out column {name!r}: it is not a state or an output." for name in recording.states if name not in known
    )
    return replace(recording.reading(kept), notes=(*recording.notes, *notes))


def _states(recording: Recording, order: int) -> tuple[str, ...]:
    velocities = tuple(f"{state}_{'t' * count}" for state in recording.states for count in range(1, order))
    if taken := [name for name in velocities if name in recording.states + recording.controls]:
        raise ValueError(
            f"order={order} adds the derivative {taken[0]}, but a column has that name. Leave it out with states=."
        )
    return recording.states + velocities


def _bound(library: Library, recording: Recording, order: int) -> Structure:
    if library.derivatives:
        raise ValueError("This library has spatial derivatives, which only fit_field can use.")
    # Only a known term or start can fix the scale of a state that nothing reads, so any other name is a slip.
    known = [*_in_known_terms(library), *(state for run in recording.runs for state in run.start)]
    hidden = [name for name in known if name not in (*recording.controls, *library.constants, "t", "pi", "E")]
    states = list(dict.fromkeys([*_states(recording, order), *hidden]))
    return (_with_kinematics(library, recording.states, order) if order > 1 else library).structure(
        states, recording.controls
    )


def _with_kinematics(library: Library, sensors: Sequence[str], order: int) -> Library:
    """The library in which each equation but that of the highest derivative is just x' = x_t."""
    chains = [[name, *(f"{name}_{'t' * count}" for count in range(1, order))] for name in sensors]
    positions = {state: (later, chain[-1]) for chain in chains for state, later in pairwise(chain)}
    stated = (library.require, library.forbid, library.fix, library.signs, library.equations)
    if taken := [state for state in positions if any(state in knowledge for knowledge in stated)]:
        highest = positions[taken[0]][1]
        raise ValueError(f"With order={order} the equation for {taken[0]} is fixed. State terms for {highest}.")
    fix = {state: {f"Symbol({later!r})": 1.0} for state, (later, _) in positions.items()}
    return replace(library, fix={**library.fix, **fix}, equations={**library.equations, **dict.fromkeys(positions, ())})
