"""The moves that find how late the inputs act, and the findings that name their dead times."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np
import sympy

from activesindy.data.arrays import Floats
from activesindy.data.findings import Code, Finding
from activesindy.equations.flow import VectorField
from activesindy.equations.noise import EARLIER, Fault, Transform
from activesindy.equations.structure import Structure
from activesindy.inference.optimiser import Estimate
from activesindy.inference.posterior import CLOSE
from activesindy.inference.search import MARGIN, Candidate, Edit, Solution, by_score, choose_terms, search
from activesindy.inference.trajectories.dead_time_screen import dead_time_penalty, scan
from activesindy.inference.trajectories.estimates import of_runs
from activesindy.inference.trajectories.noise_moves import noisy_inputs, smooth_inputs
from activesindy.likelihood.trajectories.inputs import free_signals
from activesindy.likelihood.trajectories.series import Series

MOST_SAMPLES = 200
"""A dead time is sought up to so many samples, and up to half the longest run."""
REPEATED = 1e-3
"""An input repeats if it differs from its past by less than this share of its variance."""

Lags = Mapping[str, float]
"""Dead times, by the names of the inputs."""


def longest(series: Series) -> float:
    """The upper end of the range of a dead time."""
    return float(min(MOST_SAMPLES * series.step, max(series.times.max() / 2, series.step)))


def allows_dead_times(structure: Structure) -> bool:
    """Whether the user left it to the search how the inputs act."""
    return bool(structure.growing) and not structure.complete


def dead_times_of(fit: Candidate) -> Lags:
    """The dead times of a fit."""
    lags = VectorField(fit.structure, fit.estimate.values).typical_dead_times
    return {each.input: lag for each, lag in zip(fit.structure.delays, lags, strict=True)}


def set_dead_time(structure: Structure, values: Floats, name: str, lag: float) -> None:
    """Write into θ (n_parameters,) the dead time that a search gave an input, or the nearest in its range."""
    column = _column(structure, name)
    values[column] = structure.parameters[column].nearest(lag)


def with_dead_times_of(earlier: Structure, structure: Structure) -> Structure:
    """A structure with the dead times that a search gave an earlier one."""
    if not structure.delays:
        constants = {each.name: each for each in earlier.constants}
        for delay in (each for each in earlier.delays if each.found):
            structure = structure.delayed(delay.input, 0.0, constants[delay.time.name].high)
    return structure


def dead_times(best: Candidate, tried: Sequence[Candidate]) -> Iterator[Edit]:
    """Give an input the dead time that is likeliest to first order, move one to another optimum, or drop one."""
    structure, estimate, series = best.structure, best.estimate, of_runs(best).series
    stated = {each.input for each in structure.delays if not each.found}
    for name, (lag, change) in _likeliest(best, [each for each in structure.inputs if each not in stated]).items():
        if (now := _dead_time(estimate, name)) is None and change < CLOSE:
            late = choose_terms(_at(estimate, structure.delayed(name, 0.0, longest(series)), name, lag)).estimate
            if _is_felt(late, name):
                yield Edit(late, change)
        elif now is not None and change < -MARGIN and abs(lag - now) > series.step:
            yield Edit(_at(estimate, structure, name, lag), change)
    for delay in (each for each in structure.delays if each.found):
        prompt, columns = structure.prompt(delay.input), structure.fitted(estimate.values)
        place = columns.searchsorted(column := _column(structure, delay.input))
        variance = estimate.covariance[place, place]
        change = (1 + estimate.values[column]) ** 2 / variance + np.log(variance) - dead_time_penalty(structure)
        if change < MARGIN and all(_form(each.structure) != _form(prompt) for each in tried):
            yield Edit(estimate.under(prompt), change)


def curved_inputs(best: Candidate, tried: Sequence[Candidate]) -> Iterator[Edit]:
    """`smooth_inputs`, where a score test leaves that open."""
    if best.structure.transforms or _feels_next_sample(best):
        yield from smooth_inputs(best, tried)


def late_curves(best: Candidate, _: Sequence[Candidate]) -> Iterator[Edit]:
    """Read held inputs as smooth ones that are half a sample late, which they resemble most."""
    structure, series, estimate = best.structure, of_runs(best).series, best.estimate
    if not (structure.transforms or structure.delays) and (names := _feels_next_sample(best)):
        structure = structure.read_with(structure.noise, tuple(Transform(name, 0.0, "band-limited") for name in names))
        for name in names:
            structure = structure.delayed(name, 0.0, longest(series))
            estimate = _at(estimate, structure, name, series.step / 2)
        yield Edit(estimate)


def other_pasts(best: Candidate, _: Sequence[Candidate]) -> Iterator[Edit]:
    """Let the late inputs have had other levels than their first before the runs, if nothing says which."""
    structure, series = best.structure, of_runs(best).series
    swings = dict(zip(structure.inputs, series.controls.std(axis=0).tolist(), strict=True))
    faults = {each.input: Fault(EARLIER, each.input, swings[each.input]) for each in structure.delays}
    unknown = any(run.before is None or np.isnan(run.before.levels).any() for run in series.runs)
    estimated = any(each.kind == EARLIER for each in structure.noise.faults)
    if faults and unknown and not (estimated or _leaves_only_noise(best)):
        yield Edit(best.estimate.under(structure.read_with(structure.noise.adding(*faults.values()))))


INPUT_MOVES = (other_pasts, curved_inputs, late_curves, noisy_inputs)
"""The moves that read the inputs in another way."""


def dead_time_findings(best: Solution, remedy: str = "") -> Iterator[Finding]:
    """Name the dead times that were found, those that the equations lack, and those that the data leave open.

    A `remedy` for one that they lack replaces the usual one. It has {} for the input's name.
    """
    structure, start = best.estimate.structure, Candidate.chosen(best.estimate)
    found = {each.input for each in structure.delays if each.found}
    for name in sorted(found):
        message = f"{name} acts after a dead time of {_dead_time(best.estimate, name):.3g}."
        yield Finding(Code.DEAD_TIME, "remark", message, (name,))
        if period := _period(of_runs(best).series, structure.inputs.index(name)):
            message = (
                f"{name} repeats with a period of {period:.3g}, so its dead time may be longer by whole periods. "
                "Record the beginning of the signal, or add a step to it."
            )
            yield Finding(Code.POSSIBLE_DEAD_TIME, "doubt", message, (name,))
    for name in (each.subject for each in structure.noise.faults if each.kind == EARLIER and structure.delays):
        message = f"The level of {name} before each run was estimated, since the data contradict its first value."
        yield Finding(Code.DEAD_TIME, "remark", message, (name,))
    if not structure.inputs:
        return
    others = (each for each in search([start], [dead_times]) if each.structure.delays != structure.delays)
    if (rival := min(others, key=by_score, default=None)) is None or rival.score > best.score + CLOSE:
        return
    remedy = remedy or "Write delay({}, L) in a Mechanism" + ("" if structure.complete else ", or give no library")
    proven = rival.score < best.score - CLOSE * best.residuals.autocorrelation_time
    for name in sorted(found ^ {each.input for each in rival.structure.delays if each.found}):
        lag = _dead_time(best.estimate if name in found else rival.estimate, name)
        if proven and not allows_dead_times(structure):
            advice = remedy.format(name)
            message = f"{name} acts after a dead time of about {lag:.3g}, which the equations lack. {advice}."
            yield Finding(Code.MISSING_DEAD_TIME, "misfit", message, (name,))
        else:
            message = (
                f"The data cannot yet tell whether {name} has a dead time, of about {lag:.2g}. Step it sharply, and "
                "sample closely after that."
            )
            yield Finding(Code.POSSIBLE_DEAD_TIME, "doubt", message, (name,))


def _period(series: Series, column: int) -> float | None:
    """The shortest time after which an input repeats in every run, if nothing says what it was before them."""
    if any(run.held for run in series.runs):
        return None
    runs, variance = [run.controls[:, column] for run in series.runs], series.controls[:, column].var()
    shifts = range(1, round(longest(series) / series.step) + 1)
    gaps = np.array([np.mean(np.concatenate([levels[k:] - levels[:-k] for levels in runs]) ** 2) for k in shifts])
    repeats = np.flatnonzero((gaps < REPEATED * variance) & (np.maximum.accumulate(gaps) > variance))
    return float((repeats[0] + 1) * series.step) if len(repeats) else None


def _likeliest(best: Candidate, names: Sequence[str]) -> dict[str, tuple[float, float]]:
    """The `scan` of some inputs. A fit that leaves nothing else can only hide a dead time shorter than a sample."""
    likelihood, step = of_runs(best), of_runs(best).series.step
    short = scan(best, {name: np.array([0, step]) for name in names if _dead_time(best.estimate, name) is None})
    if _leaves_only_noise(best):
        return short
    grid: Floats = np.arange(1.0 + round(longest(likelihood.series) / step)) * step
    wide = scan(best, dict.fromkeys(names, grid), afresh=True)
    return {name: min(own, short.get(name, own), key=itemgetter(1)) for name, own in wide.items()}


def _feels_next_sample(best: Candidate) -> list[str]:
    """The inputs that could run in curves, if the next sample of any may be felt before it is due."""
    series = of_runs(best).series
    names = [best.structure.inputs[column] for column in free_signals(series)]
    now = dead_times_of(best)
    lags = {name: now.get(name, 0.0) - np.array([series.step, 0]) for name in names}
    return names if any(change < CLOSE for _, change in scan(best, lags).values()) else []


def _is_felt(estimate: Estimate, name: str) -> bool:
    """Whether an input has any effect. If not, its dead time would cost next to nothing, and mean nothing."""
    structure = estimate.structure
    return name in structure.names_in(estimate.values != 0) or any(x.has(sympy.Symbol(name)) for x in structure.sides)


def _leaves_only_noise(best: Candidate) -> bool:
    left = best.residuals
    return left.acceptable and not (left.patterned or left.resting or of_runs(best).is_forced)


def _form(structure: Structure) -> tuple[object, ...]:
    return structure.delays, structure.transforms, structure.shaped, structure.states


def _column(structure: Structure, name: str) -> int:
    """The place in θ of the dead time that a search gave an input."""
    (time,) = (each.time for each in structure.delays if each.name == name)
    return [each.name for each in structure.parameters].index(time.name)


def _dead_time(estimate: Estimate, name: str) -> float | None:
    if not any(each.found and each.name == name for each in estimate.structure.delays):
        return None
    column = _column(estimate.structure, name)
    return float(estimate.structure.parameters[column].value(estimate.values[column]))


def _at(estimate: Estimate, structure: Structure, name: str, lag: float) -> Estimate:
    """A start in a structure with this dead time for an input, and with the terms that suit it to first order."""
    values = structure.adopt(estimate.structure, estimate.values)
    set_dead_time(structure, values, name, lag)
    start = estimate.under(structure, values)
    if not structure.optional.any() or structure.complete:
        return start
    return replace(start, values=np.where(structure.is_constant, values, Candidate(start).ranking[0][0]))
