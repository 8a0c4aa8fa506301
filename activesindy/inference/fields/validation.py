"""Test a field's model on snapshots that it was not fitted on."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from activesindy.inference.fields.rows import Rows
from activesindy.inference.model import Model
from activesindy.inference.prediction import Surprise

TOLERATED = 0.01
"""An error of this share of the rate of change is no surprise."""
SLACK = 1.5
"""The noise of the rows is known only to within this factor in variance."""


def field_surprise(model: Model, blocks: Sequence[Rows]) -> Surprise:
    """A χ² test of the model's equations against rows, allowing for the uncertainty of its coefficients."""
    design = np.concatenate([block.design for block in blocks])
    fields, terms = np.divmod(model.posterior.support, len(model.basis.terms))
    chi2 = 0.0
    for field, coefficients in enumerate(model.coefficients):
        each = [block.residuals(field, coefficients) for block in blocks]
        variance = np.concatenate([part.noise + part.quadrature for part in each])
        deviation = np.sqrt(variance + TOLERATED**2 * np.mean((design @ coefficients) ** 2))
        residuals = np.concatenate([part.values for part in each]) / deviation
        own = fields == field
        effects, covariance = design[:, terms[own]] / deviation[:, None], model.posterior.covariance[np.ix_(own, own)]
        pull = residuals @ effects
        shift = np.linalg.solve(np.eye(len(pull)) + covariance @ effects.T @ effects, covariance @ pull)
        chi2 += float(residuals @ residuals - pull @ shift)
    dof = len(design) * len(model.states)
    return Surprise(chi2, dof, float(chdtrc(dof, chi2 / SLACK)))
