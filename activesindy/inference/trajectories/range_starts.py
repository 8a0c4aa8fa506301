"""Where the fit of a mechanism begins: at the best optima of its open-loop runs within the ranges of its constants."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from time import monotonic
from typing import Self

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.equations.parameters import USUAL_PRIOR
from activesindy.equations.structure import Structure
from activesindy.inference.infer import MOST_OPTIMA, Start
from activesindy.inference.model import Model
from activesindy.inference.optima import NO_OPTIMA, Optima
from activesindy.inference.optimiser import Estimate, Prior, optimise
from activesindy.inference.trajectories.multistart import AGREEING, Multistart
from activesindy.inference.trajectories.open_loop import Fits
from activesindy.likelihood.trajectories.likelihood import TrajectoryLikelihood
from activesindy.likelihood.trajectories.preparation import prepare
from activesindy.likelihood.trajectories.series import Series
from activesindy.likelihood.trajectories.shooting import Shooting

AMPLE_READINGS = 200
"""From this many readings on, a warm start skips the extra random starts."""
HANDED_ON = 40.0
"""A least-squares fit whose deviance is within this of the best one's is handed on."""
ANNEALING = (30.0, 10.0, 3.0, 1.0, 0.3)
"""The process noise, as a share of the noise, in the passes that pull free runs onto chaotic data."""
_SAME = 0.02


@dataclass(frozen=True)
class Steering:
    """What the user says about the search.

    Attributes:
        guess: Values of some constants, by name or label, for one more start.
        deadline: The value of `time.monotonic` at which the search ends, finished or not.
    """

    guess: Mapping[str, float] = field(default_factory=dict)
    deadline: float = np.inf

    @classmethod
    def of(cls, guess: Mapping[str, float] | None, time_limit: float | None) -> Self:
        """From the options of `fit`. The time counts from now."""
        if time_limit is not None and not (isinstance(time_limit, Real) and time_limit > 0):
            raise ValueError(f"time_limit is a positive number of seconds, not {time_limit!r}.")
        if guess is not None and not hasattr(guess, "keys"):
            raise TypeError(f"guess gives values by name, as in {{'k': 0.3}}, not {guess!r}.")
        return cls({} if guess is None else dict(guess), monotonic() + (time_limit or np.inf))

    def check(self, structures: Sequence[Structure]) -> None:
        """Refuse what no search of these rivals could follow."""
        constants = [each for structure in structures if structure.complete for each in structure.constants]
        if self != UNSTEERED and not any(structure.complete for structure in structures):
            raise ValueError(
                "guess and time_limit steer the search for a mechanism's constants, and this is a library."
            )
        for name, value in self.guess.items():
            if not (named := [each for each in constants if name in (each.name, each.label)]):
                names = ", ".join(dict.fromkeys(each.name for each in constants)) or "none"
                raise ValueError(f"guess names {name!r}, but the constants with a range are {names}.")
            # A value that was printed or stored may have been rounded over an end.
            if not (
                isinstance(value, Real)
                and any(np.isclose(each.value(each.nearest(value)), value, atol=0) for each in named)
            ):
                low, high = named[0].low, named[0].high
                raise ValueError(f"The guess for {name} must be a number from {low:g} to {high:g}, not {value!r}.")

    def coordinates(self, structure: Structure) -> Floats:
        """(n_parameters,): those of the guess, NaN where there is none."""
        values = (self.guess.get(each.label, self.guess.get(each.name, np.nan)) for each in structure.constants)
        guessed = [each.nearest(value) for each, value in zip(structure.constants, values, strict=True)]
        return np.append(np.full(len(structure.terms), np.nan), guessed)


UNSTEERED = Steering()


def range_starts(
    structure: Structure, series: Series, earlier: Model | None, steering: Steering, rng: np.random.Generator
) -> Iterator[Iterable[Start]]:
    """Groups of starts, the cheapest first: from an earlier model, from a search, and under process noise."""
    initial = prepare(structure, series, structure.fixed)
    structure, prior = initial.structure, Prior.of(Estimate(initial, initial.structure.fixed))
    prior = prior.over(structure.is_constant[prior.columns])
    posteriors = [each for each in (earlier.posteriors if earlier else ()) if each.structure.name == structure.name]
    warm = np.array([structure.adopt(each.structure, each.best) for each in posteriors])
    # Runs are simulated side by side only if they have the same terms.
    base = warm[0] if posteriors else structure.fixed
    # Under a flat prior, fits would spend their steps on constants that hardly matter.
    narrowed = replace(prior, root=np.minimum(prior.root, USUAL_PRIOR[1]))
    multistart = Multistart(Shooting(initial, prior.columns), narrowed, base, rng, steering.deadline)
    if earlier and posteriors:
        begun = multistart.begun(np.where(structure.is_constant, warm, base))
        if initial.count < AMPLE_READINGS:
            multistart.race_as_one(Fits.joined(begun, multistart.drawn(1)))
            multistart.try_swaps()
        else:
            multistart.race_as_one(begun)
        multistart.polish(prior)
        yield _best(multistart, earlier.searches.get(structure.name, NO_OPTIMA))
    if not np.isnan(guessed := steering.coordinates(structure)).all():
        multistart.race_as_one(multistart.drawn(AGREEING, guessed))

    outcome = multistart.run()
    multistart.polish(prior)
    yield _best(multistart, optima := multistart.optima(outcome))
    # Free runs of chaos have optima without number, and no two fits find the same.
    # But a published problem's likelihood is that of its open-loop runs.
    if optima.outcome == "failed" and not structure.noise.literal:
        yield _under_process_noise(multistart, optima)


def _best(multistart: Multistart, optima: Optima) -> Iterator[Start]:
    """The distinct fits that come close to the best, under the full likelihood."""
    for index in np.unique(multistart.leaders())[:MOST_OPTIMA]:
        if (fit := multistart.fits.take(slice(index, index + 1))).cost[0] < multistart.best_cost + HANDED_ON:
            likelihood, path = _on_free_runs(multistart.shooting, fit)
            likelihood, values = replace(likelihood, states=path), fit.values[0]
            left = likelihood.shoot(values)
            sensor = np.maximum(likelihood.noise.sensor, left.noise.sensor * ~likelihood.series.hidden if left else 0.0)
            yield Start(Estimate(likelihood.with_process_share(0.0, sensor), values), optima=optima)


def _under_process_noise(multistart: Multistart, optima: Optima) -> list[Start]:
    """Fits that follow the readings. The search is finished after all if they agree, and beat the free runs."""
    begun = Fits.joined(multistart.fits.take(slice(1)), multistart.drawn(AGREEING))
    fits = [_annealed(multistart.shooting, begun.take(slice(k, k + 1))) for k in range(len(begun.cost))]
    best, *_ = fits = sorted(fits, key=lambda fit: fit.cost)
    columns = np.flatnonzero(best.structure.is_constant & best.structure.shared)
    count = sum(np.abs(fit.values - best.values)[columns].max(initial=0) < _SAME for fit in fits)
    if count > 1 and best.cost < multistart.best_cost - HANDED_ON:
        values = np.array([[best.structure.parameters[column].value(best.values[column]) for column in columns]])
        optima = Optima(optima.labels, values, np.zeros(1), np.array([count]), len(fits), "finished")
    return [Start(fit, optima=optima) for fit in fits[:MOST_OPTIMA]]


def _annealed(shooting: Shooting, fit: Fits) -> Estimate:
    """A fit from the measured path, under process noise that shrinks from large to small while that helps."""
    estimate = Estimate(_on_free_runs(shooting, fit)[0], fit.values[0])
    for share in ANNEALING:
        assert isinstance(estimate.likelihood, TrajectoryLikelihood)
        tighter = optimise(replace(estimate, likelihood=estimate.likelihood.with_process_share(share)), steps=8)
        if tighter.cost > estimate.cost:
            break
        estimate = tighter
    return estimate


def _on_free_runs(shooting: Shooting, fit: Fits) -> tuple[TrajectoryLikelihood, Floats]:
    """The likelihood whose hidden states follow the free runs of one fit, and those runs (n_rows, n_states)."""
    given, path = shooting.given, shooting.path(fit.values[0], fit.starts[0])
    path = np.where(np.isfinite(path), path, given.states)
    return prepare(given.structure, given.series, fit.values[0], path), path
