"""Fit reaction networks to the likelihood as linearised about one estimate, which needs no integration."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import NamedTuple, Self

import numpy as np
import sympy

from activesindy.data.arrays import Floats, Mask
from activesindy.equations import kinetics
from activesindy.equations.flow import VectorField
from activesindy.equations.kinetics import Change
from activesindy.equations.parameters import Parameter
from activesindy.equations.reactions import RATE_CONSTANT
from activesindy.equations.structure import Structure
from activesindy.equations.terms import Form, Term
from activesindy.inference.damping import damped
from activesindy.inference.optimiser import Estimate
from activesindy.inference.prior import coefficient_penalty, range_penalty, reaction_penalty, reversal_credit
from activesindy.inference.reactions.laws import Law, RateLaws
from activesindy.inference.trajectories.estimates import of_runs
from activesindy.likelihood.gaussian import inverse
from activesindy.likelihood.quadratic import PRIOR_WIDTH
from activesindy.likelihood.trajectories.collocation import Collocation
from activesindy.likelihood.trajectories.likelihood import TrajectoryLikelihood
from activesindy.likelihood.trajectories.linearisation import Linearisation

MOST_SIGNAL = 1e9
"""The regression is only right to first order, so data that are sharper than this χ² are tempered."""
MOST_ROWS, MOST_WORK = 3000, 2_000_000
"""Reactions are screened on so many rows, and on fewer if those times the cube of the species would be more."""
ABSENT = 1e-3
"""A species that varies by less than this share of its noise is put in no rate."""
UNRESOLVED = 0.3
"""This share of the defect of an interval counts as noise, since the path within that interval is uncertain."""
_LONGEST_STEP, _CONVERGED = 0.3, 0.3


class Reaction(NamedTuple):
    """A candidate reaction, without its rate constant."""

    change: Change
    law: Law

    @property
    def key(self) -> tuple[Change, Form]:
        """What identifies it, apart from the values of its constants."""
        return self.change, self.law.form


Draft = Mapping[Reaction, float]
"""A candidate network that is only fitted to first order: its reactions with their rate constants."""


@dataclass(frozen=True, eq=False)
class Fitted:
    """A draft with its fitted constants.

    Attributes:
        draft: The reactions.
        stated: (n_stated,), the change of each parameter that the user stated, in units of its prior's deviation.
        cost: The χ², with the prior's penalty on the constants.
        score: −2 log posterior probability up to a constant, as in `optimise`.
        steps: The next Gauss–Newton step in the coordinates of each reaction that may move.
        gain: The drop in cost that those steps predict.
    """

    draft: Draft
    stated: Floats
    cost: float
    score: float
    steps: Mapping[Reaction, Floats]
    gain: float

    @cached_property
    def key(self) -> tuple[tuple[Change, Form], ...]:
        return key_of(self.draft)


def key_of(draft: Iterable[Reaction]) -> tuple[tuple[Change, Form], ...]:
    """What identifies a network, apart from the values of its constants."""
    return tuple(sorted(reaction.key for reaction in draft))


class NetworkRegression:
    """What the data say of any network, to first order about an estimate.

    Args:
        estimate: Of a structure that has `rules`.
        process_share: The share of its process noise that is allowed for.

    Attributes:
        base: The structure with only what the user stated.
        laws: Builds and evaluates rate laws on the data.
        varying: The variables that vary enough for the data to show their effect.
        count: The number of readings.
        stated: (n_stated, n_residuals), the regressors of the user's own parameters, in units of their priors.
        target: (n_residuals,), what those and the reactions are to explain.
        start: The estimate's own draft.
    """

    def __init__(self, estimate: Estimate, process_share: float = 1.0) -> None:
        structure, values, likelihood = estimate.structure, estimate.values, of_runs(estimate)
        assert structure.rules
        likelihood = likelihood.excerpt(min(MOST_ROWS, MOST_WORK // len(structure.states) ** 3))
        self.rules, self.base, self.slope = structure.rules, stated_part(structure), likelihood.slope
        self.count = likelihood.count
        self._values = self.base.adopt(structure, values)
        self._fitted = self.base.fitted(self._values)
        own = ~structure.found
        own[structure.is_constant] = [constant in self.base.constants for constant in structure.constants]
        self._volumes = np.array([structure.volumes.get(state, 1.0) for state in structure.states])
        columns, field = np.flatnonzero(own)[self._fitted], VectorField(structure, values)
        linear = _weighed(likelihood.expand(values, columns), likelihood, process_share)
        self._points = points = Collocation.of(field, linear)
        variables = dict(zip(structure.basis.variables, points.arguments.T.copy(), strict=False))
        least = dict(zip(structure.states, ABSENT * likelihood.noise.sensor, strict=False))
        usable = {name: x for name, x in variables.items() if x.min() >= 0}
        self.laws = RateLaws(usable, len(points.rows), self.rules.temperature)
        self.varying = [name for name, x in usable.items() if np.ptp(x) > least.get(name, 0)]
        self._present = {name for name, x in usable.items() if x.max() > least.get(name, 0)}
        self._blocks: dict[Reaction, tuple[Floats, float]] = {}

        found = np.flatnonzero(structure.found & (values != 0))
        rates = field.evaluate(structure.basis.tape, points.arguments).T[structure.rate[found]] * values[found, None]
        residuals = np.nan_to_num(linear.residuals.ravel())
        target = residuals + points.regressors(rates, structure.stoichiometry(found).T.copy()).sum(axis=0)
        self._weight = max(1.0, float(target @ target) / MOST_SIGNAL) ** -0.5
        self._widths, self.target = PRIOR_WIDTH * likelihood.scale[columns], self._weight * target
        self.stated: Floats = (linear.regressors.reshape(len(target), -1) * self._widths * self._weight).T
        self.start = self._draft_of(structure, values, dict(zip(found.tolist(), rates.mean(axis=1), strict=True)))

    def tempered(self, factor: float) -> Self:
        """The regression with the information of `factor` times fewer data."""
        other, root = copy(self), factor**-0.5
        other.target, other.stated = root * self.target, root * self.stated
        other._weight, other._blocks = root * self._weight, {}
        return other

    def regressors(self, rates: Sequence[Floats], changes: Sequence[Change] | Floats) -> Floats:
        """(k, n_residuals): the regressors of k rates (n_points,), each with its change and a rate constant of 1."""
        table = np.reshape(rates, (len(rates), len(self._points.rows)))
        return self._points.regressors(table, np.reshape(changes, (-1, len(self.slope))) * self._weight / self._volumes)

    def scales(self, changes: Floats, sizes: Floats) -> Floats:
        """(k,): as `parameter_scale`, for changes (k, n_states) and the root mean squares (k,) of their rates."""
        return np.asarray(1 / np.maximum(np.max(np.abs(changes) / self.slope / self._volumes, axis=1) * sizes, 1e-150))

    def blocks(self, reactions: Collection[Reaction]) -> list[tuple[Floats, float]]:
        """The regressors (1 + n_constants, n_residuals) of each reaction and of its coordinates, and its scale."""
        if new := [each for each in dict.fromkeys(reactions) if each not in self._blocks]:
            rates = [self.laws.rate(each.law) for each in new]
            tables = [
                [rate, *(rate * slope for slope in self.laws.log_slopes(each.law))]
                for each, rate in zip(new, rates, strict=True)
            ]
            changes, counts = np.array([each.change for each in new], dtype=float), [*map(len, tables)]
            table = self.regressors([row for own in tables for row in own], changes.repeat(counts, axis=0))
            scales = self.scales(changes, np.sqrt(np.mean(np.square(rates), axis=1))).tolist()
            self._blocks |= dict(zip(new, zip(np.split(table, np.cumsum(counts)), scales, strict=False), strict=True))
        return [self._blocks[each] for each in reactions]

    def design(self, draft: Draft) -> tuple[Floats, Floats, Floats]:
        """A draft's regressors (k, n_residuals) in units of their priors, and each reaction's width (n_reactions,).

        The reactions come first, then their coordinates, then the user's parameters. Last comes the pull (k,) of the
        prior, towards the middle of each range.
        """
        blocks, constants = self.blocks(draft), np.array([*draft.values()])
        widths = PRIOR_WIDTH * np.maximum([scale for _, scale in blocks], constants)
        rows = [width * block[:1] for (block, _), width in zip(blocks, widths, strict=True)]
        rows += [k * block[1:] for (block, _), k in zip(blocks, constants, strict=True) if len(block) > 1]
        centres = [each for reaction in draft for each in reaction.law.coordinates]
        pull = -np.concatenate([np.zeros(len(draft)), centres, np.zeros(len(self.stated))])
        return np.concatenate([*rows, self.stated]), widths, pull

    def is_known(self, draft: Iterable[Reaction]) -> Mask:
        """(n_reactions,): which reactions the user knows. Of several with the same change, only the first counts."""
        known, changes = {change for change, _ in self.rules.known}, [each.change for each in draft]
        return np.array([own in known and changes.index(own) == place for place, own in enumerate(changes)], bool)

    @cached_property
    def _stated_laws(self) -> set[tuple[Change, sympy.Expr]]:
        """The user's own reactions that have an unknown rate constant, each with the rest of its rate."""
        variables = [*map(sympy.Symbol, (*self.base.basis.variables, "t"))]
        parts = (term.rate.as_independent(*variables, as_Add=False) for term in self.base.terms)
        pairs = zip(self.base.changes(np.arange(len(self.base.terms))), parts, strict=True)
        return {(change, rest) for change, (factor, rest) in pairs if factor.free_symbols}

    def penalty(self, reaction: Reaction) -> float:
        """−2 log of its prior odds. That is infinite for one that only restates a reaction of the user's."""
        change, form = reaction.key
        if self._stated_laws and not form.factors and (change, kinetics.rate_of(form)) in self._stated_laws:
            return np.inf
        return reaction_penalty(reaction.change, reaction.law.form, self.base.states, len(self.base.inputs))

    def reversal(self, reaction: Reaction, draft: Draft) -> float:
        """What it takes off the score of a draft by being the reverse of one of its reactions."""
        reverse, changes = tuple(-n for n in reaction.change), [each.change for each in draft if each != reaction]
        paired = reverse in changes and reaction.change not in changes
        return reversal_credit(frozenset([reaction.change, reverse])) if paired else 0.0

    def fit(self, draft: Draft, moving: Collection[Reaction] | None = None, bar: float = np.inf) -> Fitted:
        """Fit the constants of some reactions or all, unless the score is not heading below `bar`.

        The rate constants are solved for at each step, and the constants of the other reactions to first order.
        """

        def moved(best: Fitted, fraction: float) -> Fitted:
            length = fraction * min(1, _LONGEST_STEP / max(np.abs(step).max() for step in best.steps.values()))
            new = {
                each: each._replace(law=each.law.at((each.law.coordinates + length * step).clip(-1, 1).tolist()))
                for each, step in best.steps.items()
            }
            return self._solve({new.get(each, each): k for each, k in best.draft.items()}, {*new.values()})

        return damped(self._solve(draft, draft if moving is None else moving), moved, _CONVERGED, bar)

    def structure_of(self, fits: Sequence[Fitted], *, optional: bool) -> tuple[Structure, Floats]:
        """The structure that has the reactions of all the drafts, and the θ (n_drafts, n_parameters) of each.

        The constants of a reaction that a draft lacks are as in the first draft that has it.
        """
        base, listed = self.base, [_numbered(each.draft) for each in fits]
        taken, letters = {*base.basis.arguments, *base.outputs}, dict[str, Iterable[int]]()
        required = dict(zip(listed[0], self.is_known(fits[0].draft), strict=True))
        terms, constants, places = list[Term](), list[Parameter](), {}

        def named(constant: Parameter) -> str:
            names = (f"{constant.name}{number}" for number in letters.setdefault(constant.name, count(1)))
            constants.append(replace(constant, name=next(name for name in names if name not in taken)))
            return constants[-1].name

        for key in dict.fromkeys(key for own in listed for key in own):
            (change, (monomial, factors)), _ = key
            places[key] = len(terms), len(constants)
            factors = tuple(each._replace(constants=(*map(named, self.laws.ranges(each)),)) for each in factors)
            form, weights = Form(monomial, factors), zip(base.states, (change / self._volumes).tolist(), strict=True)
            rate, stoichiometry = kinetics.rate_of(form, self.laws.reference), tuple(w for w in weights if w[1])
            terms.append(Term(rate, stoichiometry, RATE_CONSTANT, optional and not required.get(key), form))
        members, usual = [], np.zeros(len(constants))
        for key, reaction in (pair for own in reversed(listed) for pair in own.items()):
            usual[places[key][1] :][: len(reaction.law.coordinates)] = reaction.law.coordinates
        for fitted, own in zip(fits, listed, strict=True):
            stated, coefficients, coordinates = self._values.copy(), np.zeros(len(terms)), usual.copy()
            stated[self._fitted] += fitted.stated * self._widths
            for key, reaction in own.items():
                (column, first), numbers = places[key], reaction.law.coordinates
                coefficients[column], coordinates[first : first + len(numbers)] = fitted.draft[reaction], numbers
            stated = base.within_ranges(stated)
            members.append(
                np.concatenate([stated[: len(base.terms)], coefficients, coordinates, base.coordinates(stated)])
            )
        return base.adding(terms, constants), np.array(members)

    def _draft_of(self, structure: Structure, values: Floats, means: Mapping[int, float]) -> Draft:
        """The draft of a model, given the mean rate of each reaction that a search found, by its column.

        A reaction that the user knows is added once its reactants appear in the data.
        """
        laws, draft = self.laws, {}
        numbers = dict(zip(structure.basis.constants, structure.numbers(values), strict=True))
        for (column, mean), change in zip(means.items(), structure.changes(np.array([*means], int)), strict=True):
            form = structure.terms[column].form
            assert form
            used = {*form.monomial, *(name for factor in form.factors for name in factor.argument)}
            if used <= laws.variables.keys() and self.rules.allow(np.array([change]))[0]:
                parts = (laws.part(f.shape, f.argument, *(numbers[name] for name in f.constants)) for f in form.factors)
                law = laws.with_arrhenius(Law.of(form.monomial, parts))
                draft[Reaction(change, law)] = mean / max(laws.rate(law).mean(), 1e-150)
        for change, form in self.rules.known:
            if change not in [each.change for each in draft] and self._present.issuperset(form.monomial):
                reaction = Reaction(change, laws.with_arrhenius(Law(form.monomial)))
                draft[reaction] = 0.1 * self.blocks([reaction])[0][1]
        return draft

    def _solve(self, draft: Draft, moving: Collection[Reaction]) -> Fitted:
        """The rate constants of a draft. A reaction that would run backwards is dropped, unless it is known."""
        (table, widths, pull), size = self.design(draft), len(draft)
        owners = np.repeat(np.arange(size), [len(each.law.coordinates) for each in draft])
        gram, vector, old = table @ table.T, table @ self.target + pull, np.array([*draft.values()])
        if not np.isfinite(gram.sum()):
            return Fitted(draft, np.zeros(len(self.stated)), np.inf, np.inf, {}, 0.0)
        sought = np.zeros(len(table), dtype=bool)
        sought[size : size + len(owners)] = np.array([each in moving for each in draft], dtype=bool)[owners]
        weights = np.zeros(len(table))
        weights[~sought] = inverse(gram[~sought][:, ~sought])[0] @ vector[~sought]
        backwards = (weights[:size] <= 0) & ~self.is_known(draft)
        if backwards.any():
            worst = np.argmin(np.where(backwards, weights[:size] * np.sqrt(gram.diagonal()[:size]), np.inf))
            return self._solve({each: k for place, (each, k) in enumerate(draft.items()) if place != worst}, moving)
        weights[:size] = np.maximum(weights[:size], 1e-9 * (weights[:size] <= 0))
        constants, left, offset = weights[:size] * widths, self.target - weights @ table, weights - pull
        cost = float(left @ left + offset @ offset)

        # The rate constants have changed, and with them the regressors of the coordinates and the prior's widths.
        factors, new = np.ones(len(table)), PRIOR_WIDTH * np.maximum([own for _, own in self.blocks(draft)], constants)
        factors[:size], factors[size : size + len(owners)] = new / widths, (constants / old)[owners]
        gram *= np.outer(factors, factors)
        covariance, log_determinant = inverse(gram)
        variances = covariance.diagonal()[:size]
        paid = np.sum(coefficient_penalty(constants / new, variances) + np.log(variances))
        own = slice(size, size + len(owners))
        paid += range_penalty(-pull[own], covariance.diagonal()[own])
        descent = table @ left * factors + pull
        free = sought & ~((np.abs(pull) >= 1) & (pull * descent < 0))
        if (free != sought).any():
            covariance = inverse(gram * np.outer(free | ~sought, free | ~sought))[0]
        step = covariance @ (descent * free)
        steps = {
            each: step[size : size + len(owners)][owners == place]
            for place, each in enumerate(draft)
            if each.law.parts and each in moving
        }
        score = cost + log_determinant + paid + sum(map(self.penalty, draft))
        score -= reversal_credit(frozenset(each.change for each in draft))
        fitted = dict(zip(draft, constants.tolist(), strict=True))
        return Fitted(fitted, weights[size + len(owners) :], cost, score, steps, float(step @ (descent * free)))


def stated_part(structure: Structure) -> Structure:
    """A network without the reactions that a search put into it."""
    return structure.keeping(~structure.found)


def _weighed(linear: Linearisation, likelihood: TrajectoryLikelihood, process_share: float) -> Linearisation:
    """A linearisation with a share of its process noise, and with more noise in the intervals that it fits badly."""
    tail = np.maximum(linear.tail, (UNRESOLVED * linear.defects) ** 2 * likelihood.has_process_noise)
    # A run may begin with a transient that is over long before its second sample.
    tail *= np.where(linear.series.opening[:, None], 1.0, process_share**2)
    process = np.maximum(process_share * linear.noise.process, likelihood.floor.process)
    return replace(linear, noise=replace(linear.noise, process=process), tail=tail)


def _numbered(draft: Draft) -> dict[tuple[tuple[Change, Form], int], Reaction]:
    """The reactions by their keys, each with the count of those before it that have the same."""
    keys = [each.key for each in draft]
    return {(keys[place], keys[:place].count(keys[place])): each for place, each in enumerate(draft)}
