"""The default acquisition: the predicted Fisher information of an experiment, under a criterion."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from activesindy.acquisition.criteria import Criterion, RelativeError, Spectral
from activesindy.acquisition.cube import sobol_points
from activesindy.acquisition.increment import FIMIncrement, Foresight
from activesindy.acquisition.matrices import Matrix, Rehearsal, noise_aware, regression
from activesindy.acquisition.protocol import Situation
from activesindy.data.arrays import Floats
from activesindy.equations.flow import VectorField
from activesindy.inference.fitting import Fit
from activesindy.information.metrics import METRICS

RELATIVE_ERROR = "relative_error"
LEAST_WEIGHT = 0.05
"""A rival with less weight than this, against the best model, is not rolled out."""
INSET = 0.2
"""The first start keeps about this share of each half-range away from the edge."""
_ENTRIES_AT_ONCE = 2**18


@dataclass(frozen=True)
class FIM:
    """Choose the experiment whose predicted Fisher information adds most to that of the data.

    Args:
        metric: "relative_error" aims at the relative error of the likely terms and at telling rivals apart. The
            names in `information.METRICS` score the whole library.
        matrix: "noise-aware" is the information of noisy states. "regression" is the paper's ΘᵀΘ, and needs a
            metric of the whole library.
        members: The most models to roll out, the likeliest first.
    """

    metric: str = RELATIVE_ERROR
    matrix: Literal["noise-aware", "regression"] = "noise-aware"
    members: int = 3

    def __post_init__(self) -> None:
        if self.matrix not in ("noise-aware", "regression"):
            raise ValueError(f"matrix is 'noise-aware' or 'regression', not {self.matrix!r}.")
        metrics = [*METRICS] if self.matrix == "regression" else [RELATIVE_ERROR, *METRICS]
        if self.metric not in metrics:
            raise ValueError(f"The metric of a {self.matrix} FIM is one of {', '.join(metrics)}, not {self.metric!r}.")
        if not isinstance(self.members, int) or self.members < 1:
            raise ValueError(f"members must be a whole number from 1 up, not {self.members!r}.")

    def build(self, situation: Situation) -> FIMIncrement:
        """The increment as a BoTorch function on the unit cube."""
        if (fit := situation.fit) is None or not situation.basis.free.any():
            return _before_any_model(situation)
        rehearsal, posterior = Rehearsal(situation.space, fit), fit.model.posterior
        criterion, matrix = self._aim(fit, rehearsal)

        def predicted(field: VectorField, points: Floats) -> Floats:
            paths, diverged = rehearsal.predicted(field, points)
            return np.where(diverged[:, None, None], np.nan, matrix(field, paths))

        def finished() -> Floats:
            return np.array([matrix(fit.model.field, rehearsal.fitted(run)) for run in range(len(situation.finished))])

        models = [
            Foresight(partial(predicted, VectorField(situation.basis, member)), weight)
            for member, weight in zip(posterior.members[: self.members], posterior.weights, strict=False)
            if weight >= LEAST_WEIGHT * posterior.weights[0]
        ]
        entries = criterion.size * max(criterion.size, situation.space.samples * len(situation.basis.states))
        return FIMIncrement(criterion, models, situation.pending, finished, max(_ENTRIES_AT_ONCE // entries, 16))

    def _aim(self, fit: Fit, rehearsal: Rehearsal) -> tuple[Criterion, Matrix]:
        """The criterion, and the kind of information that it reads."""
        basis = fit.model.basis
        if self.metric == RELATIVE_ERROR and fit.model.posterior.members[:, basis.free].any():
            error = RelativeError.of(basis, fit.model.posterior, fit.evidence)
            return error, noise_aware(fit, error.columns)

        # With no term found yet there is no relative error, and any information will do.
        name = "log_determinant" if self.metric == RELATIVE_ERROR else self.metric
        if self.matrix == "regression":
            matrix = regression(basis)
            known = np.sum([matrix(fit.model.field, rehearsal.fitted(run))[0] for run in range(len(fit.runs))], axis=0)
            scale = np.sqrt(sum(map(len, fit.states)) / np.where(known.diagonal() > 0, known.diagonal(), 1.0))
            known = known * np.outer(scale, scale) + 1e-6 * np.eye(len(scale))
        else:
            columns = np.flatnonzero(basis.free)
            matrix, scale = noise_aware(fit, columns), fit.evidence.scale.ravel()[columns]
            known = fit.evidence.precision(columns)
        wording = f"It has the best predicted change in the FIM's {name.replace('_', ' ')}, a score of {{:.3g}}."
        return Spectral(METRICS[name], known, scale, wording), matrix


def _before_any_model(situation: Situation) -> FIMIncrement:
    """Nothing can be rolled out yet, so the terms are scored at the start, under each level of the inputs."""
    space, basis = situation.space, situation.basis

    def terms(points: Floats) -> Floats:
        start, levels, _ = space.settings(points)
        variables = np.concatenate([np.repeat(start[:, None], space.segments, axis=1), levels], axis=-1)
        return np.nan_to_num(basis.evaluate(variables), posinf=0.0, neginf=0.0)

    size = np.sqrt(np.mean(terms(sobol_points(64, space.dimension, situation.rng)) ** 2, axis=(0, 1)))

    def information(points: Floats) -> Floats:
        rows = terms(points) / np.where(size > 0, size, 1.0)
        # A run from the very edge is the likeliest to be too fast, or to leave a state at zero for good.
        edge = np.abs(2 * points[:, : space.starts.free.sum()] - 1) - (1 - INSET)
        discount: Floats = np.exp(-100 * np.sum(np.maximum(edge, 0) ** 2, axis=1))
        return rows.mT @ rows * discount[:, None, None]

    wording = "With no model yet, these settings make the library's terms large and unlike each other."
    criterion = Spectral(METRICS["log_determinant"], np.eye(len(size)), np.ones(len(size)), wording)
    return FIMIncrement(criterion, [Foresight(information)], situation.pending, lambda: information(situation.finished))
