"""The Fisher information that experiments would bring."""

import numpy as np

from activesindy.data.arrays import Floats, Ints
from activesindy.likelihood.trajectories.likelihood import TrajectoryLikelihood
from activesindy.likelihood.trajectories.preview import Prediction, Preview, RunRegression


class Rollouts:
    """Runs under θ, and what a fit would learn from their noisy readings of the shared parameters in `columns` (k,).

    Several aims may read the same batch of runs in turn, so the latest is kept.
    """

    def __init__(self, preview: Preview, values: Floats, columns: Ints) -> None:
        self.preview, self.values, self.columns = preview, values, columns
        self._prediction: tuple[Floats, Prediction] | None = None
        self._regression: tuple[Prediction, RunRegression] | None = None

    def predict(self, points: Floats) -> Prediction:
        """The runs at points (n, dimension)."""
        if self._prediction is None or not np.array_equal(points, self._prediction[0]):
            self._prediction = points.copy(), self.preview.predict(self.values, points)
        return self._prediction[1]

    def regression(self, prediction: Prediction) -> RunRegression:
        if self._regression is None or prediction is not self._regression[0]:
            self._regression = prediction, self.preview.regression(self.values, prediction, self.columns)
        return self._regression[1]

    def information(self, points: Floats) -> Floats:
        """(n, k, k): that of the runs at points (n, dimension); NaN where one diverges."""
        prediction = self.predict(points)
        return np.where(prediction.diverged[:, None, None], np.nan, self._matrix(prediction))

    def realised(self, fitted: TrajectoryLikelihood, count: int) -> Floats:
        """(count, k, k): that of the first runs of a fit, along their estimated states."""
        return np.array([self._matrix(self.preview.retrace(self.values, fitted, run))[0] for run in range(count)])

    def _matrix(self, prediction: Prediction) -> Floats:
        return self.regression(prediction).information


class ExactStateRollouts(Rollouts):
    """With ΘᵀΘ as the information, which is that of exact states and noisy derivatives, in any one equation."""

    def _matrix(self, prediction: Prediction) -> Floats:
        basis, arguments = self.preview.structure.basis, prediction.intervals.arguments
        count = len(basis.variables)
        rows = basis.evaluate(arguments[..., :count], arguments[..., count], arguments[..., count + 1 :])
        rows[np.isnan(prediction.readings).all(axis=-1) | ~np.isfinite(rows).all(axis=-1)] = 0.0
        return rows.mT @ rows
