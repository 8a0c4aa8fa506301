"""Where the search of a library begins: an earlier model, the whole library at once, and Ensemble-SINDy."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import scipy  # It loads scipy.stats, which is slow, on first use.

from activesindy.data.arrays import Floats
from activesindy.equations.structure import Structure
from activesindy.inference.checks import has_passed
from activesindy.inference.ensemble import EnsembleSINDy
from activesindy.inference.infer import Start
from activesindy.inference.model import Model
from activesindy.inference.optimiser import Estimate, Prior, step
from activesindy.inference.screening import listed_quadratic, shortlist
from activesindy.inference.search import FEW_READINGS
from activesindy.inference.selection import rank
from activesindy.inference.trajectories.chain_starts import warmed
from activesindy.likelihood.trajectories.likelihood import TrajectoryLikelihood
from activesindy.likelihood.trajectories.preparation import prepare
from activesindy.likelihood.trajectories.series import Series

DENSE = (3.0, 1.0, 0.5, 0.25)
"""The process noise in each pass over the whole library, as a share of the noise."""
SPARSE = (0.25, 0.12, 0.06)
"""The same for the passes that then choose terms."""
DENSE_WIDTH = 0.3
"""The prior width of a linear term in the dense passes, in units of its scale. It halves with each degree."""
HIDDEN_PASSES = 5
"""A hidden state's path has to be found with the coefficients, so each dense pass is repeated this often."""
SEEDS = 256
"""How many values of the constants are tried in the weak form."""
_GUESSES = 4
_NARROW_WINDOW = 15
_EXCERPT_ROWS = 8000


def regression_starts(
    structure: Structure, series: Series, ensemble: EnsembleSINDy, guess: Model | None, rng: np.random.Generator
) -> Iterator[Iterable[Start]]:
    """Groups of starts, the cheapest first."""
    if structure.hidden and guess:
        _, *others = structure.adopt(guess.structure, guess.posterior.members[:_GUESSES])
        yield [Start(warmed(structure, series, guess), others)]
        return
    initial = prepare(structure, series, structure.fixed)
    warm = [_warm(initial, guess)] if guess else []
    # A model that suited fewer data may suit a few more as well, and still not be the best.
    if guess and (initial.count >= FEW_READINGS * (1 if has_passed(guess) else 2) or structure.shaped):
        yield [warm.pop()]
    seed = seeded(initial, rng)
    initial = initial.scaled(seed) if structure.constants else initial
    structure, weak = initial.structure, initial.weak_form(seed)
    members = list(structure.flat(ensemble.members(structure, weak, rng)[0], structure.coordinates(seed)))
    yield chain(warm, [Start(_relaxed(initial, seed, members))])
    values = np.where(structure.is_constant, seed, ensemble.posterior(structure, weak, rng).best)
    yield [Start(Estimate(initial.tracking(values), values), members)]


def seeded(initial: TrajectoryLikelihood, rng: np.random.Generator) -> Floats:
    """θ with only the known coefficients, and the constants whose terms add most to the others in the weak form."""
    structure = initial.structure
    if not structure.constants:
        return structure.fixed
    initial = initial.excerpt(_EXCERPT_ROWS)
    draws = structure.at(2 * scipy.stats.qmc.Sobol(len(structure.constants), rng=rng).random(SEEDS) - 1)
    offered, known = structure.cells(structure.free), structure.coefficients(structure.fixed)

    def misfit(values: Floats) -> float:
        weak, total = initial.weak_form(values), 0.0
        for free, target in zip(offered, (weak.slopes - weak.matrix @ known.T).T, strict=True):
            matrix = weak.matrix[:, free] / (np.linalg.norm(weak.matrix[:, free], axis=0) + 1e-300)
            # The ridge makes one term that fits better than several that cancel.
            weights = np.linalg.solve(matrix.T @ matrix + 1e-3 * np.eye(free.sum()), target @ matrix)
            total += np.log(target @ (target - matrix @ weights) + 1e-300)
        return total

    return np.array(min(draws, key=misfit))


def _warm(initial: TrajectoryLikelihood, guess: Model) -> Start:
    values, *others = initial.structure.adopt(guess.structure, guess.posterior.members[:_GUESSES])
    if initial.series.has_starts and np.isfinite(path := initial.path(values)).all():
        initial = prepare(initial.structure, initial.series, values, path)
    elif initial.structure.constants:
        initial = initial.scaled(values)
    sensor = [guess.noise.get(name, np.inf) for name in initial.series.names]
    likelihood = initial.with_process_share(0.0, np.clip(sensor, initial.floor.sensor, initial.noise.sensor))
    return Start(Estimate(likelihood.tracking(values), values), others)


def _relaxed(initial: TrajectoryLikelihood, seed: Floats, starts: Sequence[Floats]) -> Estimate:
    """A first model, from none.

    With a large process noise the likelihood is nearly a linear regression, with one optimum. Shrinking that error
    pass by pass carries the optimum over to the exact likelihood, which has many.
    """
    likelihood, structure = initial.excerpt(_EXCERPT_ROWS), initial.structure
    # Where the weak form needs wide windows to see through the noise, so does this.
    unit, values = min(1.0, _NARROW_WINDOW / initial.window), seed
    listed = shortlist(likelihood.with_process_share(unit * DENSE[0]), seed, starts)
    columns = np.flatnonzero(listed & ~structure.is_constant)
    degrees = structure.basis.complexity[structure.rate[columns]]
    widths = DENSE_WIDTH * initial.scale[columns] * 0.5 ** np.maximum(degrees - 1, 0)
    for share in np.repeat(DENSE, HIDDEN_PASSES if initial.series.has_starts else 1):
        moved = step(Estimate(likelihood.with_process_share(unit * share), values), Prior.independent(columns, widths))
        assert isinstance(moved.likelihood, TrajectoryLikelihood)
        likelihood, values = moved.likelihood, moved.values
    listed = shortlist(likelihood.with_process_share(unit * SPARSE[0]), values, starts)
    for share in SPARSE:
        likelihood = likelihood.with_process_share(unit * share)
        values = rank(listed_quadratic(likelihood, values, listed), structure, starts, about=values)[0][0]
        likelihood, starts = likelihood.tracking(values), [values]
    if len(likelihood.series) < len(initial.series):
        likelihood = replace(initial, noise=likelihood.noise).tracking(values, passes=3)
    return Estimate(likelihood, values)
