"""A model as a fitted `pysindy.SINDy`."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pysindy
import sympy
from pysindy.feature_library.base import BaseFeatureLibrary, x_sequence_or_item

from activesindy.data.arrays import Floats
from activesindy.equations.basis import Basis
from activesindy.equations.expressions import spell


class BasisLibrary(BaseFeatureLibrary):
    """A PySINDy feature library with the terms of a basis."""

    def __init__(self, basis: Basis) -> None:
        self.basis = basis

    def fit(self, x: object, y: object = None) -> Self:
        self.n_features_in_, self.n_output_features_ = len(self.basis.variables), len(self.basis.terms)
        return self

    @x_sequence_or_item  # type: ignore[untyped-decorator]
    def transform(self, x: Sequence[pysindy.AxesArray]) -> list[pysindy.AxesArray]:
        return [pysindy.AxesArray(self.basis.evaluate(np.asarray(run)), run.axes) for run in x]

    def get_feature_names(self, input_features: Sequence[str] | None = None) -> list[str]:
        names = zip(self.basis.variables, input_features or self.basis.variables, strict=True)
        renamed = {sympy.Symbol(ours): sympy.Symbol(theirs) for ours, theirs in names}
        return [spell(term.xreplace(renamed)) for term in self.basis.terms]


def export(basis: Basis, coefficients: Floats) -> pysindy.SINDy:
    """A model with coefficients (n_states, n_terms) that predicts, simulates, scores, prints and can be refitted."""
    optimizer = pysindy.STLSQ()
    optimizer.coef_, optimizer.intercept_ = coefficients.copy(), 0.0
    model = pysindy.SINDy(optimizer=optimizer, feature_library=BasisLibrary(basis).fit(None))
    model.feature_names = list(basis.variables)
    model.n_features_in_, model.n_output_features_ = len(basis.variables), len(basis.terms)
    model.n_control_features_ = len(basis.inputs)
    return model
