"""BoTorch's predictive entropy search, with gradients that an optimiser can follow."""

from typing import Any

import torch
from botorch.acquisition.predictive_entropy_search import qPredictiveEntropySearch
from botorch.models.model import Model
from botorch.utils.transforms import concatenate_pending_points, t_batch_mode_transform

from activesindy.acquisition.gradients import differentiable
from activesindy.data.arrays import Floats


class PredictiveEntropySearch(qPredictiveEntropySearch):
    """The information, in nats, that one observation gives about the location of a Gaussian process's maximum.

    It takes the arguments of `qPredictiveEntropySearch`, whose own gradient is NaN wherever a point is surely worse
    than a sampled optimum. Here the gradient comes from differences. The model's outcomes should be standardised
    before it is built, because BoTorch's jitter does not follow their scale.
    """

    def __init__(self, model: Model, optimal_inputs: torch.Tensor, *arguments: Any, **options: Any) -> None:
        if hasattr(model, "input_transform"):
            raise ValueError(
                "PES needs a model with no input transform, because BoTorch would apply it to the observed points "
                "twice. The points of a design space lie in the unit cube already, so leave Normalize out."
            )
        super().__init__(model, optimal_inputs, *arguments, **options)

    @concatenate_pending_points
    @t_batch_mode_transform()
    def forward(self, X: torch.Tensor) -> torch.Tensor:
        """Score (batch, q, dimension) as (batch,)."""
        return differentiable(self._information, X)

    def _information(self, points: Floats) -> Floats:
        with torch.no_grad():
            information: Floats = self._compute_information_gain(torch.tensor(points)).numpy()
        return information
