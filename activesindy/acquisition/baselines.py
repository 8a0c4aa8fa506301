"""Ways of choosing experiments that look at no data, to compare the others with."""

from dataclasses import dataclass

import numpy as np
import torch
from botorch.acquisition import AcquisitionFunction
from botorch.utils.transforms import t_batch_mode_transform

from activesindy.acquisition.protocol import Situation
from activesindy.acquisition.search.cube import avoiding, sobol_points
from activesindy.acquisition.search.region import Region
from activesindy.data.arrays import Floats

DRAWS = 256


class Drawn(AcquisitionFunction):
    """Points (n, dimension) in order of preference. The score is nearness to the first, so no search is needed."""

    def __init__(self, points: Floats, reason: str) -> None:
        super().__init__(model=None)
        self.points, self.reason = points, reason
        self.set_X_pending(None)

    @t_batch_mode_transform(assert_output_shape=False)
    def forward(self, X: torch.Tensor) -> torch.Tensor:
        """Score (batch, q, dimension) as (batch,). Each pending point has used up one of the preferred points."""
        pending = self.points[:0] if self.X_pending is None else self.X_pending.numpy(force=True)
        following = avoiding(np.roll(self.points, -len(pending), axis=0), pending)
        return -(X - torch.as_tensor(np.resize(following, X.shape[-2:])).to(X)).square().sum(dim=(-2, -1))

    def explain(self, point: Floats) -> str:
        """Where the points came from."""
        return self.reason


@dataclass(frozen=True)
class Random:
    """Experiments drawn uniformly from those that the rig allows."""

    def build(self, situation: Situation) -> Drawn:
        """Draw this round's experiment."""
        region, rng = Region.of(situation.space), situation.rng
        points = region.allowed(rng.random((DRAWS, region.dimension)))
        return Drawn(avoiding(points if len(points) else region.members(rng), situation.pending), "Drawn at random.")


@dataclass(frozen=True)
class Sobol:
    """Experiments that fill the design space evenly, along one scrambled Sobol sequence for the whole campaign."""

    def build(self, situation: Situation) -> Drawn:
        """Continue the sequence, skipping the points that the rig does not allow."""
        region = Region.of(situation.space)
        earlier = np.vstack([situation.finished, situation.pending, situation.failed])
        sequence = sobol_points(DRAWS + 8 * len(earlier), region.dimension, situation.seed)
        points = region.allowed(sequence)[len(earlier) :]
        if not len(points):
            points = region.members(situation.rng)
        return Drawn(avoiding(avoiding(points, situation.pending), earlier), "The next point of a Sobol sequence.")
