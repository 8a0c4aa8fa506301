"""What an experiment is worth before there are any data."""

import numpy as np

from activesindy import information
from activesindy.acquisition.fisher.criteria import Aim, RelativeError, Spectral
from activesindy.acquisition.fisher.goals import toward_goal
from activesindy.acquisition.fisher.matrices import Rollouts
from activesindy.acquisition.protocol import Situation
from activesindy.acquisition.search.cube import sobol_points
from activesindy.data.arrays import Floats
from activesindy.equations.structure import Structure
from activesindy.likelihood.trajectories.preview import Preview

INSET = 0.2
"""The first start keeps about this share of each half-range away from the edge."""
DRAWS = 4
"""How many sets of constants stand for the ranges, over all rivals."""
_PROBES = 8


def before_any_model(situation: Situation) -> list[Aim]:
    """Aim at a mechanism's constants throughout their ranges, or else at a library's terms."""
    rivals = [each for each in situation.structures if each.complete and (each.is_constant & each.shared).any()]
    aims = [aim for structure in rivals for aim in _over_ranges(situation, structure, max(DRAWS // len(rivals), 1))]
    return aims or [_at_terms(situation)]


def _over_ranges(situation: Situation, structure: Structure, count: int) -> list[Aim]:
    space, rng = situation.space, situation.rng
    # Users put what they expect in the middle of a range, and leave room on both sides.
    draws = sobol_points(count, len(structure.constants), rng) - 0.5
    probes, criterion, aims = sobol_points(_PROBES, space.dimension, rng), RelativeError.of_ranges(structure), []
    for values in structure.at(draws):
        if preview := Preview.guessed(space, structure, values, probes):
            runs = Rollouts(preview, values, criterion.columns)
            aims.append(Aim(toward_goal(criterion, preview, values), runs.information, 1 / DRAWS))
    return aims


def _at_terms(situation: Situation) -> Aim:
    """Nothing can be rolled out yet, so the terms are scored at the start, under each level of the inputs."""
    space, structure = situation.space, situation.structures[0]
    numbers, others = structure.numbers(structure.fixed), len(structure.states) - len(space.states)

    def terms(points: Floats) -> Floats:
        start, levels, _ = space.settings(points)
        states = np.repeat(np.pad(start, ((0, 0), (0, others)))[:, None], space.segments, axis=1)
        values = structure.basis.evaluate(np.concatenate([states, levels], axis=-1), space.switches, numbers)
        return np.nan_to_num(values, posinf=0.0, neginf=0.0)

    size = np.sqrt(np.mean(terms(sobol_points(64, space.dimension, situation.rng)) ** 2, axis=(0, 1)))

    def predict(points: Floats) -> Floats:
        rows = terms(points) / np.where(size > 0, size, 1.0)
        # A run from the very edge is the likeliest to be too fast, or to leave a state at zero for good.
        edge = np.abs(2 * points[:, : space.starts.free.sum()] - 1) - (1 - INSET)
        # Nothing is known of the time scale, so the middle of the durations is the least wrong.
        # A network is the exception: its fastest reactions hide all others until they are known.
        edge = np.hstack([edge, np.abs(points[:, space.is_duration] - (0.0 if structure.network else 0.5))])
        discount: Floats = np.exp(-100 * np.sum(np.maximum(edge, 0) ** 2, axis=1))
        return rows.mT @ rows * discount[:, None, None]

    wording = "With no model yet, these settings make the library's terms large and unlike each other."
    return Aim(Spectral(information.log_determinant, np.eye(len(size)), np.ones(len(size)), wording), predict)
