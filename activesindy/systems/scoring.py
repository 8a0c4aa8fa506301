"""How close a model comes to known equations."""

from collections.abc import Mapping

import numpy as np

from activesindy.inference.model import Model
from activesindy.information.dynamics import coefficients


def largest_error(model: Model, equations: Mapping[str, str]) -> float:
    """The largest relative error of a coefficient, or infinity unless the model has exactly the true terms.

    Args:
        model: Of ODEs or of fields. Its library must hold the true terms.
        equations: The true right-hand side of each state, as text.
    """
    found, errors = coefficients(model, model.controls), []
    for state, true in coefficients(equations, model.basis.variables).items():
        if found[state].keys() != true.keys():
            return np.inf
        errors += [abs(found[state][term] / value - 1) for term, value in true.items() if value]
    return max(errors, default=0.0)
