"""Choose the experiment on which the plausible models disagree most (Fasel et al., 2022)."""

from dataclasses import dataclass

import numpy as np
import torch
from botorch.acquisition import AcquisitionFunction
from botorch.utils.transforms import concatenate_pending_points, t_batch_mode_transform

from activesindy.acquisition.fim import FIM
from activesindy.acquisition.gradients import differentiable
from activesindy.acquisition.protocol import Situation
from activesindy.data import limits
from activesindy.data.arrays import Floats
from activesindy.data.space import DesignSpace
from activesindy.inference.fitting import Fit
from activesindy.inference.prediction import draw


class EnsembleSpread(AcquisitionFunction):
    """The variance of ẋ over an ensemble, summed along the predicted run, in units of the sensors' noise.

    Of several points, pending ones first, each counts only the spread that measuring the earlier ones would leave.

    Args:
        space: What the points mean.
        fit: Its best model predicts the runs.
        members: (n_members, n_states, n_terms), the coefficients of the ensemble.
        X_pending: (n_pending, dimension).
    """

    def __init__(self, space: DesignSpace, fit: Fit, members: Floats, X_pending: torch.Tensor | None = None) -> None:
        super().__init__(model=None)
        self.space, self.fit = space, fit
        step = space.duration / (space.samples - 1)
        self.deviations = (members - members.mean(axis=0)) * step / fit.noise.over(step)[:, None] / len(members) ** 0.5
        self.set_X_pending(X_pending)

    @concatenate_pending_points
    @t_batch_mode_transform(assert_output_shape=False)
    def forward(self, X: torch.Tensor) -> torch.Tensor:
        """Score (batch, q, dimension) as (batch,)."""
        return differentiable(self._spread, X)

    def explain(self, point: Floats) -> str:
        """Which equation the models disagree on at a point (dimension,)."""
        variances = np.square(self._differences(point[None])[0]).sum(axis=0).mean(axis=0)
        state, size = self.space.state_names[variances.argmax()], variances.max() ** 0.5
        return (
            f"The plausible models disagree most on this run, above all about {state}: "
            f"by {size:.2g} times its noise from one sample to the next."
        )

    def _spread(self, points: Floats) -> Floats:
        """(batch,) for points (batch, q, dimension)."""
        unique, index = np.unique(points.reshape(-1, points.shape[-1]), axis=0, return_inverse=True)
        differences = self._differences(unique).reshape(len(unique), len(self.deviations), -1)
        grams = (differences @ differences.swapaxes(1, 2))[index.reshape(points.shape[:2])]
        # The pending points come last and are measured first.
        grams = grams[:, ::-1]
        spread = np.trace(grams[:, 0], axis1=1, axis2=2)
        known = np.eye(len(self.deviations)) + grams[:, :-1].cumsum(axis=1)
        total: Floats = spread + np.einsum("bqij,bqji->b", np.linalg.pinv(known, hermitian=True), grams[:, 1:])
        return total

    def _differences(self, points: Floats) -> Floats:
        """(n, n_members, samples, n_states): each member's ẋ less the mean. It is 0 once a run has diverged."""
        start, times, controls, sampled = self.space.schedule(points)
        model = self.fit.model
        states = model.field.rollout(start, times, controls, self.fit.noise.sensor)
        terms = model.basis.evaluate(np.concatenate([states, controls], axis=2)[sampled])
        terms = np.where(np.isfinite(terms).all(axis=1, keepdims=True), terms, 0)
        differences: Floats = terms.reshape(len(points), 1, self.space.samples, -1) @ self.deviations.swapaxes(1, 2)
        return differences


@dataclass(frozen=True)
class Disagreement:
    """The experiment along which an ensemble of plausible models disagrees most about ẋ.

    Attributes:
        members: How many models are drawn from the posterior, rival sets of terms among them.
    """

    members: int = 24

    def __post_init__(self) -> None:
        object.__setattr__(self, "members", limits.count(self.members, "members", 2, 500))

    def build(self, situation: Situation) -> AcquisitionFunction:
        """Draw the ensemble. Before there is a model, there is none, and the choice is left to `FIM`."""
        if situation.fit is None:
            return FIM().build(situation)
        members = draw(situation.fit, situation.rng, self.members)
        pending = torch.tensor(situation.pending) if len(situation.pending) else None
        return EnsembleSpread(situation.space, situation.fit, members, pending)
