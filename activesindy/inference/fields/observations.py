"""Snapshots of fields as `infer` sees them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from activesindy.data.findings import Finding
from activesindy.equations.structure import Structure
from activesindy.inference.fields.doubts import collinear_terms, unchecked_growth
from activesindy.inference.infer import Fit, Start, infer, solve
from activesindy.inference.model import Kind, Model
from activesindy.inference.optimiser import Estimate
from activesindy.inference.search import Solution, choose_terms
from activesindy.inference.selection import select
from activesindy.likelihood.fields.integrals import Integrals
from activesindy.likelihood.fields.likelihood import FieldLikelihood
from activesindy.likelihood.fields.regression import closest_fit, dense_fit


@dataclass(frozen=True, eq=False)
class Snapshots:
    """Runs of fields on one grid, for the one structure whose terms were integrated.

    Attributes:
        integrals: Their rows.
        careful: Whether the search starts from the closest fit that the library allows. None until that has been tried.
    """

    integrals: Integrals
    careful: bool | None = None
    kind: ClassVar[Kind] = "field"

    def moves(self, structure: Structure) -> tuple[()]:
        return ()

    def starts(self, structure: Structure, guess: Model | None, rng: np.random.Generator) -> Iterator[Iterable[Start]]:
        yield [self._start(structure)]

    def revised(self, best: Solution) -> tuple[Self, Structure] | None:
        missed = _missed(best)
        if self.careful is not None or not missed or (best.residuals.acceptable and not any(_collinear_terms(best))):
            return None
        # A poor start makes the rows look noisy, which weakens the evidence that would mend it.
        other, structure = replace(self, careful=True), best.estimate.structure
        estimate, hints, _ = other._start(structure)
        return (other, structure) if _missed(choose_terms(estimate, hints).solution()) < missed else None

    def extra_covariance(self, best: Solution) -> float:
        return 0.0

    def findings(self, best: Solution) -> Iterator[Finding]:
        yield from _collinear_terms(best)
        yield from unchecked_growth(self.integrals.form, best.estimate.structure.coefficients(best.estimate.values))

    def _start(self, structure: Structure) -> Start:
        """The terms that are best under the noise of a fit of all terms."""
        dense = structure.flat((closest_fit if self.careful else dense_fit)(structure, self.integrals.rows))
        likelihood = FieldLikelihood.about(structure, self.integrals, dense)
        values = select(likelihood.quadratic(dense), likelihood.structure).best
        return Start(Estimate(likelihood.at(values), values))


def discover_fields(integrals: Integrals) -> Fit:
    """Select among the terms that some runs were integrated for, and judge the result. Nothing in it is random."""
    return infer([integrals.form.structure], Snapshots(integrals), rng=np.random.default_rng(0))


def solve_fields(integrals: Integrals) -> Estimate:
    """The best fit of `discover_fields` with no verdict, and with the noise of its own coefficients."""
    best = solve([integrals.form.structure], Snapshots(integrals), None, np.random.default_rng(0))[1][0]
    return replace(best.estimate, likelihood=of_fields(best).at(best.estimate.values))


def of_fields(solution: Solution) -> FieldLikelihood:
    """The likelihood of a solution that was fitted to fields."""
    assert isinstance(solution.estimate.likelihood, FieldLikelihood)
    return solution.estimate.likelihood


def _missed(solution: Solution) -> float:
    return sum(equation.missed() for equation in of_fields(solution).equations)


def _collinear_terms(solution: Solution) -> Iterator[Finding]:
    likelihood, residuals = of_fields(solution), solution.residuals
    for row, equation in enumerate(likelihood.at(solution.estimate.values).equations):
        if not residuals.large[row]:
            yield from collinear_terms(likelihood.integrals.form.structure, row, equation, residuals.tested)
