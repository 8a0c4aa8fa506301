"""Any gain, per unit of what the experiments cost."""

import torch
from botorch.acquisition import AcquisitionFunction
from botorch.utils.transforms import t_batch_mode_transform

from activesindy.acquisition.gradients import differentiable
from activesindy.data.arrays import Floats
from activesindy.data.space import DesignSpace


class PerCost(AcquisitionFunction):
    """A gain divided by the cost. A loss is multiplied by it, so that the cheaper of two equals always ranks higher."""

    def __init__(self, gain: AcquisitionFunction, space: DesignSpace) -> None:
        super().__init__(model=None)
        self.gain, self.space, self._log = gain, space, gain._log  # BoTorch's flag for the logarithm of a gain.

    @t_batch_mode_transform(assert_output_shape=False)
    def forward(self, X: torch.Tensor) -> torch.Tensor:
        """Score (batch, q, dimension) as (batch,)."""
        gains, costs = self.gain(X), differentiable(self._total, X)
        return gains - costs.log() if self._log else torch.where(gains > 0, gains / costs, gains * costs)

    def explain(self, point: Floats) -> str:
        """Why the experiment at a point (dimension,) is worth running."""
        reason = self.gain.explain(point) if hasattr(self.gain, "explain") else ""
        return f"It has the largest gain per cost. {reason}".strip()

    def _total(self, points: Floats) -> Floats:
        totals: Floats = self.space.costs(points.reshape(-1, points.shape[-1])).reshape(points.shape[:2]).sum(axis=1)
        return totals


def per_cost(gain: AcquisitionFunction, space: DesignSpace) -> AcquisitionFunction:
    """The gain per cost, or as it is if the space states no cost."""
    return PerCost(gain, space) if space.cost else gain
