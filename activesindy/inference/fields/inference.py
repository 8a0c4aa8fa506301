"""From rows of the weak form to a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from activesindy.data.arrays import Floats, Mask
from activesindy.data.findings import Finding
from activesindy.equations.basis import Basis
from activesindy.equations.structure import Structure
from activesindy.inference.checks import conclude
from activesindy.inference.infer import Fit
from activesindy.inference.model import Model
from activesindy.inference.posterior import Posterior
from activesindy.inference.selection import select
from activesindy.likelihood.evidence import Evidence
from activesindy.likelihood.fields.doubts import Ranges, stand_ins, unchecked_growth
from activesindy.likelihood.fields.equation import MISFIT, Equation, combine, linearise
from activesindy.likelihood.fields.regression import dense_fit
from activesindy.likelihood.fields.rows import Rows
from activesindy.likelihood.fields.weak import WeakForm

_SOUNDEST = 0.25
_DENSE_PASSES = 3
_MOST_PASSES = 12


@dataclass(frozen=True, eq=False)
class FieldFit(Fit):
    """A model of fields, with what it takes to design the next run.

    Attributes:
        form: The library on the grid.
        runs: The rows of each run's blocks.
    """

    form: WeakForm
    runs: Sequence[list[Rows]]

    @classmethod
    def of(cls, form: WeakForm, runs: Sequence[list[Rows]]) -> Self:
        """Fit the rows of some runs."""
        blocks = [rows for run in runs for rows in run]
        model = infer(form, blocks)
        return cls(model, (), form, runs)

    @cached_property
    def evidence(self) -> Evidence:
        return combine(linearise([rows for run in self.runs for rows in run], self.model.coefficients))


class _Outcome(NamedTuple):
    """The end of one search. For each field: its equation, the share of its rate that is missed, and its stand-ins."""

    posterior: Posterior
    equations: list[Equation]
    missed: Floats
    stand_ins: list[list[str]]


def infer(form: WeakForm, blocks: Sequence[Rows]) -> Model:
    """Select the terms and judge the result, given the rows of one or more blocks."""
    basis, extents = form.basis, np.array([block.extent for block in blocks])
    tested = {name: (extents[:, row, 0].min(), extents[:, row, 1].max()) for row, name in enumerate(form.ranged)}
    outcome = _search(basis, blocks, dense_fit(basis, blocks), tested)
    beyond_library = np.zeros(len(basis.states), dtype=bool)
    # A slight misfit is taken for an error of the grid, unless the terms that leave it are in doubt anyway.
    if outcome.missed.max() > (0.0 if any(outcome.stand_ins) else MISFIT):
        # A poor start blunts the evidence that would mend it. Try again from the best that the whole library can do.
        dense = dense_fit(basis, blocks, _SOUNDEST)
        for _ in range(_DENSE_PASSES):
            dense = _posterior_mean(basis, combine(linearise(blocks, dense)))
        outcome = min(outcome, _search(basis, blocks, dense, tested), key=lambda each: each.missed.sum())
        beyond_library = np.array([equation.missed() > 0 for equation in linearise(blocks, dense)])

    misfits, doubts = _findings(basis, outcome, beyond_library)
    doubts += unchecked_growth(form, outcome.posterior.field.coefficients)
    levels = np.sqrt(np.mean([block.noise**2 for block in blocks], axis=0))
    noise = dict(zip(basis.states, levels.tolist(), strict=True))
    found = [
        *(Finding("unexplained", "misfit", note) for note in misfits),
        *(Finding("field", "doubt", note) for note in doubts),
    ]
    return conclude(outcome.posterior, found, tested, noise, "field")


def _findings(basis: Basis, outcome: _Outcome, beyond_library: Mask) -> tuple[list[str], list[str]]:
    """The misfits and the doubts, given the fields (n_fields,) that even the whole library fails to explain."""
    misfits, doubts = [], []
    for name, equation, missed, rivals, beyond in zip(basis.states, *outcome[1:], beyond_library, strict=True):
        missing = f"The equation for {name} misses {missed:.0%} of its rate of change, beyond what noise explains."
        if missed > MISFIT and beyond:
            misfits.append(
                f"{missing} A term is missing from the library, or the grid or the snapshots are too coarse, or the "
                "data have outliers."
            )
        elif missed > MISFIT:
            doubts.append(f"{missing} More terms would explain that, but the data do not say which.")
        elif not equation.moves():
            doubts.append(f"{name} hardly changes beyond its noise, so the data say little about its equation.")
        else:
            doubts += rivals
    return misfits, doubts


def _search(basis: Basis, blocks: Sequence[Rows], coefficients: Floats, tested: Ranges) -> _Outcome:
    """Select terms and linearise about them, until neither changes."""
    equations = linearise(blocks, coefficients)
    for attempt in range(_MOST_PASSES):
        posterior = select(combine(equations), Structure(basis), [coefficients.ravel()] if attempt else [])
        converged, coefficients = _agrees(posterior, coefficients), posterior.field.coefficients
        equations = linearise(blocks, coefficients)
        if converged:
            break
    rivals = [stand_ins(basis, row, equation, tested) for row, equation in enumerate(equations)]
    return _Outcome(posterior, equations, np.array([equation.missed() for equation in equations]), rivals)


def _agrees(posterior: Posterior, previous: Floats) -> bool:
    """Whether a pass kept the terms, and moved no coefficient by a tenth of its standard error."""
    steps = (posterior.best - previous.ravel())[posterior.support]
    return np.array_equal(posterior.support, np.flatnonzero(previous)) and all(np.abs(steps) <= posterior.errors / 10)


def _posterior_mean(basis: Basis, evidence: Evidence) -> Floats:
    """(n_fields, n_terms): the posterior mean with every free term present."""
    evidence, columns, coefficients = evidence.resolvable(), np.flatnonzero(basis.free), basis.fixed.copy()
    scale = evidence.scale.ravel()[columns]
    vector = (evidence.vector - evidence.information @ basis.fixed.ravel())[columns]
    coefficients.put(columns, scale * np.linalg.solve(evidence.precision(columns), scale * vector))
    return coefficients
