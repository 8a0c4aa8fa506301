"""What an experiment is worth for telling apart rivals that share no parameters."""

from dataclasses import dataclass

import numpy as np

from activesindy.acquisition.fisher.criteria import Aim, Criterion, RelativeError
from activesindy.data.arrays import Floats, Mask
from activesindy.data.space import DesignSpace
from activesindy.inference.posterior import Laplace
from activesindy.inference.search import Solution
from activesindy.inference.trajectories.estimates import of_runs
from activesindy.likelihood.trajectories.preview import Preview

ACCEPTED_ERROR = 0.01
"""A smaller chance of choosing the wrong rival is not worth lowering further."""
MOST_RIVALS = 3
MOST_NETWORKS = 6


@dataclass(frozen=True, eq=False)
class WrongChoice(Criterion):
    """−log of Bhattacharyya's bound on the chance that the wrong rival would lead after the experiments.

    It reads diagonal matrices, which hold the χ² by which each rival would miss the best model's readings.

    Attributes:
        overlaps: (n_rivals,), the root of the product of each one's probability and that of the best.
        names: What to call the best model, and then each rival.
    """

    overlaps: Floats
    names: tuple[str, ...]

    @property
    def size(self) -> int:
        return len(self.overlaps)

    def describe(self, gain: float) -> str:
        best, *others = self.names
        if rivals := [name for name in dict.fromkeys(others) if name != best]:
            return f"It is predicted to tell {best} from {' and '.join(rivals)} best."
        return "It is predicted to tell apart the models that fit equally well so far."

    def __call__(self, information: Floats) -> Floats:
        misses = np.diagonal(information, axis1=-2, axis2=-1)
        return np.asarray(-np.log(ACCEPTED_ERROR + np.exp(-misses / 8) @ self.overlaps))


@dataclass(frozen=True, eq=False)
class WrongNetwork(Criterion):
    """The relative error of a network's constants, together with the `WrongChoice` between it and its rivals.

    They differ in a few reactions, so the χ² by which each would miss follows from the information on all of those.

    Attributes:
        error: The former.
        choice: The latter.
        known: (k, k), the precision that the data give the `error`'s columns, in units of their `scale` (k,).
        gaps: (n_rivals, k), how far each rival's parameters lie from the best, in those units.
        free: (n_rivals, k), those that each can adapt.
    """

    error: RelativeError
    choice: WrongChoice
    known: Floats
    scale: Floats
    gaps: Floats
    free: Mask

    @classmethod
    def of(cls, error: RelativeError, solution: Solution) -> Criterion:
        """The `error` alone if no rival is in the running."""
        posterior, quadratic, columns = solution.posterior, solution.quadratic, error.columns
        structure, weights = posterior.structure, posterior.weights[: 1 + MOST_NETWORKS]
        overlaps = np.sqrt(weights[0] * weights[1:])
        if not (rivals := np.flatnonzero(overlaps > ACCEPTED_ERROR)).size:
            return error
        members, scale = posterior.members[rivals + 1], quadratic.scale[columns]
        gaps = np.where(structure.is_constant, 0.0, members - posterior.best)[:, columns] / scale
        choice, free = WrongChoice(overlaps[rivals], ("", "")), structure.active(members)[:, columns]
        return cls(error, choice, quadratic.resolvable().precision(columns), scale, gaps, free)

    @property
    def size(self) -> int:
        return self.error.size

    def describe(self, gain: float) -> str:
        return "It is predicted to be best at telling the rival networks apart and at estimating their constants."

    def __call__(self, information: Floats) -> Floats:
        after = self.known + information * np.outer(self.scale, self.scale)
        misses = np.maximum(self._misses(after) - self._misses(self.known), 0.0)
        return np.asarray(self.error(information) + self.choice(misses[..., None] * np.eye(len(self.gaps))))

    def _misses(self, precision: Floats) -> Floats:
        """(..., n_rivals): the least χ² of each rival against the best model, under a precision (..., k, k)."""
        misses = []
        for gap, free in zip(self.gaps, self.free, strict=True):
            pull = precision @ gap
            adapted = np.linalg.solve(precision[..., free, :][..., free], pull[..., free, None])[..., 0]
            misses.append(pull @ gap - np.sum(adapted * pull[..., free], axis=-1))
        return np.stack(misses, axis=-1)


def discrimination(space: DesignSpace, solutions: tuple[Solution, ...]) -> list[Aim]:
    """The aim of telling the best solution from the others, if any of them is still in the running."""
    weights = np.array([each.posterior.weights.sum() for each in solutions])
    overlaps = np.sqrt(weights[0] * weights[1 : 1 + MOST_RIVALS])
    if not (rivals := np.flatnonzero(overlaps > ACCEPTED_ERROR)).size:
        return []
    running = [solutions[index] for index in (0, *(rivals + 1))]
    (preview, best), *others = ((Preview.of(space, of_runs(each)), each.posterior.laplace.shared) for each in running)

    def misses(points: Floats) -> Floats:
        own = preview.predict(best.values, points)
        readings = dict(zip(preview.structure.observables, np.moveaxis(own.readings, -1, 0), strict=True))
        table = np.column_stack([_miss(*other, points, readings) for other in others])
        return np.where(own.diverged[:, None], np.nan, table)[..., None] * np.eye(len(others))

    names = tuple(each.posterior.structure.name for each in running)
    return [Aim(WrongChoice(overlaps[rivals], names), misses)]


def _miss(preview: Preview, rival: Laplace, points: Floats, readings: dict[str, Floats]) -> Floats:
    """(n,): the χ² by which a rival would miss these readings (n, n_rows) of the runs at points (n, dimension)."""
    own = preview.predict(rival.values, points)
    unread = np.full(own.readings.shape[:2], np.nan)
    other = np.stack([readings.get(name, unread) for name in preview.structure.observables], axis=-1)
    return np.nan_to_num(preview.distance(rival.values, own, other, rival.columns, rival.root))
