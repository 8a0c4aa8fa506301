"""What a campaign adds to a model's verdict: doubtful runs, outlier runs, changes and missed starts."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from activesindy.campaign.record import Entry
from activesindy.campaign.regimes import Grouping
from activesindy.data.findings import Code, Finding
from activesindy.data.space import DesignSpace
from activesindy.equations.text import listed
from activesindy.inference.checks import SLIGHT
from activesindy.inference.infer import Fit
from activesindy.inference.model import Model
from activesindy.likelihood.trajectories.series import Series

MOST_NAMED = 6
CHANGE_ERRORS = 4.0
ONE_RUN = Finding(Code.UNTESTED, "doubt", "One run is not enough to validate the model. Run another experiment.")
_UNTIL = "for now, until repeats tell a changed system from an outlier run or a missing term."
_UNCLEAR = "It is not yet clear which terms changed."
START_DEVIATIONS, START_SHARE = 4.0, 0.1
"""A start is missed by so many deviations of the noise and the stated miss, plus this share of the state's range."""
RECENT_STARTS = 3


def repeated_misfit(fit: Fit, grouping: Grouping, results: Mapping[int, Entry]) -> Iterator[Finding]:
    """One fit may be unable to tell a misfit from process noise. A surprise that came again in a repeat can."""
    unsure = any(each.code == Code.UNEXPLAINED and each.severity == "doubt" for each in fit.model.findings)
    upheld = [id for id in grouping.upheld if id in grouping.current]
    if unsure and upheld and fit.solutions[0].residuals.share.max() >= SLIGHT:
        message = "A run contradicted the model again when it was repeated, so a term or a state is missing."
        yield Finding(Code.REPEATED_MISFIT, "misfit", message, _labels(upheld, results))


def on_runs(model: Model, grouping: Grouping, results: Mapping[int, Entry], before: Model | None) -> Iterator[Finding]:
    """The runs that are in doubt or set aside, and what changed since the model `before`."""
    if outliers := _labels([id for id in grouping.aside if id in results and results[id].planned], results):
        message = f"Set aside as an outlier, because a repeat of the settings gave another result: {_named(outliers)}."
        yield Finding(Code.RUNS_SET_ASIDE, "remark", message, outliers)
    if recordings := tuple(label for label in _labels(grouping.aside, results) if label not in outliers):
        message = (
            f"Set aside, because the equations do not explain it: {_named(recordings)}. A recording cannot be "
            "repeated, so exclude it if it is faulty or of another system, and otherwise restore it."
        )
        yield Finding(Code.CONTRADICTING_RECORDING, "doubt", message, recordings)
    if before is not None:
        first, changes = _labels(grouping.current, results)[0], _changes(before, model)
        which = f"What changed: {listed([*changes.values()], MOST_NAMED)}." if changes else _UNCLEAR
        message = f"The system changed before {first}, so older runs are kept apart. {which}"
        yield Finding(Code.CHANGED, "remark", message, (first, *changes))
    if doubtful := _labels(grouping.doubtful, results):
        code, outlook = Code.INCONSISTENT_RUNS, "The coefficients differ between runs, for no clear cause."
        if grouping.wanted:
            code, outlook = Code.DOUBTFUL_RUN, f"It is {'fitted' if grouping.provisional else 'left out'} {_UNTIL}"
        yield Finding(code, "doubt", f"The earlier equations do not explain {doubtful[0]}. {outlook}", doubtful)


def missed_starts(space: DesignSpace, results: Sequence[Entry]) -> Iterator[Finding]:
    """A doubt on the runs that begin far from their starts, if most do, or most of the latest. A fit cannot notice."""
    entries = [entry for entry in results if entry.planned or entry.corrects is not None]
    names = [name for name in space.measured_names if name in space.states]
    runs = [e.experiment.trajectory(e.readings) for e in entries if e.readings is not None and e.readings.ndim == 2]
    if not (space.reset and runs and names):
        return
    series = Series.of(space.measured_names, runs).columns(names)
    readings = np.where(series.measured, series.readings, np.nan)
    firsts = np.where([[run.times[0] > 0] for run in runs], np.nan, readings[series.opening])
    starts = np.array([entry.experiment.start[[space.state_names.index(name) for name in names]] for entry in entries])
    ranges = np.fmax([np.ptp(space.states[name]) for name in names], np.ptp(series.interpolated(), axis=0))
    noise = np.hypot(series.roughness(), [space.misses.get(name, 0) for name in names])
    margin = START_DEVIATIONS * noise + START_SHARE * ranges
    far = np.abs(firsts - starts) > margin
    missed = np.flatnonzero(wrong := far.any(axis=1))
    if max(wrong.mean(), wrong[-RECENT_STARTS:].mean()) <= 0.5 or any(entries[run].vouched for run in missed):
        return
    run, column = np.argwhere(far)[-1]
    others = (np.abs(firsts[missed, column, None] - starts[missed]) <= margin[column]).all(axis=0)
    cause = (
        f"The columns seem to be swapped: {names[column]} reads the start of {names[others.argmax()]}"
        if others.any()
        else "The readings may be derivatives, in other units or of another run, or the rig may not apply the start"
    )
    labels = tuple(entries[each].label for each in missed)
    message = (
        f"The first readings contradict the start that was set in {', '.join(labels)}: {names[column]} begins at "
        f"{firsts[run, column]:.6g}, not {starts[run, column]:.6g}. {cause}. Correct that and exclude such runs, or "
        "restore one if they are right."
    )
    yield Finding(Code.MISSED_STARTS, "doubt", message, labels)


def _changes(before: Model, after: Model) -> dict[str, str]:
    """A phrase for each parameter that differs by more than its errors, by name, the clearest first."""
    labels = list(before.posterior.labels | after.posterior.labels)
    (old, first), (new, second) = before.posterior.marginal(labels), after.posterior.marginal(labels)
    variance = (first + second).diagonal()
    shifts = np.abs(new - old) / np.sqrt(np.where(variance > 0, variance, np.inf))
    clear = [k for k in np.argsort(-shifts) if shifts[k] > CHANGE_ERRORS]
    return {labels[k]: f"{labels[k]}, from {old[k]:.4g} to {new[k]:.4g}" for k in clear}


def _labels(ids: Sequence[int], results: Mapping[int, Entry]) -> tuple[str, ...]:
    return tuple(results[id].label for id in ids if id in results)


def _named(labels: Sequence[str]) -> str:
    return listed(labels, MOST_NAMED).replace(";", ",")
