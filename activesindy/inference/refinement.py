"""The term search in turn with the likelihood: each proposes what the other checks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from activesindy.data.arrays import Floats, Ints
from activesindy.inference.objective import Estimate, Objective
from activesindy.inference.posterior import Posterior
from activesindy.inference.preparation import Prepared
from activesindy.inference.selection import MOST_MEMBERS, WINDOW, rank, weigh
from activesindy.likelihood.evidence import Evidence

ROUNDS = 8
CHALLENGERS = 4
"""The most rivals that get a fit of their own in each round."""
MARGIN = 12.0
"""How far behind the best a rival may be, to first order, and still get one."""
FEW_READINGS = 300
"""With fewer, the noise is so uncertain that each rival must be judged by its own estimate of it."""
DENSE = (3.0, 1.0, 0.5, 0.25)
"""The model error in each pass over the whole library, as a share of the noise."""
SPARSE = (0.25, 0.12, 0.06)
"""The same for the passes that then choose terms."""
DENSE_WIDTH = 0.3
"""The prior width of a linear term in the dense passes, in units of its scale. It halves with each degree."""
_NARROW_WINDOW = 15
_EXCERPT_ROWS, _EXCERPT_PIECES = 8000, 8


@dataclass(frozen=True, eq=False)
class Outcome:
    """The best estimate, the evidence about it, and the posterior over its rivals."""

    best: Estimate
    evidence: Evidence
    posterior: Posterior


def relax(prepared: Prepared, starts: Sequence[Floats]) -> Estimate:
    """A first model, from none.

    With a large model error the likelihood is nearly a linear regression, with one optimum. Shrinking that error
    pass by pass carries the optimum over to the exact likelihood, which has many.
    """
    rows = _excerpt(len(prepared.blank.states))
    objective, sensor = prepared.objective.on(rows), prepared.blank.noise.sensor
    basis, estimate = objective.basis, replace(prepared.blank, states=prepared.blank.states[rows])
    columns = np.flatnonzero(basis.free)
    widths = (DENSE_WIDTH * objective.scale * 0.5 ** np.maximum(basis.complexity - 1, 0)).flat[columns]
    # Where the weak form needs wide windows to see through the noise, so does this.
    unit = min(1.0, _NARROW_WINDOW / prepared.weak.width)
    for share in DENSE:
        estimate = objective.step(replace(estimate, noise=objective.drifting(sensor, unit * share)), columns, widths)
    for share in SPARSE:
        estimate = replace(estimate, noise=objective.drifting(sensor, unit * share))
        best = rank(objective.evidence(estimate), basis, starts)[0][0]
        estimate, starts = objective.track(replace(estimate, coefficients=best)), [best]
    if len(rows) < len(prepared.blank.states):
        return prepared.objective.track(replace(estimate, states=prepared.blank.states), passes=3)
    return estimate


def refine(objective: Objective, estimate: Estimate, starts: Sequence[Floats] = (), *, retune: bool = True) -> Outcome:
    """Search about the estimate, fit the likeliest rivals, and move to the winner until it stays.

    Args:
        objective: The data and the library.
        estimate: Where to begin.
        starts: Coefficients (n_states, n_terms) whose terms are worth trying too.
        retune: Whether to estimate the noise, or keep that of the estimate.
    """
    settle = objective.retune if retune else objective.polish
    best, former = settle(estimate), set()
    while True:
        former.add(terms := _terms(best.coefficients))
        evidence = objective.evidence(best)
        members, scores = rank(evidence, objective.basis, [best.coefficients, *starts])
        own = min((s for m, s in zip(members, scores, strict=True) if _terms(m) == terms), default=np.inf)
        fitted = _challenge(
            objective, best, members, scores - own, retune and objective.series.measured.sum() < FEW_READINGS
        )
        winner = min([best, *fitted], key=lambda rival: rival.score)
        if _terms(winner.coefficients) in former or len(former) == ROUNDS:
            break
        best, starts = settle(winner), list(members[:4])

    # A rival's own fit outranks the first-order score. One that would still win counts as a tie.
    gaps = {_terms(member): (score - own, member) for member, score in zip(members, scores, strict=True)}
    gaps |= {_terms(rival.coefficients): (rival.score - best.score, rival.coefficients) for rival in fitted}
    gaps.pop(terms, None)
    rivals = sorted(((max(gap, 0.0), member) for gap, member in gaps.values() if gap < WINDOW), key=lambda r: r[0])
    kept_gaps, kept = zip(*[(0.0, best.coefficients), *rivals][:MOST_MEMBERS], strict=True)
    return Outcome(best, evidence, weigh(evidence, objective.basis, np.array(kept), np.array(kept_gaps)))


def _challenge(objective: Objective, best: Estimate, members: Floats, gaps: Floats, retune: bool) -> list[Estimate]:
    """Fit the rivals that come close to first order, until one wins clearly."""
    fitted: list[Estimate] = []
    for member, gap in zip(members[gaps < MARGIN], gaps[gaps < MARGIN], strict=True):
        changes = np.count_nonzero((member != 0) != (best.coefficients != 0))
        # A loser that differs by one term is too near for the linearisation to mislead.
        if changes > 1 or (changes == 1 and gap < 0):
            rival = objective.polish(replace(best, coefficients=member), bar=best.score + WINDOW)
            fitted.append(objective.retune(rival) if retune and rival.score < best.score + WINDOW else rival)
            if len(fitted) == CHALLENGERS or fitted[-1].score < best.score - MARGIN:
                break
    return fitted


def _terms(coefficients: Floats) -> bytes:
    return coefficients.astype(bool).tobytes()


def _excerpt(n_rows: int) -> Ints:
    """All rows, or stretches spread evenly over a long recording."""
    firsts = np.linspace(0, max(n_rows - _EXCERPT_ROWS // _EXCERPT_PIECES, 0), _EXCERPT_PIECES).astype(int)
    stretches = firsts[:, None] + np.arange(_EXCERPT_ROWS // _EXCERPT_PIECES)
    return stretches.ravel() if n_rows > _EXCERPT_ROWS else np.arange(n_rows)
