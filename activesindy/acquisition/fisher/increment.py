"""The FIM increment: how much an experiment would add to what is known (Bao and Kutz, Algorithm 3, line 19)."""

from collections.abc import Callable, Sequence

import numpy as np
from botorch.acquisition import AcquisitionFunction
from botorch.utils.transforms import t_batch_mode_transform
from torch import Tensor, tensor

from activesindy.acquisition.fisher.criteria import Aim
from activesindy.acquisition.gradients import differentiable
from activesindy.data.arrays import Floats

_ROUNDING = 1e-12
"""A run that nearly diverges has so much information that, without this ridge, rounding would leave it singular."""


class FIMIncrement(AcquisitionFunction):
    """M(I + I_new) − M(I), summed over aims. The q points and the pending ones are scored together.

    Args:
        aims: The aims, that of the likeliest model first.
        pending: (n_pending, dimension).
        finished: Gives the first aim's information (n_finished, k, k) in the finished experiments.
        at_once: How many points to score in one batch.
        misses: (n_misses, dimension), offsets of the points over which the gain is averaged.
    """

    def __init__(
        self,
        aims: Sequence[Aim],
        pending: Floats,
        finished: Callable[[], Floats],
        at_once: int = 64,
        misses: Floats | None = None,
    ) -> None:
        super().__init__(model=None)
        self._aims, self._finished, self._at_once = aims, finished, at_once
        self._misses = np.zeros((1, 1)) if misses is None else misses
        self.set_X_pending(tensor(pending))

    def set_X_pending(self, X_pending: Tensor | None = None) -> None:
        """Count the experiments at (n_pending, dimension) as done."""
        super().set_X_pending(X_pending)
        self._promised = [np.zeros((aim.criterion.size,) * 2) for aim in self._aims]
        if X_pending is not None and len(X_pending):
            points = X_pending.detach().cpu().double().numpy()
            with np.errstate(all="ignore"):
                self._promised = [np.nansum(aim.information(points), axis=0) for aim in self._aims]
        self._before = [float(aim.criterion(known)) for aim, known in zip(self._aims, self._promised, strict=True)]

    @t_batch_mode_transform()
    def forward(self, X: Tensor) -> Tensor:
        """Score points (batch, q, dimension) as (batch,)."""
        return differentiable(self.gain, X)

    def gain(self, points: Floats) -> Floats:
        """`forward` in NumPy."""
        return np.asarray(self._averaged(points).sum(axis=0))

    def realised(self) -> Tensor:
        """(n_finished,): what each finished experiment would gain if its measured run were to come again now."""
        finished = np.reshape(self._finished(), (-1, *self._promised[0].shape))
        return tensor(self._aims[0].criterion(self._promised[0] + finished) - self._before[0])

    def explain(self, point: Floats) -> str:
        """Why the experiment at a point (dimension,) is worth running."""
        gains = self._averaged(point[None, None])[:, 0]
        kinds = [type(aim.criterion) for aim in self._aims]
        totals = {kind: gains[[each is kind for each in kinds]].sum() for kind in kinds}
        main = max(totals, key=totals.__getitem__)
        return self._aims[kinds.index(main)].criterion.describe(float(totals[main]))

    def _averaged(self, points: Floats) -> Floats:
        """(n_aims, batch): the `_gains` on average over the misses."""
        missed = np.concatenate(points + self._misses[:, None, None])
        chunks = np.array_split(missed, 1 + len(missed) * points.shape[1] // self._at_once)
        with np.errstate(all="ignore"):  # A run may overflow. It is then scored as diverged.
            gains = np.hstack([np.zeros((len(self._aims), 0)), *(self._gains(each) for each in chunks if len(each))])
        return np.asarray(gains.reshape(len(gains), len(self._misses), len(points)).mean(axis=1))

    def _gains(self, points: Floats) -> Floats:
        """(n_aims, batch), each weighted."""
        batch, q, dimension = points.shape
        gains = np.empty((len(self._aims), batch))
        for gain, aim, promised, before in zip(gains, self._aims, self._promised, self._before, strict=True):
            new = aim.information(points.reshape(batch * q, dimension)).reshape(batch, q, *promised.shape).sum(axis=1)
            new *= 1 + _ROUNDING * np.eye(len(promised))
            finite = np.isfinite(new).all(axis=(1, 2))
            gain[~finite] = aim.weight * aim.criterion.penalty(before)
            gain[finite] = aim.weight * (aim.criterion(promised + new[finite]) - before)
        return gains
