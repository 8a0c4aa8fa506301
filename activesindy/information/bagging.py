"""What resampling does to the spectrum of the FIM."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats, Ints
from activesindy.information.fisher import Data, regression
from activesindy.information.uncertainty import spectrum


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """Resamples of one set of data.

    Attributes:
        counts: (n_resamples, n_samples), how often each sample was drawn. Use them as weights to fit a resample.
        fims: (n_resamples, n_terms, n_terms), ΘᵀΘ of each resample. Their expectation is that of the whole data.
    """

    counts: Ints
    fims: Floats


def bootstrap(
    data: Data, library: object, *, resamples: int = 200, seed: int | np.random.Generator = 0, time: str | None = "t"
) -> Bootstrap:
    """Draw the samples with replacement, and form each resample's FIM.

    Args:
        data: An array (n_samples, n_variables), a DataFrame, or a list of runs.
        library: As for `fisher_information`.
        resamples: How many resamples to draw.
        seed: The random seed of the resamples.
        time: The name of a DataFrame's time column, or None if it has none.
    """
    if resamples < 1:
        raise ValueError(f"resamples must be at least 1, but got {resamples!r}.")
    rows, _ = regression(data, library, time)
    counts = np.random.default_rng(seed).multinomial(len(rows), np.full(len(rows), 1 / len(rows)), resamples)
    return Bootstrap(counts, np.stack([(rows.T * weights) @ rows for weights in counts]))


def angular_spread(fims: ArrayLike) -> Floats:
    """The root-mean-square angle, in radians, between the leading eigenvectors of FIMs and their mean axis.

    FIMs (..., n_resamples, k, k) give (...). An eigenvector has no sign, so no angle exceeds π/2.
    """
    directions = _leading(fims)
    return np.asarray(np.sqrt(np.mean(_angles(directions, _mean_axis(directions)) ** 2, axis=-1)))


def diverse_resamples(fims: ArrayLike, count: int) -> Ints:
    """Choose `count` of the FIMs (n_resamples, k, k) whose leading eigenvectors lie far apart.

    The first lies furthest from their mean axis, and each later one furthest from all those chosen before it.

    Returns:
        (count,), their indices in the order of choice.
    """
    directions = _leading(fims)
    if directions.ndim != 2 or not 1 <= count <= len(directions):
        raise ValueError(
            f"Cannot choose {count!r} from FIMs of shape {np.shape(fims)}: expected (at least that, k, k)."
        )
    chosen = [_angles(directions, _mean_axis(directions)).argmax()]
    nearest = np.full(len(directions), np.inf)
    while len(chosen) < count:
        nearest = np.minimum(nearest, _angles(directions, directions[chosen[-1]]))
        nearest[chosen[-1]] = -np.inf
        chosen.append(nearest.argmax())
    return np.array(chosen, dtype=np.int64)


def _leading(fims: ArrayLike) -> Floats:
    if np.ndim(fims) < 3:
        raise ValueError(f"Expected FIMs (n_resamples, k, k), as in bootstrap(...).fims, but got {np.shape(fims)}.")
    return spectrum(fims)[1][..., 0]


def _mean_axis(directions: Floats) -> Floats:
    return spectrum(directions.mT @ directions)[1][..., 0]


def _angles(directions: Floats, axis: Floats) -> Floats:
    """The angles (..., n) between unit directions (..., n, k) and an axis (..., k). Arccos would lose small ones."""
    along = directions @ axis[..., None]
    across = np.linalg.norm(directions - along * axis[..., None, :], axis=-1)
    return np.asarray(np.arctan2(across, np.abs(along[..., 0])))
