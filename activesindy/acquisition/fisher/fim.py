"""The default acquisition: the predicted Fisher information of an experiment, under a criterion."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from activesindy import information
from activesindy.acquisition.fisher.criteria import Aim, Criterion, RelativeError, Spectral
from activesindy.acquisition.fisher.discrimination import WrongNetwork, discrimination
from activesindy.acquisition.fisher.exploration import exploration
from activesindy.acquisition.fisher.first import before_any_model
from activesindy.acquisition.fisher.goals import toward_goal
from activesindy.acquisition.fisher.matrices import ExactStateRollouts, Rollouts
from activesindy.acquisition.fisher.separation import separation
from activesindy.acquisition.protocol import Situation
from activesindy.data.arrays import Ints
from activesindy.inference.search import Solution
from activesindy.inference.trajectories.estimates import of_runs
from activesindy.likelihood.trajectories.preview import Preview

if TYPE_CHECKING:
    from activesindy.acquisition.fisher.increment import FIMIncrement

RELATIVE_ERROR = "relative_error"
LEAST_WEIGHT = 0.05
"""A rival with less weight than this, against the best model, is not rolled out."""
REFUTING_WEIGHT = 1.0
"""What halving the variance of a discrepancy counts for, against halving that of the parameters."""
_ENTRIES_AT_ONCE = 2**18


@dataclass(frozen=True)
class FIM:
    """Choose the experiment whose predicted Fisher information adds most to that of the data.

    If the space states input noise as `misses`, the gain is averaged over 16 values of it, at 16 times the cost.

    Args:
        metric: "relative_error" reduces the relative error of the likely parameters, and discriminates between rivals.
            The names in `information.METRICS` score the whole library.
        matrix: "noise-aware" is the information of noisy states. "regression" is the paper's ΘᵀΘ, and needs a
            metric of the whole library.
        members: The largest number of models to simulate, the most probable first.
    """

    metric: str = RELATIVE_ERROR
    matrix: Literal["noise-aware", "regression"] = "noise-aware"
    members: int = 3

    def __post_init__(self) -> None:
        if self.matrix not in ("noise-aware", "regression"):
            raise ValueError(f"matrix is 'noise-aware' or 'regression', not {self.matrix!r}.")
        own = [] if self.matrix == "regression" else [RELATIVE_ERROR]
        if self.metric not in own and self.metric not in information.METRICS:
            metrics = ", ".join([*own, *information.METRICS])
            raise ValueError(f"The metric of a {self.matrix} FIM is one of {metrics}, not {self.metric!r}.")
        if not isinstance(self.members, int) or self.members < 1:
            raise ValueError(f"members must be a whole number from 1 up, not {self.members!r}.")

    def build(self, situation: Situation) -> "FIMIncrement":
        """The increment as a BoTorch function on the unit cube."""
        # Only choosing should wait for BoTorch.
        from activesindy.acquisition.fisher.increment import FIMIncrement
        from activesindy.acquisition.misses import Miss

        misses = Miss.of(situation.space).nodes(situation.space.dimension) if situation.robust else None
        solutions = situation.fit.solutions if situation.fit else ()
        rivals = [
            (weight, solution, member)
            for weight, solution, member in (situation.fit.candidates if situation.fit else ())
            if weight >= LEAST_WEIGHT * solutions[0].posterior.weights[0] and _has_unknowns(solution)
        ]
        rivals = sorted(rivals, key=lambda rival: -rival[0])[: self.members]
        rivals = rivals[:1] if situation.structures[0].rules and len(solutions) == 1 else rivals  # They run much alike.
        others = discrimination(situation.space, solutions) if self.metric == RELATIVE_ERROR and solutions else []
        others += separation(situation.space, solutions[0]) if self.metric == RELATIVE_ERROR and solutions else []
        others += exploration(situation) if self.metric == RELATIVE_ERROR else []
        previews = {solution: Preview.of(situation.space, of_runs(solution)) for _, solution, _ in rivals}
        targets = {solution: self._target(solution, preview) for solution, preview in previews.items()}
        kind = ExactStateRollouts if self.matrix == "regression" else Rollouts
        rollouts = [kind(previews[each], member, targets[each][1]) for _, each, member in rivals]
        if self.metric == RELATIVE_ERROR and situation.coverage:
            others.append(situation.coverage.refutation(rollouts, REFUTING_WEIGHT))
        if not rivals:
            aims = others or before_any_model(situation)
            finished = partial(aims[0].information, situation.finished)
            return FIMIncrement(aims, situation.pending, finished, misses=misses)
        total, best = sum(weight for weight, *_ in rivals), rivals[0][1]
        aims = [
            Aim(targets[each][0], runs.information, weight / total)
            for (weight, each, _), runs in zip(rivals, rollouts, strict=True)
        ]
        finished = partial(rollouts[0].realised, of_runs(best), len(situation.finished))
        size = aims[0].criterion.size
        entries = size * max(size, situation.space.samples * len(best.estimate.structure.states))
        return FIMIncrement([*aims, *others], situation.pending, finished, max(_ENTRIES_AT_ONCE // entries, 16), misses)

    def _target(self, solution: Solution, preview: Preview) -> tuple[Criterion, Ints]:
        """The criterion, and the parameters whose information it reads."""
        posterior, quadratic, structure = solution.posterior, solution.quadratic, preview.structure
        if (
            self.metric == RELATIVE_ERROR
            and (structure.active(posterior.members) & structure.free & structure.shared).any()
        ):
            error = toward_goal(RelativeError.of(posterior, quadratic), preview, posterior.best)
            if structure.rules and solution.residuals.acceptable and not preview.space.goal:
                return WrongNetwork.of(error, solution), error.columns
            return error, error.columns

        # With no term found yet there is no relative error, and any information will do.
        name = "log_determinant" if self.metric == RELATIVE_ERROR else self.metric
        columns, fitted = quadratic.among(structure.free & structure.shared), of_runs(solution)
        if self.matrix == "regression":
            runs = ExactStateRollouts(preview, posterior.best, columns)
            known = runs.realised(fitted, len(fitted.series.runs)).sum(axis=0)
            scale = np.sqrt(len(fitted.series) / np.where(known.diagonal() > 0, known.diagonal(), 1.0))
            known = known * np.outer(scale, scale) + 1e-6 * np.eye(len(scale))
        else:
            scale, known = quadratic.scale[columns], quadratic.precision(columns)
        wording = f"It has the best predicted change in the FIM's {name.replace('_', ' ')}, a score of {{:.3g}}."
        return Spectral(information.METRICS[name], known, scale, wording), columns


def _has_unknowns(solution: Solution) -> bool:
    structure = solution.estimate.structure
    return bool(np.any(structure.free & structure.shared))
