"""The FIM increment: how much an experiment would add to what is known (Bao and Kutz, Algorithm 3, line 19)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from botorch.acquisition import AcquisitionFunction
from botorch.utils.transforms import t_batch_mode_transform
from torch import Tensor, tensor

from activesindy.acquisition.criteria import Criterion
from activesindy.acquisition.gradients import differentiable
from activesindy.data.arrays import Floats


@dataclass(frozen=True)
class Foresight:
    """What one model predicts of experiments.

    Attributes:
        information: From points (n, dimension) to their information (n, k, k); NaN where the model diverges.
        weight: The model's probability, up to a factor.
    """

    information: Callable[[Floats], Floats]
    weight: float = 1.0


class FIMIncrement(AcquisitionFunction):
    """M(I + I_new) − M(I), averaged over models. The q points and the pending ones are scored together.

    Args:
        criterion: M, with I built in.
        models: The models, the likeliest first.
        pending: (n_pending, dimension).
        finished: Gives the information (n_finished, k, k) in the finished experiments.
        at_once: How many points to score in one batch.
    """

    def __init__(
        self,
        criterion: Criterion,
        models: Sequence[Foresight],
        pending: Floats,
        finished: Callable[[], Floats],
        at_once: int = 64,
    ) -> None:
        super().__init__(model=None)
        self._criterion, self._models, self._finished, self._at_once = criterion, models, finished, at_once
        self.set_X_pending(tensor(pending))

    def set_X_pending(self, X_pending: Tensor | None = None) -> None:
        """Count the experiments at (n_pending, dimension) as done."""
        super().set_X_pending(X_pending)
        self._promised = np.zeros((len(self._models), self._criterion.size, self._criterion.size))
        if X_pending is not None and len(X_pending):
            points = X_pending.detach().cpu().double().numpy()
            self._promised += [np.nansum(model.information(points), axis=0) for model in self._models]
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
        finished = np.reshape(self._finished(), (-1, *self._promised[0].shape))
        return tensor(self._criterion(self._promised[0] + finished) - self._before[0])

    def explain(self, point: Floats) -> str:
        """Why the experiment at a point (dimension,) is worth running."""
        return self._criterion.describe(float(self.gain(point[None, None])[0]))

    def _gain(self, points: Floats) -> Floats:
        batch, q, dimension = points.shape
        gains = np.empty((len(self._models), batch))
        for gain, model, promised, before in zip(gains, self._models, self._promised, self._before, strict=True):
            new = model.information(points.reshape(batch * q, dimension)).reshape(batch, q, *promised.shape).sum(axis=1)
            sound = np.isfinite(new).all(axis=(1, 2))
            gain[~sound] = self._criterion.penalty(before)
            gain[sound] = self._criterion(promised + new[sound]) - before
        return np.asarray(np.average(gains, axis=0, weights=[model.weight for model in self._models]))
