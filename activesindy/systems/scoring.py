"""How close a model comes to known equations."""

from collections.abc import Mapping

import numpy as np
import sympy

from activesindy.discovery.model import Model
from activesindy.dynamics.expressions import parse


def largest_error(model: Model, equations: Mapping[str, str]) -> float:
    """The largest relative error of a coefficient, or infinity unless the model has exactly the true terms.

    Args:
        model: Of ODEs or of fields. Its library must hold the true terms.
        equations: The true right-hand side of each state, as text.
    """
    errors = []
    for state, text in equations.items():
        sides = model.equations[state], parse(text, model.basis.variables)
        found, true = (sympy.expand(side).as_coefficients_dict() for side in sides)
        if found.keys() != true.keys():
            return np.inf
        errors += [abs(float(found[term] / value) - 1) for term, value in true.items() if value]
    return max(errors, default=0.0)
