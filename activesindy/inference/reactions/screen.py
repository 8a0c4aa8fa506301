"""Thousands of reactions, screened against a fitted draft.

The regressor of a reaction is its stoichiometry times those of its rate in each equation. So one regressor for each law
and species gives the score of every stoichiometry.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations, combinations_with_replacement, compress, product
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.equations import kinetics
from activesindy.equations.kinetics import MOST_MOLECULES, ReactionRules
from activesindy.inference.descent import Problem, descend, pruned, survey
from activesindy.inference.prior import change_penalties, law_penalty, reversal_credits
from activesindy.inference.reactions.law_edits import LawEdits
from activesindy.inference.reactions.laws import Law
from activesindy.inference.reactions.regression import Draft, NetworkRegression, Reaction
from activesindy.inference.selection import WINDOW
from activesindy.likelihood.gaussian import inverse
from activesindy.likelihood.quadratic import PRIOR_WIDTH

ADDITIONS, SUBSTITUTES = 60, 6
"""The shortlist has so many reactions that help a draft most, and so many for each that it could do without."""
FREEDOM = 4.0
"""About what a further constant adds to the score."""
SHRINKAGE = 0.02
"""How much a fresh start prefers the likelier of two reactions that fit alike."""
_RIDGE, _BATCHES, _MOVES = 1e-8, 8, 6


class Offers(NamedTuple):
    """Every reaction that some laws allow."""

    laws: Sequence[Law]
    table: Floats  # (n_laws·n_species, n_residuals), the regressor of each law in each equation
    law: Ints  # (n_offers,), the place of each reaction's law
    changes: Ints  # (n_offers, n_species)
    mixing: sparse.csr_array  # (n_offers, n_laws·n_species), which makes their regressors of the table
    norms: Floats  # (n_offers,), the squared length of each regressor
    scales: Floats  # (n_offers,)
    penalties: Floats  # (n_offers,)

    def reaction(self, place: int) -> Reaction:
        return Reaction(tuple(self.changes[place].tolist()), self.laws[self.law[place]])


class Screen:
    """Proposes drafts near a fitted one."""

    def __init__(self, regression: NetworkRegression) -> None:
        self._regression, self._edits = regression, LawEdits(regression.laws, regression.varying, regression.rules)
        self._usual = self._offers(self._edits.usual(), wide=False)

    def afresh(self, draft: Draft) -> tuple[Draft, float]:
        """Reactions that change one species each, by non-negative least squares, and those of a draft that are known.

        That finds a source and a sink which only help together, as they do where a species is near a steady state.
        The reactions that would help most join the problem in batches. With them comes the χ² that each reading
        has left, if that is more than 1.
        """
        regression, offers = self._regression, self._usual
        # A stated balance may rule out every such reaction, and then all that it allows are on offer.
        chosen = np.flatnonzero((np.abs(offers.changes).sum(axis=1) == 1) | regression.rules.conserved.any())
        known = dict(compress(draft.items(), regression.is_known(draft)))
        if not len(chosen):
            return known, 1.0
        lengths, tolls = np.sqrt(offers.norms[chosen]), SHRINKAGE * np.sqrt(offers.penalties[chosen].clip(0))
        mixing, stated = offers.mixing[chosen] / lengths[:, None], regression.stated
        absorbed = inverse(stated @ stated.T)[0] @ stated
        target = regression.target - regression.target @ stated.T @ absorbed
        left, used, weights = target, np.arange(0), np.zeros(0)
        for _ in range(_BATCHES):
            pulls = mixing @ (offers.table @ left) - tolls
            used = np.union1d(used, np.argsort(-pulls)[:ADDITIONS])
            table = mixing.tocsr()[used] @ offers.table
            table -= table @ stated.T @ absorbed
            gram, vector = table @ table.T, table @ target
            root = cholesky(gram + _RIDGE * np.eye(len(used)))
            weights = nnls(root, solve_triangular(root, vector - tolls[used], trans="T"), maxiter=100 * len(used))[0]
            left, kept = target - weights @ table, weights > 0
            used, gram, vector, weights = used[kept], gram[kept][:, kept], vector[kept], weights[kept]
        chosen, constants, none = chosen[used], weights / lengths[used], np.zeros(len(used), dtype=bool)
        widths = PRIOR_WIDTH * np.maximum(offers.scales[chosen], constants) * lengths[used]
        dispersion = max(float(left @ left) / regression.count, 1.0)
        precision = gram / dispersion * np.outer(widths, widths) + np.eye(len(used))
        kept = pruned(
            Problem(precision, vector / dispersion * widths, offers.penalties[chosen], none, 1.0 * ~none, none), ~none
        )
        return known | dict(zip(map(offers.reaction, chosen[kept]), constants[kept].tolist(), strict=True)), dispersion

    def selections(self, draft: Draft) -> list[tuple[float, Draft]]:
        """Other sets of reactions, each with the change of score that it promises, the best first.

        The search begins at the draft, and without each of its reactions, those of each species, and all.
        """
        regression, size = self._regression, len(draft)
        (table, widths, pull), present = regression.design(draft), [*draft]
        offered, columns, new_widths = self._shortlist(draft, table, pull)
        reactions, table = [*present, *offered], np.concatenate([table[:size], columns, table[size:]])
        count, widths = len(reactions), np.append(widths, new_widths)
        owners = np.repeat(np.arange(size), [len(each.law.coordinates) for each in draft])
        is_constant, penalties = np.arange(len(table)) >= count, np.zeros(len(table))
        penalties[:count] = [regression.penalty(each) for each in reactions]
        penalties[size:count] -= [regression.reversal(each, draft) for each in offered]
        penalties[:size] -= [regression.reversal(each, draft) for each in present]
        freedom = np.pad([FREEDOM * len(each.law.coordinates) for each in reactions], (0, len(table) - count))
        vector = table @ regression.target + np.insert(pull, size, np.zeros(len(offered)))
        precision, held = table @ table.T + np.eye(len(table)), regression.is_known(draft)

        def problem(loose: Mask) -> tuple[Problem, Mask]:
            """The selection in which the `loose` reactions (size,) may be dropped, and the columns that it lacks."""
            required, absent = is_constant.copy(), np.zeros(len(table), dtype=bool)
            required[:size] = held | (~loose & (freedom[:size] > 0))
            required[count : count + len(owners)] = ~loose[owners]
            absent[count : count + len(owners)] = loose[owners]
            paid = penalties + freedom * np.pad(loose, (0, len(table) - size), constant_values=True)
            return Problem(precision, vector, paid, is_constant, (~is_constant).astype(float), required), absent

        def drafted(values: Floats) -> Draft:
            kept = np.flatnonzero(values[:count])
            return {reactions[place]: abs(values[place]) * widths[place] for place in kept.tolist()}

        own, none = is_constant | (np.arange(len(table)) < size), np.zeros(size, dtype=bool)
        whole, (values, toggled) = problem(none)[0], np.empty((2, len(table)))
        level, found = survey(whole, own, ~own & is_constant, values, toggled)[0], list[tuple[float, Draft]]()
        for place in np.argsort(toggled)[:SUBSTITUTES]:
            if toggled[place] < WINDOW and place >= size:
                found.append((toggled[place], {**draft, reactions[place]: widths[place] / PRIOR_WIDTH}))
        changes = np.reshape([each.change for each in present], (size, len(regression.slope)))
        for removed, banned in _challenges(changes != 0, present):
            (narrowed, absent), removed = problem(removed & ~held), np.pad(removed & ~held, (0, len(table) - size))
            sets, bans = (own & ~removed & ~absent)[None], (absent | removed & banned)[None]
            (score,), (values,) = descend(narrowed, sets, bans, _MOVES + 2 * int(removed.sum()))
            found.append((score - level, drafted(values)))
        return sorted(found, key=lambda each: each[0])

    def edits(self, draft: Draft) -> list[tuple[float, Reaction, Reaction]]:
        """Other laws for the reactions of a draft, each after the best change of score that it could bring."""
        regression, (table, _, pull) = self._regression, self._regression.design(draft)
        richer = [(old, law) for old in draft for law in self._edits.richer(old.law)]
        columns = regression.regressors(
            [regression.laws.rate(law) for _, law in richer], [old.change for old, _ in richer]
        )
        covariance, cross = inverse(table @ table.T)[0], columns @ table.T
        drive = columns @ regression.target - cross @ (covariance @ (table @ regression.target + pull))
        norms = np.einsum("ij,ij->i", columns, columns)
        spare = np.abs(norms - np.sum(cross @ covariance * cross, 1)) + 1e-12 * norms + 1e-300
        gains = np.maximum(drive, 0) ** 2 / spare
        promising = [pair for pair in zip(gains.tolist(), richer, strict=True) if pair[0] > 0]
        simpler = [(0.0, (old, law)) for old in draft for law in self._edits.simpler(old.law)]
        best: dict[object, tuple[float, Reaction, Reaction]] = {}
        known = {each: {*kinetics.drivers(each.law.form)} for each in compress(draft, regression.is_known(draft))}
        for gain, (old, law) in sorted(promising + simpler, key=lambda each: -each[0]):
            # A known reaction keeps its catalysts, or it would be another.
            if (key := (old, law.form)) not in best and (old not in known or known[old] == {*kinetics.drivers(key[1])}):
                new, freedom = old._replace(law=law), FREEDOM * (len(law.coordinates) - len(old.law.coordinates))
                best[key] = regression.penalty(new) - regression.penalty(old) + freedom - gain, old, new
        return sorted((each for each in best.values() if each[0] < np.inf), key=lambda each: each[0])

    def _offers(self, laws: Sequence[Law], *, wide: bool) -> Offers:
        regression, states = self._regression, self._regression.base.states
        n, rates = len(states), np.reshape([regression.laws.rate(law) for law in laws], (len(laws), -1))
        table = regression.regressors([*rates.repeat(n, axis=0)], np.tile(np.eye(n), (len(laws), 1)))
        grams = (by_law := table.reshape(len(laws), n, -1)) @ by_law.mT
        counts = [tuple(map(kinetics.drivers(law.form).count, states)) for law in laws]
        own = [_changes(each, regression.rules, wide) for each in counts]
        norms = np.concatenate([np.sum(each @ gram * each, axis=1) for each, gram in zip(own, grams, strict=True)])
        law, changes = np.repeat(np.arange(len(laws)), [*map(len, own)]), np.vstack(own)
        variables = len(states) + len(regression.base.inputs)
        paid = np.array([law_penalty(each.form, variables) + FREEDOM * len(each.coordinates) for each in laws])
        penalties = paid[law] + change_penalties(changes, np.array(counts)[law], variables)
        kept = norms > 0
        law, changes, (offer, species) = law[kept], changes[kept], np.nonzero(changes[kept])
        entries = 1.0 * changes[offer, species], (offer, law[offer] * n + species)
        mixing = sparse.csr_array(entries, shape=(len(law), len(table)))
        scales = regression.scales(changes.astype(float), np.sqrt(np.mean(rates**2, axis=1))[law])
        return Offers(laws, table, law, changes, mixing, norms[kept], scales, penalties[kept])

    def _shortlist(self, draft: Draft, table: Floats, pull: Floats) -> tuple[list[Reaction], Floats, Floats]:
        """The reactions that are worth weighing together, with their regressors (k, n_residuals) and widths (k,)."""
        target, size, covariance = self._regression.target, len(draft), inverse(table @ table.T)[0]
        weights, variances = covariance @ (table @ target + pull), covariance.diagonal()[:size]
        left, listed = np.vstack([table, target - weights @ table]), dict[Reaction, tuple[Floats, float]]()
        laws = [*dict.fromkeys(law for each in draft for law in (each.law, *self._edits.complements(each.law)))]
        codes = (2 * MOST_MOLECULES + 1) ** np.arange(len(self._regression.slope))
        for offers in (self._usual, *([self._offers(laws, wide=True)] if laws else [])):
            if not len(offers.law):
                continue
            products = offers.mixing @ (offers.table @ left.T)
            shares = products[:, :-1] @ covariance
            spare = np.abs(offers.norms - np.sum(shares * products[:, :-1], axis=1)) + 1e-12 * offers.norms
            # The first row is for the whole draft, and each other for the draft without one reaction.
            shares = np.vstack([0 * spare, (shares[:, :size] / variances).T])
            drive = np.maximum(products[:, -1] + shares * np.append(0, weights[:size])[:, None], 0)
            spare = spare + shares**2 * np.append(0, variances)[:, None]
            reversing = np.isin(offers.changes @ codes, [-np.dot(each.change, codes) for each in draft])
            scores = offers.penalties - drive**2 / spare
            scores[:, reversing] -= reversal_credits(offers.changes[reversing])
            best = np.argpartition(scores, min(SUBSTITUTES, scores.shape[1] - 1), axis=1)[:, :SUBSTITUTES]
            count = ADDITIONS if offers is self._usual else ADDITIONS // 2
            added = _varied(np.argsort(scores[0])[: 10 * ADDITIONS], offers.law)[:count]
            rows = np.append(np.zeros_like(added), np.arange(len(best)).repeat(best.shape[1]))
            chosen = np.append(added, best)
            chosen, first = np.unique(chosen, return_index=True)
            widths = PRIOR_WIDTH * np.maximum(
                offers.scales[chosen], drive[rows[first], chosen] / spare[rows[first], chosen]
            )
            columns = offers.mixing[chosen] @ offers.table * widths[:, None]
            for place, column, width in zip(chosen.tolist(), columns, widths.tolist(), strict=True):
                if (reaction := offers.reaction(place)) not in draft:
                    listed[reaction] = column, width
        columns = np.reshape([column for column, _ in listed.values()], (len(listed), len(target)))
        return [*listed], columns, np.array([width for _, width in listed.values()])


def _varied(ranked: Ints, laws: Ints) -> Ints:
    """Ranked offers, with no more than a few of each law."""
    earlier = np.tril(np.equal.outer(laws[ranked], laws[ranked]), -1).sum(axis=1)
    return np.asarray(ranked[earlier < SUBSTITUTES])


def _challenges(touched: Mask, reactions: Sequence[Reaction]) -> Iterator[tuple[Mask, bool]]:
    """Sets of reactions (size,) to do without, given the species (size, n_species) of each, and whether to ban them."""
    singles = np.eye(len(touched), dtype=bool)
    yield from ((each, False) for each in (np.zeros(len(touched), bool), np.ones(len(touched), bool), *touched.T))
    yield from ((each, True) for each in singles)
    for one, other in combinations(range(len(touched)), 2):
        if reactions[one].law.form == reactions[other].law.form:
            yield singles[one] | singles[other], True


@lru_cache(maxsize=4096)
def _changes(orders: tuple[int, ...], rules: ReactionRules, wide: bool) -> Ints:
    """(k, n_species): the changes that the rules allow for a rate with these orders (n_species,) in the species.

    They use up at most two molecules and make two. A `wide` search makes three, whatever the orders. Stated
    balances leave so few that larger reactions are offered too.
    """
    n, balanced = len(orders), bool(rules.conserved.any())
    counts = [range(1 + (MOST_MOLECULES * (order > 0) if wide or balanced else order)) for order in orders]
    used, made = np.array([*product(*counts)]), _multisets(n, 2 + (wide or balanced))
    used = used[used.sum(axis=1) <= (4 if balanced else 2)]
    changes = (made - used[:, None])[used @ made.T == 0]
    return np.asarray(changes[rules.allow(changes)])


@lru_cache(maxsize=16)
def _multisets(n: int, most: int) -> Ints:
    """(k, n): the counts of up to so many molecules."""
    picks = (each for size in range(most + 1) for each in combinations_with_replacement(range(n), size))
    return np.array([np.bincount(np.array(each, dtype=np.int64), minlength=n) for each in picks])
