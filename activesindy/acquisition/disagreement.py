"""Choose the experiment on which the plausible models disagree most (Fasel et al., 2022)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from botorch.acquisition import AcquisitionFunction
from botorch.utils.transforms import concatenate_pending_points, t_batch_mode_transform

from activesindy.acquisition.fisher.fim import FIM
from activesindy.acquisition.gradients import differentiable
from activesindy.acquisition.protocol import Situation
from activesindy.data import limits
from activesindy.data.arrays import Floats
from activesindy.data.space import DesignSpace
from activesindy.equations.flow import VectorField
from activesindy.inference.ensemble import EnsembleSINDy
from activesindy.inference.infer import Fit
from activesindy.inference.trajectories.estimates import of_runs
from activesindy.inference.trajectories.prediction import draw, forecast


class EnsembleSpread(AcquisitionFunction):
    """The variance of ẋ over an ensemble, summed along the predicted run, in units of the sensors' noise.

    Where states are hidden or mechanisms compete, models can only be compared by their readings, so those are used.

    Of several points, pending ones first, each counts only the spread that measuring the earlier ones would leave.

    Args:
        space: What the points mean.
        fit: Its best model predicts the runs.
        members: The ensemble: vector fields, or coefficients (n_members, n_states, n_terms) for the best model's terms.
        X_pending: (n_pending, dimension).
    """

    def __init__(
        self,
        space: DesignSpace,
        fit: Fit,
        members: Sequence[VectorField] | Floats,
        X_pending: torch.Tensor | None = None,
    ) -> None:
        super().__init__(model=None)
        structure = fit.model.structure
        if isinstance(members, np.ndarray):
            values = structure.flat(members, structure.coordinates(fit.model.posterior.best))
            members = [VectorField(structure, member) for member in values]
        self.space, self.best, self.members = space, fit.model, members
        self._by_readings = structure.complete or bool(space.hidden_misses)
        self.names = space.measured_names if self._by_readings else space.state_names
        self.set_X_pending(X_pending)

    @concatenate_pending_points
    @t_batch_mode_transform(assert_output_shape=False)
    def forward(self, X: torch.Tensor) -> torch.Tensor:
        """Score (batch, q, dimension) as (batch,)."""
        return differentiable(self._spread, X)

    def explain(self, point: Floats) -> str:
        """Which equation the models disagree on at a point (dimension,)."""
        variances = np.square(self._differences(point[None])[0]).sum(axis=0).mean(axis=0)
        state, size = self.names[variances.argmax()], variances.max() ** 0.5
        return (
            f"The plausible models disagree most on this run, above all about {state}: "
            f"by {size:.2g} times its noise{'' if self._by_readings else ' from one sample to the next'}."
        )

    def _spread(self, points: Floats) -> Floats:
        """(batch,) for points (batch, q, dimension)."""
        unique, index = np.unique(points.reshape(-1, points.shape[-1]), axis=0, return_inverse=True)
        differences = self._differences(unique).reshape(len(unique), len(self.members), -1)
        grams = (differences @ differences.swapaxes(1, 2))[index.reshape(points.shape[:2])]
        # The pending points come last and are measured first.
        grams = grams[:, ::-1]
        spread = np.trace(grams[:, 0], axis1=1, axis2=2)
        known = np.eye(len(self.members)) + grams[:, :-1].cumsum(axis=1)
        return np.asarray(spread + np.einsum("bqij,bqji->b", np.linalg.pinv(known, hermitian=True), grams[:, 1:]))

    def _differences(self, points: Floats) -> Floats:
        """(n, n_members, samples, n_names): what each member says, less the mean. It is 0 once a run has diverged."""
        space, model, noise = self.space, self.best, self.best.rig.sizes(self.names)[0]
        runs = space.schedule(points)
        if self._by_readings:
            said = np.array([runs.samples(forecast(each, model, runs, self.names)) for each in self.members]) / noise
        else:
            at = [*map(runs.samples, (forecast(model.field, model, runs, self.names), runs.controls, runs.times))]
            step = runs.times[:, -1:].repeat(space.samples, 0) / (space.samples - 1)
            said = np.array([member.slope(*at) for member in self.members])
            said *= step / np.sqrt(noise**2 + step * model.rig.process_noise(self.names) ** 2)
        if space.readable.axes:
            said = np.where(space.read(points).repeat(space.samples, axis=0), said, 0.0)
        with np.errstate(all="ignore"):
            apart = (said - said.mean(axis=0)) / len(said) ** 0.5
        apart = np.where(np.abs(apart).max(axis=(0, 2))[:, None] < 1e100, apart, 0.0)
        return apart.reshape(len(said), len(points), space.samples, -1).swapaxes(0, 1)


@dataclass(frozen=True)
class Disagreement:
    """The experiment along which an ensemble of plausible models disagrees most about ẋ.

    Attributes:
        members: How many models there are.
        source: "ensemble" fits each to its own resample of the data and the library, as Ensemble-SINDy does.
            "posterior" draws them from the fit and its rivals. Mechanisms and hidden states always use "posterior".
    """

    members: int = 24
    source: Literal["ensemble", "posterior"] = "ensemble"

    def __post_init__(self) -> None:
        object.__setattr__(self, "members", limits.count(self.members, "members", 2, 500))
        if self.source not in ("ensemble", "posterior"):
            raise ValueError(f"source is 'ensemble' or 'posterior', not {self.source!r}.")

    def build(self, situation: Situation) -> AcquisitionFunction:
        """Draw the ensemble. Until there is a model, `FIM` chooses instead."""
        if situation.fit is None:
            return FIM().build(situation)
        fit, rng = situation.fit, situation.rng
        members: Sequence[VectorField] | Floats
        if self.source == "posterior" or fit.model.structure.complete or situation.space.hidden_misses:
            members = draw(fit, rng, self.members)
        else:
            with np.errstate(all="ignore"):
                weak_form = of_runs(fit.solutions[0]).weak_form(fit.model.posterior.best)
                members, _ = EnsembleSINDy(self.members).members(fit.model.structure, weak_form, rng)
        pending = torch.tensor(situation.pending) if len(situation.pending) else None
        return EnsembleSpread(situation.space, situation.fit, members, pending)
