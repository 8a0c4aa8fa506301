"""The sentences that explain a fit to trajectories, sorted by what they mean for its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from activesindy.data.arrays import Ints, Mask
from activesindy.data.trajectory import Trajectory
from activesindy.equations.basis import Basis
from activesindy.equations.text import listed
from activesindy.inference.objective import Estimate, Objective
from activesindy.inference.suggestions import imitated_terms, missing_terms
from activesindy.likelihood.trajectories.residuals import Residuals

READINGS_PER_TERM = 12
"""With fewer readings than this for each coefficient, the noise is too uncertain to settle anything."""
SLIGHT = 0.02
"""An unexplained share of a rate of change below this is only a doubt, unless some term would explain it."""
_MOST_NAMED, _MOST_ROWS = 8, 100


@dataclass(frozen=True)
class Findings:
    """The arguments of `conclude` that a fit adds."""

    misfits: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def adequacy(objective: Objective, estimate: Estimate, residuals: Residuals, runs: Sequence[Trajectory]) -> Findings:
    """Whether the library explains the data."""
    findings, series, states = Findings(), objective.series, objective.basis.states
    n_terms = int(np.count_nonzero(estimate.coefficients * objective.basis.free))
    spare = series.measured.sum() - len(series.runs) * len(states)  # Each start takes its share.
    if scant := spare < READINGS_PER_TERM * max(n_terms, 1):
        findings.doubts.append(f"{series.measured.sum()} readings are too few to check the equations.")
    if resting := list(compress(states, (objective.spread < 1.5 * estimate.noise.sensor) & ~series.hidden)):
        findings.doubts.append(
            f"{', '.join(resting)} hardly moved beyond the noise, so the data say little of the dynamics."
        )

    shares = ", ".join(f"{residuals.share[i]:.1%} for {states[i]}" for i in np.flatnonzero(residuals.large))
    unexplained = f"The equations leave part of the rate of change unexplained: {shares}."
    suggestion = missing_terms(objective, estimate) if shares and not scant else None
    if suggestion and (suggestion.sufficient or residuals.patterned):
        findings.misfits.extend([unexplained, f"The terms that would help most: {listed(suggestion.terms, 4)}."])
    elif shares and not suggestion and residuals.share.max() < SLIGHT:
        findings.doubts.append(f"{unexplained} That is slight, but no common term accounts for it.")
    elif shares and residuals.patterned:
        findings.misfits.append(f"{unexplained} What is left has a pattern.")
    elif shares and residuals.ample and not suggestion:
        findings.remarks.append(f"{unexplained} It looks like random forcing.")
    elif shares:
        findings.doubts.append(f"{unexplained} The data cannot tell random forcing from a missing term or state.")
    if findings.misfits and not (suggestion and suggestion.sufficient):
        findings.misfits.append(
            "No common term accounts for all of it. A state may be missing (order=2 adds velocities), "
            "or the system may have changed."
        )
    if len(residuals.jumps) and not findings.misfits:
        places = _places(runs, residuals.jumps, _MOST_NAMED)
        findings.doubts.append(f"The equations cannot follow the states after {places}. Was the system disturbed?")
    if residuals.patterned:
        findings.remarks.append(
            f"About {residuals.memory.max():.0f} neighbouring residuals move together, so the intervals are wider "
            "and a term needs more evidence."
        )
    return findings


def better_outside(objective: Objective, estimate: Estimate) -> list[str]:
    """Name a common function that the model only imitates, as x and x³ can imitate sin(x)."""
    if suggestion := imitated_terms(objective, estimate):
        return [f"A term from outside the library explains the data better: {listed(suggestion.terms, 4)}."]
    return []


def set_aside(states: Sequence[str], runs: Sequence[Trajectory], glitches: Mask) -> list[str]:
    """Name the readings (n_rows, n_states) that were left out."""
    sentences, readings = [], np.concatenate([run.states for run in runs])
    for state in np.flatnonzero(glitches.any(axis=0)).tolist():
        rows = np.flatnonzero(glitches[:, state])
        values = listed([f"{value:g}" for value in dict.fromkeys(readings[rows, state])], 3)
        sentences.append(
            f"Set aside as glitches or saturation in {states[state]} ({values}): {_places(runs, rows, _MOST_ROWS)}."
        )
    return sentences


def copied(states: Sequence[str], stale: Mask) -> list[str]:
    """Name the sensors whose repeated readings (n_rows, n_states) were taken as missing."""
    counts = [(name, count) for name, count in zip(states, stale.sum(axis=0), strict=True) if count]
    return [f"{name} is logged faster than it is read, so {count} repeats count as missing." for name, count in counts]


def distrusted(basis: Basis, before: Estimate, after: Estimate) -> list[str]:
    """Name the terms that were dropped because the residuals have a pattern."""
    names = [basis.label(column) for column in np.flatnonzero((before.coefficients != 0) & (after.coefficients == 0))]
    return [f"Left out, being no larger than the pattern in the residuals: {listed(names, 4)}."] if names else []


def left_out(offered: Basis, used: Basis) -> list[str]:
    """Name the terms that could not be evaluated."""
    names = [offered.names[term] for term in np.flatnonzero((offered.free & ~used.free).any(axis=0))]
    return [f"Left out, being undefined for part of the data: {listed(names, _MOST_NAMED)}."] if names else []


def _places(runs: Sequence[Trajectory], rows: Ints, most: int) -> str:
    """Name up to `most` rows of the series, run by run."""
    firsts = np.cumsum([0, *(len(run.times) for run in runs)])
    owners = np.searchsorted(firsts, rows[:most], side="right") - 1
    places = [runs[run].locate(*(rows[:most][owners == run] - firsts[run]).tolist()) for run in np.unique(owners)]
    return "; ".join(places) + (f"; and {len(rows) - most} more" if len(rows) > most else "")
