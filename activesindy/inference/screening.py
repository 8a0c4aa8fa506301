"""With many states, the terms of each equation are screened apart, and only a shortlist is weighed together.

The evidence on all coefficients costs the square of their number, and a search of it the cube.
"""

from collections.abc import Sequence

import numpy as np

from activesindy.data.arrays import Floats, Mask
from activesindy.inference.selection import rank
from activesindy.likelihood.protocol import Divisible, Likelihood
from activesindy.likelihood.quadratic import Quadratic

MOST_JOINT = 700
"""Up to so many free parameters are weighed together with no screen."""
CAUTION = 2.0
"""A screen holds the other equations still, and so overrates the evidence. It is tempered by this factor."""


def shortlist(likelihood: Likelihood, values: Floats, starts: Sequence[Floats] = ()) -> Mask:
    """(n_parameters,): the free parameters of θ, and those of any set of terms that rivals it within one equation."""
    structure = likelihood.structure
    if structure.free.sum() <= MOST_JOINT or not isinstance(likelihood, Divisible):
        return structure.free
    listed = structure.active(values) | ~structure.optional
    for equation in np.unique(structure.equation[structure.optional]):
        quadratic = likelihood.quadratic_on(values, np.flatnonzero(structure.free & (structure.equation == equation)))
        listed |= rank(quadratic.tempered(CAUTION), structure, [values, *starts], values)[0].any(axis=0)
    return listed & structure.free


def screened_quadratic(likelihood: Likelihood, values: Floats, starts: Sequence[Floats] = ()) -> Quadratic:
    """The evidence about θ (n_parameters,) on its `shortlist`, for which other θ may suggest terms."""
    return listed_quadratic(likelihood, values, shortlist(likelihood, values, starts))


def listed_quadratic(likelihood: Likelihood, values: Floats, listed: Mask) -> Quadratic:
    """The evidence about θ on a shortlist (n_parameters,) that was made before."""
    if isinstance(likelihood, Divisible) and not np.array_equal(listed, likelihood.structure.free):
        return likelihood.quadratic_on(values, np.flatnonzero(listed))
    return likelihood.quadratic(values)
