"""The step control that the regressions on a linearised likelihood share."""

from collections.abc import Callable
from typing import Protocol, TypeVar

STEPS = 10


class Progress(Protocol):
    """A fit on its way: its χ², its score, and what its next Gauss–Newton step promises."""

    @property
    def cost(self) -> float: ...

    @property
    def score(self) -> float: ...

    @property
    def gain(self) -> float: ...


Fitted = TypeVar("Fitted", bound=Progress)


def damped(best: Fitted, moved: Callable[[Fitted, float], Fitted], converged: float, bar: float) -> Fitted:
    """Take fractions of steps until one gains less than `converged`, or the score is not heading below `bar`."""
    fraction = 1.0
    for _ in range(STEPS):
        if not best.gain * fraction > converged or best.score - 2 * best.gain > bar:
            break
        if (trial := moved(best, fraction)).cost < best.cost:
            best, fraction, progress = trial, min(2 * fraction, 1.0), best.cost - trial.cost
            if progress < converged:
                break
        else:
            fraction /= 4
    return best
