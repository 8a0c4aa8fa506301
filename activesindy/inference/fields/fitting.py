"""The equations of fields, from their snapshots."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats, increasing
from activesindy.data.fields.grids import Periodic, read_fields, read_grid
from activesindy.data.findings import Code, Finding
from activesindy.equations.library import Library
from activesindy.equations.text import listed
from activesindy.inference.fields.observations import discover_fields
from activesindy.inference.model import Model
from activesindy.likelihood.fields.glitches import mended
from activesindy.likelihood.fields.integrals import Integrals, bursts
from activesindy.likelihood.fields.weak import WeakForm
from activesindy.progress import reporting

Fields = Mapping[str, ArrayLike]
Run = tuple[Floats, dict[str, Floats]]

_SEAM = 4.0
"""A periodic field is at most this many times rougher from its last point to its first than beside them."""
_MOST_NAMED = 5


def fit_field(
    fields: Fields | Sequence[Fields],
    times: ArrayLike,
    grid: Mapping[str, ArrayLike],
    *,
    periodic: Periodic = False,
    library: Library | None = None,
    controls: Sequence[str] = (),
    progress: bool = True,
) -> Model:
    """Find the partial differential equations that some fields obey.

    An axis has 12 to 16,384 points, and dimensions of length 1, as in MATLAB's (1, n), are ignored. A periodic axis is
    fitted as bounded, with a note, if the data jump at the seam or repeat the end point. So is an axis that a term
    uses. A factor of a derivative must be smooth, and finite on the whole grid, so crop r = 0 for `u_r/r`.

    A gap over 3.5 times its neighbours ends a burst of snapshots, and lone snapshots are left out. Noise that is
    correlated in space is measured mode by mode, in bursts of 12 or more. A control's noise is allowed for, unless the
    control is steady or uniform. It is interpolated between snapshots, so a switch should fall midway between two.

    The model is checked against the terms of the default library, and against common non-polynomial terms
    where the noise is too slight to bias them. A stream of fields has no such check.

    Args:
        fields: Each field's snapshots (n_times, *grid) by name, or a list of such dicts for several runs on one grid.
            A complex field w is fitted as its parts w_re and w_im.
        times: (n_times,), increasing. They may be uneven, or come in bursts. Runs can have a row of times each.
        grid: The coordinates (n_points,) of one or two axes by name, in the order of the arrays' dimensions.
            They may rise or fall.
        periodic: Whether the fields wrap around, or the names of the axes along which they do. Other axes need no
            boundary conditions, and may be unevenly spaced.
        library: The candidate terms. By default cubic, with derivatives up to the fourth on one axis and up to the
            second on two. Extra terms may use the axes' names, and t for the values in `times`.
        controls: The names of the fields that are inputs, and get no equation. One that never changes may be (*grid)
            or a number, and one that is the same along an axis may have length 1 there.
        progress: Whether a long fit, or the first compilation, reports its progress on stderr.

    Returns:
        A model whose terms are written in u, u_x, u_xx and so on.
    """
    points, wraps = read_grid(grid, periodic)
    inputs = [controls] if isinstance(controls, str) else list(controls)
    runs = _read_runs(fields, times, tuple(map(len, points.values())), inputs)
    if not (states := [name for name in runs[0][1] if name not in inputs]):
        raise ValueError("Every field is among the controls, so there is no equation to find.")
    runs, glitches = _without_outliers(runs, states, points)
    remarks = []
    for place, name in enumerate(points):
        if name in wraps and not all(_wraps(field, place + 1) for _, run in runs for field in run.values()):
            wraps.remove(name)
            remarks.append(
                f"The last point of {name} does not join up with the first, so it was not taken as periodic."
            )
    if lone := sum(len(burst) == 1 for at, _ in runs for burst in bursts(at)):
        remarks.append(f"Left out {lone} of the snapshots, with no other near enough in time to show a rate of change.")
    form = WeakForm.of(states, points, wraps, library, inputs)
    parts = [Integrals.of(form, at, [run[name] for name in (*states, *inputs)]) for at, run in runs]
    with reporting(progress):
        model = discover_fields(Integrals.joined(parts)).model
    return model.with_findings(*glitches, *(Finding(Code.GRID, "remark", remark) for remark in remarks))


def _without_outliers(
    runs: list[Run], states: Sequence[str], points: Mapping[str, Floats]
) -> tuple[list[Run], list[Finding]]:
    """The runs with lone outliers interpolated over, and a remark on each state with any. A control may be a pulse."""
    runs, findings = [(times, dict(fields)) for times, fields in runs], []
    for name in states:
        places = []
        for number, (times, fields) in enumerate(runs):
            values, found = mended(fields[name], times, [*points.values()])
            fields[name], run = values, f" in run {number}" * (len(runs) > 1)
            places += [f"{name}{place}{run}" for place in found.tolist()]
        if places:
            message = f"Set aside as outliers in {name}, and interpolated over: {listed(places, _MOST_NAMED)}."
            findings.append(Finding(Code.GLITCHES, "remark", message, (name,)))
    return runs, findings


def _read_runs(
    fields: Fields | Sequence[Fields], times: ArrayLike, shape: tuple[int, ...], controls: list[str]
) -> list[Run]:
    given = list(fields) if isinstance(fields, Sequence) else [fields]
    clocks = (len(given) > 1 and _rows(times)) or [times] * len(given)
    if not given or len(clocks) != len(given):
        raise ValueError(f"There are {len(given)} runs of fields and {len(clocks)} rows of times.")
    runs = []
    for run, clock in zip(given, clocks, strict=True):
        if len(at := increasing(clock, "times")) < 2:
            raise ValueError(f"A rate of change takes two snapshots or more, but a run has {len(at)}.")
        runs.append((at, read_fields(_spread(run, controls, (len(at), *shape)), at.shape, shape)))
        if set(runs[-1][1]) != set(runs[0][1]):
            raise ValueError(f"Every run needs the same fields, but there are {[*runs[0][1]]} and {[*runs[-1][1]]}.")
    return runs


def _rows(times: ArrayLike) -> list[ArrayLike]:
    """The times of each run; none if they are one vector, be it flat, a row (1, n) or a column (n, 1)."""
    if not isinstance(times, list | tuple | np.ndarray) or (isinstance(times, np.ndarray) and len(times) == 1):
        return []
    return list(times) if len(times) and np.ndim(times[0]) and any(np.size(row) != 1 for row in times) else []


def _spread(run: Fields, controls: list[str], shape: tuple[int, ...]) -> Fields:
    """The run with each control repeated to (n_times, *grid). Other shapes are left for `read_fields` to refuse."""
    for name in controls if isinstance(run, Mapping) else ():
        if name not in run:
            raise ValueError(f"controls names {name!r}, but the fields are {list(run)}.")
        if np.iscomplexobj(run[name]):
            raise ValueError(f"The control {name} is complex. Give its real and imaginary parts as two controls.")
        if np.ndim(run[name]) in (0, len(shape) - 1, len(shape)) and not np.ma.is_masked(run[name]):
            with suppress(ValueError):
                run = {**run, name: np.broadcast_to(run[name], shape)}
    return run


def _wraps(field: Floats, axis: int) -> bool:
    """Whether the field is as smooth across the seam as beside it. A jump or a repeated end point is not."""
    ends = np.moveaxis(np.take(field, np.arange(-6, 6), axis=axis), axis, 0).reshape(12, -1).astype(float)
    steps, kinks = (np.sqrt(np.mean(np.diff(ends, order, axis=0) ** 2, axis=1)) for order in (1, 4))
    jumps = kinks[3:5].max() > _SEAM * kinks[[0, 1, -2, -1]].max() + 1e-6 * field[0].std()
    return bool(not jumps and steps[5] >= 1e-3 * steps[[4, 6]].min())
