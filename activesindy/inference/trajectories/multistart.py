"""The global search over the ranges of the constants: many short fits, of which the better go on."""

from dataclasses import dataclass, field
from itertools import combinations
from time import monotonic

import numpy as np
import scipy  # It loads scipy.stats, which is slow, on first use.

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.inference.optima import DISTINCT, Optima, Outcome
from activesindy.inference.optimiser import Prior
from activesindy.inference.trajectories.open_loop import Fits, batches, descend
from activesindy.likelihood.trajectories.shooting import Shooting

AGREEING = 3
"""So many independent starts must reach the best optimum."""
STARTS = (12, 32)
"""The fewest and the most fresh starts in a round. In between, there is one for each decade of the ranges."""
DRAWS = 8
"""Each start is the best of so many draws, by one open-loop run each."""
HALVINGS = (5, 8)
"""The steps after which the worse half of a round's fits is dropped."""
STAGE, MOST_STAGES = 12, 12
"""The others go on in stages of so many steps, while they are heading for the best."""
PATIENCE = 4.0
"""A fit is heading there if so many stages like its last would get it there."""
DECADES_PER_ROUND, ROUNDS = 4.0, (4, 30)
"""The search fails after one round for so many decades of the ranges, within these limits."""
MOST_WORK = 600_000
"""Within them, it is also limited to so many derivatives of a state in a row, counted once for each round."""
IDLE_DECADES, MOST_CONFIRMATIONS = 12.0, 3
"""Agreement must last one further round for so many decades that the best fit leaves open, up to this many rounds."""
REDRAWN = (0.1, 0.4)
"""The least and the greatest share of its constants that are drawn anew to vary a fit."""
SWAPS = 4
"""How many exchanges of two constants are fitted."""
_SAME, _SAME_COST = 1e-3, 2.0
_IDLE = 0.15
_SCREENED_ROWS = 240
_LOST = 1e4


@dataclass(eq=False)
class Multistart:
    """A search under way.

    Attributes:
        shooting: The data, at the precision that the best fit so far calls for.
        prior: That of the constants.
        base: (n_parameters,), a θ with the coefficients that all fits have.
        rng: Draws the starts.
        deadline: The value of `time.monotonic` after which no further steps are begun.
        fits: Those that were not dropped early, the best first.
        origins: (n_fits,), the independent start that each descends from.
        tried: How many independent starts there were.
    """

    shooting: Shooting
    prior: Prior
    base: Floats
    rng: np.random.Generator
    deadline: float = np.inf
    fits: Fits = field(init=False)
    origins: Ints = field(init=False)
    tried: int = 0

    def __post_init__(self) -> None:
        self.fits, self.origins = self.begun(self.base[None]).take(slice(0)), np.arange(0)

    @property
    def best_cost(self) -> float:
        return float(self.fits.cost.min(initial=np.inf))

    @property
    def same(self) -> float:
        """Fits whose costs differ by less are equally good."""
        return max(_SAME_COST, 0.01 * self.shooting.given.count)

    @property
    def out_of_time(self) -> bool:
        return monotonic() > self.deadline

    def begun(self, values: Floats) -> Fits:
        """Fits from θ (batch, n_parameters), and from the first readings."""
        return Fits.at(values, self.shooting.first_states)

    def run(self) -> Outcome:
        """Search in rounds until independent starts agree, and further rounds find nothing better."""
        decades, (n_rows, n) = self._decades().sum(), self.shooting.given.states.shape
        affordable = MOST_WORK / (n_rows * n * (n + len(self.shooting.columns)))
        size = int(np.clip(decades, *STARTS))
        rounds = int(np.clip(min(decades / DECADES_PER_ROUND, affordable), *ROUNDS))
        quiet = 0
        for count in range(rounds):
            before = self.best_cost
            self.race(self.drawn(size), *self._varied(size * (count > 0) * 2 // 3))
            if self.best_cost < before - self.same:
                self.try_swaps()
            quiet = 0 if self.best_cost < before - self.same else quiet + 1
            if self.out_of_time:
                return "cut off"
            if self._agreed() and quiet >= self._confirmations():
                return "finished"
        return "finished" if self._agreed() else "failed"

    def race(self, fresh: Fits, varied: Fits | None = None, origins: Ints | None = None) -> None:
        """Fit independent starts, and others that descend from `origins` (batch,), by successive halving."""
        fits, own = fresh, self.tried + np.arange(len(fresh.cost))
        self.tried += len(own)
        independent = own
        if varied is not None and origins is not None:
            fits, own = Fits.joined(fresh, varied), np.append(own, origins)
        for stage, steps in enumerate([*HALVINGS, *[STAGE] * MOST_STAGES]):
            if not len(own):
                break
            before, fits = fits.cost, descend(self.shooting, self.prior, fits, steps)
            best, progress = min(self.best_cost, fits.cost.min()), before - fits.cost
            ended = fits.converged | (np.abs(progress) < 0.02 * self.same)
            if stage < len(HALVINGS):
                # Fresh starts do not compete with those that had a head start.
                going = _better_half(fits.cost, ~ended & np.isin(own, independent), AGREEING + 1)
                going |= _better_half(fits.cost, ~ended & ~np.isin(own, independent), 2)
            else:
                going = ~ended & (fits.cost - PATIENCE * progress < best + self.same)
            if self._refine(fits):
                going |= fits.cost < best + self.same
            going &= not self.out_of_time and stage + 1 < len(HALVINGS) + MOST_STAGES
            kept = ~going & np.isfinite(fits.cost) & (ended | (stage >= len(HALVINGS)) | (fits.cost == best))
            self._keep(fits._replace(converged=ended).take(kept), own[kept])
            fits, own = fits.take(going), own[going]

    def race_as_one(self, fits: Fits, origin: int | None = None) -> None:
        """Fit starts that count as one: a new one, or that of an `origin`."""
        origin, self.tried = (self.tried, self.tried + 1) if origin is None else (origin, self.tried)
        self.race(fits.take(slice(0)), fits, np.full(len(fits.cost), origin))

    def drawn(self, count: int, given: Floats | float = np.nan) -> Fits:
        """The best of many draws of the constants that are NaN in `given` (n_parameters,), and of hidden starts."""
        shooting, structure = self.shooting, self.shooting.given.structure
        n, size = len(structure.states), 2 ** int(np.ceil(np.log2(DRAWS * count)))
        units = scipy.stats.qmc.Sobol(len(structure.constants) + n, rng=self.rng).random(size)
        values = np.tile(self.base, (size, 1))
        values[:, structure.is_constant] = 2 * units[:, n:] - 1
        values = np.where(np.isnan(given), values, given)
        # Nothing is known of such a start but the size of the readings, so it is tried from far below that to above.
        factors = np.sinh(8 * units[:, None, :n] - 2) / 20
        unknown = shooting.unknown_starts & shooting.given.series.hidden[:n]
        return self._screened(Fits.at(values, shooting.first_states * np.where(unknown, factors, 1.0)), count)

    def try_swaps(self) -> None:
        """Fit the best with two constants exchanged, for the likeliest pairs.

        Rates that can trade places, as those of two steps in a row can, are the usual cause of a second optimum.
        """
        if not len(self.origins):
            return
        structure, best, swaps = self.shooting.given.structure, self.fits.values[0], []
        columns = self.shooting.columns[~self.shooting.closed_form & structure.shared[self.shooting.columns]]
        numbers = {column: float(structure.parameters[column].value(best[column])) for column in columns}
        for pair in combinations(columns, 2):
            exchanged = [(structure.parameters[own], numbers[other]) for own, other in (pair, pair[::-1])]
            if all(constant.low <= number <= constant.high for constant, number in exchanged):
                swaps.append(best.copy())
                swaps[-1][list(pair)] = [constant.coordinate(number) for constant, number in exchanged]
        if swaps:
            self.race_as_one(self._screened(Fits.at(np.array(swaps), self.fits.starts[0]), SWAPS), self.origins[0])

    def polish(self, prior: Prior) -> None:
        """Take the best few fits on to their optimum under a wider prior."""
        best, others = slice(AGREEING), slice(AGREEING, None)
        if len(origins := self.origins[best]) and not np.array_equal(prior.root, self.prior.root):
            polished = descend(self.shooting, prior, self.fits.take(best), 2 * STAGE)
            self.fits, self.origins = self.fits.take(others), self.origins[others]
            self._keep(polished, origins)

    def leaders(self) -> Ints:
        """(n_fits,): for each fit, the best one that is at the same optimum."""
        fits, leaders = self.fits, np.arange(len(self.origins))
        shared = self.shooting.columns[self.shooting.given.structure.shared[self.shooting.columns]]
        coordinates, errors = fits.values[:, shared], fits.errors[:, shared]
        for index in range(len(leaders)):
            gaps = np.abs(coordinates - coordinates[index])
            near = (gaps <= DISTINCT * np.maximum(errors, errors[index])).all(axis=1)
            alike = (near & (fits.cost[index] < fits.cost + self.same)) | (gaps < _SAME).all(axis=1)
            leaders[index] = np.argmax(alike & (leaders == np.arange(len(leaders))))
        return leaders

    def optima(self, outcome: Outcome) -> Optima:
        structure, leaders = self.shooting.given.structure, self.leaders()
        columns, distinct = self.shooting.columns[structure.shared[self.shooting.columns]], np.unique(leaders)
        values = [structure.parameters[column].value(self.fits.values[distinct, column]) for column in columns]
        counts = np.array([len(np.unique(self.origins[leaders == leader])) for leader in distinct], dtype=np.int64)
        labels, table = tuple(map(structure.label, columns)), np.reshape(values, (len(columns), len(distinct))).T
        return Optima(labels, table, self.fits.cost[distinct] - self.best_cost, counts, self.tried, outcome)

    def _decades(self) -> Floats:
        """(k,): the width of each range that has to be searched. One that is not logarithmic counts as two decades."""
        structure, columns = self.shooting.given.structure, self.shooting.columns
        constants = [structure.parameters[column] for column in columns]
        widths = [2 * each.half_width / np.log(10) if each.logarithmic else 2.0 for each in constants]
        return np.asarray(widths * (~self.shooting.closed_form & structure.shared[columns]))

    def _agreed(self) -> bool:
        if not len(self.origins):
            return False
        best = (self.fits.cost < self.best_cost + self.same) | (self.leaders() == 0)
        return len(np.unique(self.origins[best])) >= AGREEING

    def _confirmations(self) -> int:
        """The rounds that must find nothing better. A constant that is idle in the best fit may serve a better one."""
        columns, best = self.shooting.columns, self.fits.take(0)
        idle = (best.errors[columns] > _IDLE) | (np.abs(best.values[columns]) >= 1)
        return min(round(float(self._decades() @ idle) / IDLE_DECADES), MOST_CONFIRMATIONS)

    def _varied(self, count: int) -> tuple[Fits, Ints]:
        """The best fits of different starts with some constants drawn anew, and their origins."""
        if not (count and len(self.origins)):
            return self.fits.take(slice(0)), self.origins[:0]
        firsts = np.sort(np.unique(self.origins, return_index=True)[1])[: max(count // 6, AGREEING + 1)]
        parents, columns = np.resize(firsts, count), self.shooting.columns
        values, shape = self.fits.values[parents], (count, len(columns))
        redrawn = self.rng.random(shape) < self.rng.uniform(*REDRAWN, (count, 1))
        values[:, columns] = np.where(redrawn, self.rng.uniform(-1, 1, shape), values[:, columns])
        return Fits.at(values, self.fits.starts[parents]), self.origins[parents]

    def _screened(self, fits: Fits, count: int) -> Fits:
        """Those whose last few runs miss the readings least, once their scales are fitted."""
        if len(fits.cost) <= count:
            return fits
        last, losses = self.shooting.last(_SCREENED_ROWS), []
        for members in batches(last, len(fits.cost)):
            starts = fits.starts[members, -len(last.first_states) :]
            shots = last.shoot(fits.values[members], starts, np.tile(last.closed_form, (len(members), 1)))
            # A loss that levels off favours the runs that follow chaos longest, and forgives a glitch.
            losses.append(np.log1p(np.fmin((10 * last.shares(shots)) ** 2, _LOST)).sum(axis=(1, 2, 3)))
            losses[-1][np.isinf(shots.deviance)] += _LOST
        return fits.take(np.argsort(np.concatenate(losses))[:count])

    def _refine(self, fits: Fits) -> bool:
        """Integrate more closely if the best of these fits has come near enough to need that. Whether it has."""
        before, self.shooting = self.shooting, self.shooting.fit_for(fits.share[np.argmin(fits.cost)])
        return self.shooting is not before

    def _keep(self, fits: Fits, origins: Ints) -> None:
        joined = Fits.joined(self.fits, fits)
        order = np.argsort(joined.cost, kind="stable")
        self.fits, self.origins = joined.take(order), np.append(self.origins, origins)[order]


def _better_half(costs: Floats, among: Mask, fewest: int) -> Mask:
    """(batch,): the better half of some fits, but no fewer than so many."""
    ranked = np.flatnonzero(among := among & np.isfinite(costs))[np.argsort(costs[among])]
    return np.isin(np.arange(len(costs)), ranked[: max(len(ranked) // 2, fewest)])
