"""Faults of the rig as rival explanations: when one may excuse a model, and what to tell the user."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter

import numpy as np

from activesindy.data.findings import Code, Finding
from activesindy.equations.noise import DISTURBANCE, GAIN, VARIATION, Fault
from activesindy.equations.structure import Structure
from activesindy.equations.text import listed
from activesindy.inference.outside import missing_terms
from activesindy.inference.posterior import CLOSE
from activesindy.inference.search import Candidate, Solution, search
from activesindy.inference.trajectories.estimates import linearisation, of_runs
from activesindy.inference.trajectories.excuses import Rival, rivals_of_faults
from activesindy.inference.trajectories.noise_moves import rig_faults
from activesindy.likelihood.trajectories.faults import FaultyLinearisation, variations
from activesindy.likelihood.trajectories.sensor_faults import SENSOR_FAULTS
from activesindy.likelihood.trajectories.series import Series

LARGE_VARIATION = 0.1
"""Parameters that vary by a larger share, or over fewer than `FEW_RUNS`, may be hiding a term or a change."""
FEW_RUNS = 4
ONE_EVENT = 0.75
"""If one run, or one split into earlier and later runs, holds this share of a variation, it is no scatter."""
_MOST_NAMED = 4


def weigh_faults(best: Solution) -> tuple[Structure, tuple[Finding, ...]]:
    """The structure with any faults that explain the data better than a missing term or state, and what is in doubt.

    Runs at other settings also differ if the equations fall short, and that must not be explained away.
    """
    fault_free, start = best.estimate.structure, Candidate.chosen(best.estimate)
    search([start], [rig_faults])
    faulty = next(iter(start.neighbours[rig_faults]), None)
    if not faulty or faulty.residuals.patterned or not faulty.residuals.acceptable:
        return fault_free, ()
    faults, gain = faulty.structure.noise.faults[len(fault_free.noise.faults) :], best.score - faulty.score
    # A fault that loses only matters if it would change the terms.
    matters = faulty.identity[1] != start.identity[1]
    if gain <= -CLOSE * matters or _follows_inputs(faults, of_runs(best).series):
        return fault_free, ()
    rival = min(_rivals(best, faulty), key=attrgetter("lead"), default=None)
    rival = rival if rival and gain > min(rival.lead, 0) else None
    lead = min(rival.lead, gain) if rival else gain
    if rival and lead < -CLOSE:
        message = f"The equations lack {rival.lack}. That explains the data better than a fault of the rig."
        return fault_free, (Finding(rival.code, "doubt", message, rival.subjects),) * (gain > 0)
    chosen, close = faulty.structure if lead > 0 else fault_free, rival if rival and rival.lead < CLOSE else None
    if lead > 0 and _is_one_event(faulty):
        return fault_free, (_doubt(faults, close),)
    if (close and gain > 0) or (lead < CLOSE and matters):
        return chosen.read_with(chosen.noise._replace(disputed=faults)), (_doubt(faults, close),)
    return chosen, ()


def _rivals(best: Solution, faulty: Candidate) -> Iterator[Rival]:
    """The other explanations of what faults explain."""
    if missing := missing_terms(best):
        lead = best.score - missing.gain - faulty.score
        yield Rival(lead, listed(missing.terms, _MOST_NAMED), Code.BETTER_TERM, missing.terms)
    yield from rivals_of_faults(best.estimate, faulty.estimate)


def describe(structure: Structure, series: Series) -> Iterator[Finding]:
    """Name the transforms and the faults of a structure, with their remedies."""
    if smooth := tuple(each.input for each in structure.transforms if not each.noise):
        shape = {"linear": "in straight lines", "band-limited": "as a band-limited signal"}
        how = next((shape[each.curve] for each in structure.transforms if each.curve), "smoothly")
        message = f"The data show that {', '.join(smooth)} moved {how} between rows, and was not held."
        yield Finding(Code.SMOOTH_INPUTS, "remark", message, smooth)
    for name, noise in structure.noisy_logs.items():
        message = (
            f"The logged values of {name} have noise of {noise:.2g} that did not act on the system. They were "
            "smoothed, and the intervals allow for the rest. For narrower ones, give the commanded values."
        )
        yield Finding(Code.NOISY_INPUT, "remark", message, (name,))
    for kind, group in groupby(sorted(structure.noise.faults, key=attrgetter("kind")), key=attrgetter("kind")):
        faults = [fault for fault in group if not (kind == GAIN and fault.subject in structure.noisy_logs)]
        subjects = tuple(fault.subject for fault in faults if fault.subject)
        if kind == GAIN and faults:
            message = (
                f"The process noise may be noise in the logged values of {', '.join(subjects)}, which would make "
                "the effect seem weaker. The intervals allow for that. For narrower ones, give the commanded values."
            )
            yield Finding(Code.NOISY_INPUT, "remark", message, subjects)
        elif kind == DISTURBANCE:
            each = [f"{fault.subject} by about {fault.size:.2g}, for {fault.time:.2g} at a time" for fault in faults]
            message = (
                f"A random disturbance that does not follow the inputs moves the rate of {listed(each, _MOST_NAMED)}. "
                "The fit allows for that."
            )
            yield Finding(Code.RANDOM_FORCING, "remark", message, subjects)
        elif kind == VARIATION:
            yield _variation(faults, subjects, len(series.separate_runs))
        elif own := SENSOR_FAULTS.get(kind):
            reach = np.abs(own.pattern(series)).max()
            sizes = listed([f"{fault.subject} by about {fault.size * reach:.2g}" for fault in faults], _MOST_NAMED)
            message = f"{own.cause.capitalize()}: {sizes}. The fit allows for that. {own.remedy}"
            yield Finding(own.code, "remark", message, subjects)


def _variation(faults: Sequence[Fault], subjects: tuple[str, ...], n_runs: int) -> Finding:
    sizes = listed([f"{fault.subject or 'each parameter'} by about {fault.size:.1%}" for fault in faults], _MOST_NAMED)
    if _is_large(faults) or n_runs < FEW_RUNS:
        advice = (
            "A missing term or a change of the system would look the same. Repeat a run to tell, and if the repeat "
            "differs, state a Mechanism with per_run."
        )
        return Finding(Code.RUN_VARIATION, "doubt", f"The runs differ: {sizes}. {advice}", subjects)
    advice = "The values are averages, and their intervals narrow with more runs, not with more samples."
    return Finding(Code.RUN_VARIATION, "remark", f"The runs differ: {sizes}. {advice}", subjects)


def _doubt(faults: Sequence[Fault], rival: Rival | None) -> Finding:
    causes = (own.cause if (own := SENSOR_FAULTS.get(f.kind)) else "the parameters vary between runs" for f in faults)
    other = f", or the equations lack {rival.lack}" if rival else ", and the terms depend on that"
    message = (
        f"The data cannot yet tell whether {listed([*dict.fromkeys(causes)], _MOST_NAMED)}{other}. Repeat a run, and "
        "add one from a different start."
    )
    subjects = *(fault.subject for fault in faults if fault.subject), *(rival.subjects if rival else ())
    return Finding(Code.POSSIBLE_FAULT, "doubt", message, tuple(dict.fromkeys(subjects)))


def _follows_inputs(faults: Sequence[Fault], series: Series) -> bool:
    """Whether a variation between runs could as well be the effect of inputs that have one level in each.

    Only runs that repeat a level can tell the two apart, so at least half must.
    """
    runs = series.separate_runs
    steady = np.all([np.ptp(series.controls[rows], axis=0) == 0 for rows in runs], axis=0)
    levels = {tuple(series.controls[rows.start, steady]) for rows in runs}
    return any(fault.kind == VARIATION for fault in faults) and len(levels) > max(len(runs) / 2, 1)


def _is_one_event(rival: Candidate) -> bool:
    """Whether parameters seem to vary between runs only because one run is odd, or because they changed once."""
    faults, linear = rival.structure.noise.faults, linearisation(rival.estimate)
    count = len(variations(faults, rival.structure, rival.estimate.values)[0])
    if not count or not isinstance(linear, FaultyLinearisation):
        return False
    weights = linear.weights[[rows.start for rows in linear.series.separate_runs], :count]
    weights, runs = weights - weights.mean(axis=0), len(weights)
    if runs < FEW_RUNS:
        return _is_large(faults)
    sizes = np.append(np.ones(runs), np.arange(1, runs))
    sums = np.vstack([weights, np.cumsum(weights, axis=0)[:-1]])
    between = np.sum(sums**2, axis=1) * runs / (sizes * (runs - sizes))
    return bool(between.max() > ONE_EVENT * np.sum(weights**2))


def _is_large(faults: Sequence[Fault]) -> bool:
    return any(fault.kind == VARIATION and fault.size > LARGE_VARIATION for fault in faults)
