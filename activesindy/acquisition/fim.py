"""The FIM increment: how much an experiment would add to what is known (Bao and Kutz, Algorithm 3, line 19)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from botorch.acquisition import AcquisitionFunction
from botorch.utils.transforms import t_batch_mode_transform
from torch import Tensor, tensor

from activesindy.acquisition.criteria import Criterion, RelativeError, Spectral
from activesindy.acquisition.cube import sobol_points
from activesindy.acquisition.gradients import differentiable
from activesindy.acquisition.matrices import Matrix, Rehearsal, noise_aware, regression
from activesindy.acquisition.protocol import Situation
from activesindy.data.arrays import Floats
from activesindy.discovery.fitting import Fit
from activesindy.dynamics.flow import VectorField
from activesindy.information.metrics import METRICS

RELATIVE_ERROR = "relative_error"
LEAST_WEIGHT = 0.05
"""A rival with less weight than this, against the best model, is not rolled out."""
INSET = 0.2
"""The first start keeps about this share of each half-range away from the edge."""
_ENTRIES_AT_ONCE = 2**18

Foresight = Callable[[Floats], Floats]
"""From points (n, dimension) to the information (n, k, k) that one model predicts there; NaN where it diverges."""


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

    def build(self, situation: Situation) -> "FIMIncrement":
        """The increment as a BoTorch function on the unit cube."""
        if (fit := situation.fit) is None or not situation.basis.free.any():
            return _before_any_model(situation)
        rehearsal, posterior = Rehearsal(situation.space, fit), fit.model.posterior
        criterion, matrix, size, wording = self._aim(fit, rehearsal)

        def foresight(coefficients: Floats) -> Foresight:
            field = VectorField(situation.basis, coefficients)

            def information(points: Floats) -> Floats:
                paths, diverged = rehearsal.predicted(field, points)
                return np.where(diverged[:, None, None], np.nan, matrix(field, paths))

            return information

        def finished() -> Floats:
            runs = range(len(situation.finished))
            return np.reshape([matrix(fit.model.field, rehearsal.fitted(run)) for run in runs], (-1, size, size))

        weights = posterior.weights[: self.members]
        weights = weights[weights >= LEAST_WEIGHT * weights[0]]
        models = [foresight(member) for member in posterior.members[: len(weights)]]
        entries = size * max(size, situation.space.samples * len(situation.basis.states))
        return FIMIncrement(models, weights, criterion, size, situation.pending, finished, wording, entries)

    def _aim(self, fit: Fit, rehearsal: Rehearsal) -> tuple[Criterion, Matrix, int, Callable[[float], str]]:
        """The criterion, the matrix that it reads, that matrix's size, and the words for a gain."""
        basis = fit.model.basis
        if self.metric == RELATIVE_ERROR and fit.model.posterior.members[:, basis.free].any():
            error = RelativeError.of(basis, fit.model.posterior, fit.evidence)
            return error, noise_aware(fit, error.columns), len(error.columns), _error_wording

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
        wording = f"It has the best predicted change in the FIM's {name.replace('_', ' ')}, a score of {{:.3g}}.".format
        return Spectral(METRICS[name], known, scale), matrix, len(scale), wording


class FIMIncrement(AcquisitionFunction):
    """M(I + I_new) − M(I), averaged over models. The q points and the pending ones are scored together.

    Args:
        models: What each model predicts of an experiment.
        weights: (n_models,), their weights.
        criterion: M, with I built in.
        size: k, the size of an information matrix.
        pending: (n_pending, dimension).
        finished: Gives the information (n_finished, k, k) in the finished experiments.
        wording: Turns a gain into a sentence.
        entries: About how many numbers a point takes to score. It sets the size of a batch.
    """

    def __init__(
        self,
        models: Sequence[Foresight],
        weights: Floats,
        criterion: Criterion,
        size: int,
        pending: Floats,
        finished: Callable[[], Floats],
        wording: Callable[[float], str],
        entries: int,
    ) -> None:
        super().__init__(model=None)
        self._models, self._weights, self._criterion, self._size = models, weights / weights.sum(), criterion, size
        self._finished, self._wording, self._at_once = finished, wording, max(_ENTRIES_AT_ONCE // entries, 16)
        self.set_X_pending(tensor(pending))

    def set_X_pending(self, X_pending: Tensor | None = None) -> None:
        """Count the experiments at (n_pending, dimension) as done."""
        super().set_X_pending(X_pending)
        self._promised = np.zeros((len(self._models), self._size, self._size))
        if X_pending is not None and len(X_pending):
            points = X_pending.detach().cpu().double().numpy()
            self._promised += [np.nansum(model(points), axis=0) for model in self._models]
        self._before = self._criterion(self._promised)

    @t_batch_mode_transform()
    def forward(self, X: Tensor) -> Tensor:
        """Score points (batch, q, dimension) as (batch,)."""
        return differentiable(self.gain, X)

    def gain(self, points: Floats) -> Floats:
        """`forward` in NumPy."""
        chunks = np.array_split(points, 1 + len(points) * points.shape[1] // self._at_once)
        with np.errstate(all="ignore"):  # A run may overflow. It is then scored as diverged.
            return np.concatenate([self._gain(chunk) for chunk in chunks if len(chunk)] or [np.zeros(0)])

    def realised(self) -> Tensor:
        """(n_finished,): what each finished experiment would gain if its measured run were to come again now."""
        return tensor(self._criterion(self._promised[0] + self._finished()) - self._before[0])

    def explain(self, point: Floats) -> str:
        """Why the experiment at a point (dimension,) is worth running."""
        return self._wording(float(self.gain(point[None, None])[0]))

    def _gain(self, points: Floats) -> Floats:
        batch, q, dimension = points.shape
        total = np.zeros(batch)
        for model, weight, promised, before in zip(
            self._models, self._weights, self._promised, self._before, strict=True
        ):
            new = model(points.reshape(batch * q, dimension)).reshape(batch, q, *promised.shape).sum(axis=1)
            sound = np.isfinite(new).all(axis=(1, 2))
            # Only a metric that can fall needs a penalty below zero to rank a diverged run last.
            gains = np.full(batch, -1 - abs(before) if isinstance(self._criterion, Spectral) else 0.0)
            gains[sound] = self._criterion(promised + new[sound]) - before
            total += weight * gains
        return total


def _error_wording(gain: float) -> str:
    return f"It is predicted to cut the relative error of the coefficients most, by {-np.expm1(-gain / 2):.0%}."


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

    count = len(basis.terms)
    criterion = Spectral(METRICS["log_determinant"], np.eye(count), np.ones(count))
    return FIMIncrement(
        [information],
        np.ones(1),
        criterion,
        count,
        situation.pending,
        lambda: information(situation.finished),
        lambda _: "There is no model yet, and it makes the library's terms large and unlike each other.",
        count * count,
    )
