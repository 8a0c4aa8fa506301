"""Runs as `infer` sees them, and the ways in which a fit may show that they should be read differently."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np
from scipy.interpolate import PchipInterpolator

from activesindy.data.arrays import Floats, Mask
from activesindy.data.findings import Finding
from activesindy.data.trajectory import Trajectory
from activesindy.equations.structure import Structure
from activesindy.equations.text import listed
from activesindy.inference.ensemble import EnsembleSINDy
from activesindy.inference.infer import Start
from activesindy.inference.model import Kind, Model
from activesindy.inference.search import Solution, search
from activesindy.inference.trajectories.conservation import conserved
from activesindy.inference.trajectories.range_starts import range_starts
from activesindy.inference.trajectories.regression_starts import regression_starts
from activesindy.likelihood.trajectories import glitches
from activesindy.likelihood.trajectories.likelihood import TrajectoryLikelihood
from activesindy.likelihood.trajectories.residuals import noise_profile
from activesindy.likelihood.trajectories.series import Series

SMOOTH_INPUT_PRICE = 6.0
"""The drop in score by which the data must prove that an input was not held."""
_MOST_ROWS = 100


@dataclass(frozen=True, eq=False)
class Runs:
    """Readings along runs of an ODE.

    Attributes:
        given: The runs, less the readings in `stale`.
        ensemble: What starts the search of a library.
        stale: (n_rows, n_names), the copies that a logger made of a slow sensor's readings.
        aside: (n_rows, n_names), the glitches.
        profile: (n_rows, n_names), the relative variance of each reading, if it grows with the reading.
        smooth: (n_controls,), the inputs that are samples of a smooth signal. None until that has been tried.
    """

    given: Series
    ensemble: EnsembleSINDy
    stale: Mask
    aside: Mask
    profile: Floats
    smooth: Mask | None = None

    @classmethod
    def of(cls, names: Sequence[str], runs: Sequence[Trajectory], ensemble: EnsembleSINDy, *, split: bool) -> Self:
        """Runs whose columns have these names. With `split`, the states start afresh after a long pause."""
        series = Series.of(names, runs, split=split)
        series = series.without(stale := glitches.stale(series))
        return cls(series, ensemble, stale, glitches.suspects(series), np.ones_like(series.profile))

    @property
    def kind(self) -> Kind:
        return "ode"

    @cached_property
    def kept(self) -> Series:
        """The data without the glitches, and with the readings on a sensor's rail as censored."""
        kept = self.given.without(self.aside)
        return kept.censoring(glitches.rails(kept))

    @cached_property
    def series(self) -> Series:
        """The data as they are fitted."""
        kept = self.kept
        controls = kept.controls if self.smooth is None else self._controls(self.smooth)
        return replace(kept, profile=kept.profile * self.profile, controls=controls)

    def starts(self, structure: Structure, guess: Model | None, rng: np.random.Generator) -> Iterator[Iterable[Start]]:
        if structure.mechanistic:
            return range_starts(structure, self.series, guess, rng)
        return regression_starts(structure, self.series, self.ensemble, guess, rng)

    def revised(self, best: Solution) -> Self | None:
        likelihood = of_runs(best)
        if self.smooth is None and (restless := self._restless()).any():
            smoothed = replace(likelihood, series=replace(likelihood.series, controls=self._controls(restless)))
            rival = search(replace(best.estimate, likelihood=smoothed)).estimate
            return replace(self, smooth=restless & (rival.score < best.estimate.score - SMOOTH_INPUT_PRICE))

        linear = likelihood.expand(best.estimate.values)
        places = [likelihood.series.names.index(name) for name in self.given.names]
        fitted, noise = linear.expected[:, places], likelihood.noise.sensor[places] * np.sqrt(self.profile)
        profile = np.where(likelihood.follows_readings[places], 1.0, noise_profile(self.kept, fitted))
        # The noise comes first: where it is larger than assumed, sound readings look like glitches.
        if np.abs(np.log(profile / self.profile)).max() > 1.5:
            return replace(self, profile=profile)
        outliers = glitches.outliers(linear, best.residuals.memory.max())[:, places]
        aside = outliers | glitches.upheld(self.given, self.aside, fitted, noise)
        return None if np.array_equal(aside, self.aside) else replace(self, aside=aside)

    def findings(self, best: Solution) -> Iterator[Finding]:
        given = self.given
        for name, count in zip(given.names, self.stale.sum(axis=0), strict=True):
            if count:
                message = f"{name} is logged faster than it is read, so {count} repeats count as missing."
                yield Finding("stale_readings", "remark", message, (name,))
        for name, aside, readings in zip(given.names, self.aside.T, given.readings.T, strict=True):
            if aside.any():
                values = listed([f"{value:g}" for value in dict.fromkeys(readings[aside])], 3)
                places = given.locate(np.flatnonzero(aside), _MOST_ROWS)
                message = f"Set aside as glitches in {name} ({values}): {places}."
                yield Finding("glitches", "remark", message, (name,))
        for name, censored, limits in zip(given.names, self.kept.censored.T, given.readings.T, strict=True):
            if censored.any():
                values = listed([f"{value:g}" for value in np.unique(limits[censored])], 3)
                message = (
                    f"{censored.sum()} readings are at a limit of detection or saturation in {name} ({values}), and "
                    "count as anything beyond it."
                )
                yield Finding("censored", "remark", message, (name,))
        if self.smooth is not None and (names := tuple(compress(best.estimate.structure.inputs, self.smooth))):
            message = f"The data show that {', '.join(names)} moved smoothly between rows, and was not held."
            yield Finding("smooth_inputs", "remark", message, names)
        scope = " along each run" if len(given.runs) > 1 else ", so this one run says nothing of its other values"
        for quantity in conserved(best, of_runs(best)):
            yield Finding("conserved", "remark", f"{quantity} is conserved{scope}.")

    def _restless(self) -> Mask:
        """(n_controls,): the inputs that change on most rows, and so may be samples of a continuous signal."""
        changes = [np.diff(run.controls, axis=0) != 0 for run in self.given.runs if not run.held]
        return np.asarray(np.vstack(changes).mean(axis=0) > 0.5) if changes else np.zeros(0, dtype=bool)

    def _controls(self, smooth: Mask) -> Floats:
        """The inputs, with the smooth ones as their mean over each link. Holding them would lag by half of it."""
        series, controls = self.given, self.given.controls.copy()
        for run in (index for index, each in enumerate(series.runs) if smooth.any() and not each.held):
            rows = np.flatnonzero(series.run == run)
            rows = rows[np.diff(series.times[rows], append=np.inf) > 0]
            if len(times := series.times[rows]) > 1:
                areas = PchipInterpolator(times, controls[np.ix_(rows, smooth)]).antiderivative()(times)
                controls[np.ix_(rows[:-1], smooth)] = np.diff(areas, axis=0) / np.diff(times)[:, None]
        return controls


def of_runs(solution: Solution) -> TrajectoryLikelihood:
    """The likelihood of a solution that was fitted to runs."""
    assert isinstance(solution.estimate.likelihood, TrajectoryLikelihood)
    return solution.estimate.likelihood
