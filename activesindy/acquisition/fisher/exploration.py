"""What an experiment is worth for showing the reactions that a network's model lacks.

No rollout of the model can say that: it expects nothing of a short run, though only that would show a fast reaction.
So the aim is a D-optimal design of the starts and inputs, on each of three time scales.
"""

import numpy as np

from activesindy import information
from activesindy.acquisition.fisher.criteria import Aim, Spectral
from activesindy.acquisition.protocol import Situation
from activesindy.data.arrays import Floats

WEIGHTS = (0.5, 3.0)
"""What the aim counts for once the model explains the data, and until then."""
_WORDING = "Its initial state and duration are unlike those so far, so it may reveal reactions that the model lacks."


def exploration(situation: Situation) -> list[Aim]:
    """The aim for a network whose reactions are sought, once there is a model."""
    if not (situation.fit and situation.structures[0].rules):
        return []
    space, best = situation.space, situation.fit.solutions[0]
    knobs = space.starts.free.sum() + space.segments * space.inputs.free.sum()
    size = 3 * (2 * knobs + 1)

    def predict(points: Floats) -> Floats:
        # The curved term brings in levels between absent and highest, at which a rate law shows its shape.
        levels = np.hstack(
            [points[:, :knobs], 3 * points[:, :knobs] * (1 - points[:, :knobs]), np.ones((len(points), 1))]
        )
        scales = np.maximum(1 - 2 * np.abs(points[:, space.is_duration].sum(axis=1)[:, None] - [0, 0.5, 1]), 0)
        rows = (np.sqrt(scales)[:, :, None] * levels[:, None]).reshape(len(points), size)
        return np.asarray(rows[:, :, None] * rows[:, None])

    known = np.eye(size) + predict(situation.finished).sum(axis=0)
    weight = WEIGHTS[best.estimate.likelihood.has_process_noise or not best.residuals.acceptable]
    return [Aim(Spectral(information.log_determinant, known, np.ones(size), _WORDING), predict, weight)]
