"""Runs as `infer` sees them, and the ways in which a fit may show that they should be read differently."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd

from activesindy.data.arrays import Floats, Mask
from activesindy.data.findings import Code, Finding
from activesindy.data.trajectory import Trajectory
from activesindy.equations.structure import Structure
from activesindy.equations.text import listed
from activesindy.inference.ensemble import EnsembleSINDy
from activesindy.inference.infer import Start
from activesindy.inference.model import Kind, Model
from activesindy.inference.search import Candidate, Move, Solution, search
from activesindy.inference.trajectories.conservation import conserved
from activesindy.inference.trajectories.dead_times import INPUT_MOVES, allows_dead_times, dead_time_findings, dead_times
from activesindy.inference.trajectories.disturbances import weigh_disturbances
from activesindy.inference.trajectories.estimates import linearisation, of_runs
from activesindy.inference.trajectories.excitation import unexcited
from activesindy.inference.trajectories.excuses import lagging_state
from activesindy.inference.trajectories.faults import describe, weigh_faults
from activesindy.inference.trajectories.network_starts import network_starts
from activesindy.inference.trajectories.noise_checks import contradictions, describe_noise, freed
from activesindy.inference.trajectories.noise_moves import (
    completed_noise,
    diagnosis,
    dilutions,
    noisy_inputs,
    uneven_noise,
)
from activesindy.inference.trajectories.pooling import needing_pools, pooled
from activesindy.inference.trajectories.range_starts import UNSTEERED, Steering, range_starts
from activesindy.inference.trajectories.regression_starts import regression_starts
from activesindy.inference.trajectories.time_steps import euler_error, too_fast
from activesindy.likelihood.trajectories import glitches
from activesindy.likelihood.trajectories.series import Series

EXACT = 1e-3
"""Readings are as good as exact if their errors are below this share of their spread."""
DIFFUSE = 30.0
"""The intervals are those under a prior on unread starts that is so many times wider than the fit's."""
_MOST_ROWS = 100


@dataclass(frozen=True, eq=False)
class Runs:
    """Readings along runs of an ODE.

    Attributes:
        given: The runs, less the readings in `stale`.
        ensemble: What starts the search of a library.
        stale: (n_rows, n_names), the copies that a logger made of a slow sensor's readings.
        aside: (n_rows, n_names), the glitches.
        input_moves: Those that are yet to be tried on the inputs.
        faults_open: Whether faults of the rig are yet to be tried.
        doubts: The faults that the data neither prove nor rule out.
        screened: Whether readings may be set aside, or taken for limits.
        steering: What the user says about the search over a mechanism's ranges.
        logarithms: Whether noise on the logarithm is tried.
        trusted: (n_rows, 1), the rows that hold no glitch.
        pools: The sensors whose error bars have been pooled.
        late: Whether dead times are tried.
    """

    given: Series
    ensemble: EnsembleSINDy
    stale: Mask
    aside: Mask
    input_moves: tuple[Move, ...] = INPUT_MOVES
    faults_open: bool = True
    doubts: tuple[Finding, ...] = ()
    screened: bool = True
    steering: Steering = UNSTEERED
    logarithms: bool = True
    trusted: Mask | np.bool_ = np.False_
    pools: tuple[str, ...] = ()
    late: bool = True

    @classmethod
    def of(cls, names: Sequence[str], runs: Sequence[Trajectory], ensemble: EnsembleSINDy, *, split: bool) -> Self:
        """Runs whose columns have these names. With `split`, the states start afresh after a long pause."""
        series = Series.of(names, runs, split=split)
        series = series.without(stale := glitches.stale(series))
        return cls(series, ensemble, stale, glitches.suspects(series))

    @classmethod
    def literal(cls, names: Sequence[str], runs: Sequence[Trajectory], ensemble: EnsembleSINDy) -> Self:
        """Runs whose likelihood is given in full, so that nothing in them is to be read in another way."""
        none = np.zeros_like((series := Series.of(names, runs, split=False)).measured)
        return cls(series, ensemble, none, none, input_moves=(), faults_open=False, screened=False, late=False)

    def trusting_starts(self) -> Self:
        """With no glitch in the first rows of a run, where a fast reaction leaves readings far from the others."""
        early = self.given.opening | np.roll(self.given.opening, 1)
        return replace(self, aside=self.aside & ~early[:, None], trusted=early[:, None])

    @property
    def kind(self) -> Kind:
        return "ode"

    @cached_property
    def series(self) -> Series:
        """The data without the glitches, and with the readings at a sensor's saturation limits as censored."""
        kept = self.given.without(self.aside)
        return kept.censoring(glitches.saturation_limits(kept)) if self.screened else kept

    def starts(self, structure: Structure, guess: Model | None, rng: np.random.Generator) -> Iterator[Iterable[Start]]:
        if structure.complete:
            return range_starts(structure, self.series, guess, self.steering, rng)
        if structure.network:
            return network_starts(structure, self.series, guess)
        return regression_starts(structure, self.series, self.ensemble, guess, rng)

    def moves(self, structure: Structure) -> Sequence[Move]:
        return [dead_times] if self.late and structure.inputs and allows_dead_times(structure) else []

    def revised(self, best: Solution) -> tuple[Self, Structure | None] | None:
        structure, start = best.estimate.structure, Candidate.chosen(best.estimate)
        winner = search([start], self.input_moves)[0]
        diluted = dilutions(winner) if noisy_inputs in self.input_moves else ()
        if (read := winner.structure.read_with(winner.structure.noise.adding(*diluted))) is not structure:
            return replace(self, input_moves=()), read
        # The noise comes first: where it is larger than assumed, sound readings look like glitches.
        if not self.pools and (pools := needing_pools(best)):
            return replace(self, given=pooled(self.given, pools), pools=pools), structure
        if (read := completed_noise(best.estimate)) is not structure:
            return self, read
        if (winner := search([start], [partial(uneven_noise, logarithms=self.logarithms)])[0]) is not start:
            return self, winner.structure
        if self.screened and not np.array_equal(aside := self._glitches(best) & ~self.trusted, self.aside):
            return replace(self, aside=aside), structure
        if structure.rules and not best.residuals.acceptable:
            return None  # A fault would excuse the reactions that the search has yet to find.
        read, doubts = weigh_faults(best) if self.faults_open else (structure, ())
        read = weigh_disturbances(best) if self.faults_open and read is structure and not doubts else read
        closed = replace(self, input_moves=(), faults_open=False, doubts=doubts)
        if read is structure:
            return (closed, None) if doubts else None
        return closed, read

    def extra_covariance(self, best: Solution) -> Floats | float:
        """What is due to a fault that the data hint at, to understated noise, and to starts that no reading shows."""
        estimate, likelihood, extra = best.estimate, of_runs(best), np.zeros(())
        if self.screened and not likelihood.is_forced and (found := diagnosis(estimate, estimate.structure.noise)):
            extra = found.bias
        if (excess := max((each.ratio for each in contradictions(estimate)), default=1.0)) > 1:
            extra = extra + (excess**2 - 1) * estimate.covariance
        series, n = likelihood.series, len(likelihood.slope)
        unread = np.array([~series.measured[rows, :n].any(axis=0) for rows in series.stretches])
        stated = np.isin(likelihood.structure.states, [*likelihood.structure.starts])
        if (unread & ~stated & np.isnan(series.start[[rows.start for rows in series.stretches], :n])).any():
            # Such a start has a prior only to keep the fit regular, and that must not pass for knowledge.
            diffuse = replace(estimate, likelihood=replace(likelihood, spread=DIFFUSE * likelihood.spread))
            extra = extra + diffuse.covariance - estimate.covariance
        return extra

    def _glitches(self, best: Solution) -> Mask:
        # Where the noise is larger than stated, sound readings would look like glitches.
        understated = any(each.ratio > 1 for each in contradictions(best.estimate))
        linear = freed(best.estimate) if understated else linearisation(best.estimate)
        places = [linear.series.names.index(name) for name in self.given.names]
        noise = linear.noise.sensor * np.sqrt(linear.series.profile / linear.series.dwell)
        upheld = glitches.upheld(self.given, self.aside, linear.corrected().expected[:, places], noise[:, places])
        return glitches.outliers(linear, best.residuals.autocorrelation_time)[:, places] | upheld

    def findings(self, best: Solution) -> Iterator[Finding]:
        given = self.given
        for name, count in zip(given.names, self.stale.sum(axis=0), strict=True):
            if count:
                message = f"{name} is logged faster than it is read, so {count} repeats count as missing."
                yield Finding(Code.STALE_READINGS, "remark", message, (name,))
        for name, aside, readings in zip(given.names, self.aside.T, given.readings.T, strict=True):
            if aside.any():
                values = listed([f"{value:g}" for value in dict.fromkeys(readings[aside])], 3)
                places = given.locate(np.flatnonzero(aside), _MOST_ROWS)
                message = f"Set aside as outliers in {name} ({values}): {places}."
                yield Finding(Code.GLITCHES, "remark", message, (name,))
        # Exact data rest on one level too, and then neither the model nor any noise would go beyond it.
        linear = linearisation(best.estimate)
        # Before a run's first plain reading, the path is only extrapolated.
        plain = pd.DataFrame(~linear.series.censored).shift(-1, fill_value=True)
        held = plain.groupby(linear.series.stretch_index).cummax().to_numpy()
        beyond = held & (linear.series.sides * linear.misfits < -EXACT * linear.spread)
        beyond |= linear.noise.sensor > EXACT * linear.spread
        for name, censored, limits in zip(given.names, self.series.censored.T, given.readings.T, strict=True):
            if (
                censored & (beyond[:, linear.series.names.index(name)] | given.censored[:, given.names.index(name)])
            ).any():
                values = listed([f"{value:g}" for value in np.unique(limits[censored])], 3)
                message = (
                    f"{censored.sum()} readings are at a limit of detection or saturation in {name} ({values}), and "
                    "count as anything beyond it."
                )
                yield Finding(Code.CENSORED, "remark", message, (name,))
        yield from describe(best.estimate.structure, self.series)
        yield from self.doubts
        yield from dead_time_findings(best) if self.late else ()
        if self.screened and best.estimate.structure.complete and not (of_runs(best).has_process_noise or self.doubts):
            yield from lagging_state(best.estimate)
        if self.pools:
            message = (
                f"The error bars of {', '.join(self.pools)} vary more from row to row than the scatter does, as those "
                "of a few replicates will, so each was pooled with those of similar readings. Give the replicates as "
                "rows, or leave the noise out to have it estimated."
            )
            yield Finding(Code.CONTRADICTED_NOISE, "doubt", message, self.pools)
        yield from describe_noise(best)
        yield from unexcited(best, given)
        yield from too_fast(best)
        yield from euler_error(best)
        scope = " along each run" if len(given.runs) > 1 else ", so this run gives no information on its other values"
        for quantity in conserved(best, of_runs(best)):
            yield Finding(Code.CONSERVED, "remark", f"{quantity} is conserved{scope}.")
