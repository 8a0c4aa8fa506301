"""The rival of every form: a smooth law that no family holds, which enough terms can imitate closely.

That law is a Chebyshev series whose coefficients are independent and fall off geometrically. It has many more numbers
than a form, but pays nothing for choosing them. A true form therefore beats it, and an imitation as a rule does not.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.linalg import khatri_rao

from activesindy.data.findings import Code, Finding
from activesindy.inference.forms.contexts import Rest
from activesindy.inference.forms.regression import FormRegression
from activesindy.inference.forms.rivals import settling_odds
from activesindy.inference.prior import departure_penalty
from activesindy.inference.search import Solution
from activesindy.likelihood.gaussian import inverse
from activesindy.likelihood.protocol import Extensible
from activesindy.likelihood.quadratic import PRIOR_WIDTH

MOST_VARIABLES = 2
"""A law of more takes so many terms to imitate that rival forms abound."""
_ORDERS = np.arange(9)
_SPECTRA = (1.0 * (_ORDERS < 2), *(decay**_ORDERS for decay in (0.25, 0.5)))
"""The deviation of each order along one variable, in which the law is linear, gently curved or strongly curved."""


def imitations(best: Solution) -> Iterator[Finding]:
    """Name the equations with shapes that do not lead the smooth law by the odds which settle a form."""
    estimate, structure = best.estimate, best.estimate.structure
    if structure.hidden or not (structure.growing and structure.shaped and isinstance(estimate.likelihood, Extensible)):
        return
    regression = FormRegression(estimate, best.residuals.autocorrelation_time)
    fitted = regression.fit(regression.draft_of(estimate))
    margin = 2 * np.log(settling_odds(structure, estimate.values))
    for equation in dict.fromkeys(term.equation for term in fitted.draft.terms):
        rest, state = Rest(regression, fitted, equation), structure.states[equation]
        names = [name for name in regression.grammar.names if name in rest.variables]
        if not 0 < len(names) <= MOST_VARIABLES or structure.cells(structure.fixed != 0)[equation].any():
            continue
        if _smooth_score(regression, rest, names) < rest.solve(rest.contexts[:1])[2][0] + margin:
            message = (
                f"The terms for {state} may only approximate a law that the search cannot build, since a smooth "
                f"function of {' and '.join(names)} explains the data about as well. Do not extrapolate them."
            )
            yield Finding(Code.POSSIBLE_DISCREPANCY, "doubt", message, (state, *names))


def _smooth_score(regression: FormRegression, rest: Rest, names: Sequence[str]) -> float:
    """That of the series in place of an equation's terms, as `Rest.solve` would give it."""
    variables = map(regression.variables.__getitem__, names)
    scaled = (np.interp(x, (x.min(), x.max()), (-1, 1)) for x in variables)
    tables = (np.asarray(chebvander(x, _ORDERS[-1]), dtype=float).T for x in scaled)
    columns = regression.regressors(reduce(khatri_rao, tables).T, rest.equation) / PRIOR_WIDTH
    settled, target = rest.directions[:, : rest.n_settled], rest.directions[:, -1]
    taken = settled.T @ columns
    gram, score = columns.T @ columns - taken.T @ taken, target @ columns
    scores = []
    for spectra in product(_SPECTRA, repeat=len(names)):
        sizes = reduce(np.kron, spectra)
        covariance, log_determinant = inverse(gram * np.outer(sizes, sizes))
        scores.append(log_determinant - (sizes * score) @ covariance @ (sizes * score))
    return float(departure_penalty(1, 1) - 2 * (np.logaddexp.reduce(-np.array(scores) / 2) - np.log(len(scores))))
