"""The prior over models. Every search and every check ranks by it, and by no other preference.

- Each optional term is present or absent on its own. In one equation, the terms of one degree share their prior odds.
- An equation that may grow has a Poisson number of further terms, each a monomial times one or two shapes. A shape is
  new, or one that the model has already, as in the Chinese restaurant process. Likewise a new shape may repeat the
  family of another, and a term the monomial of one with the same shapes, as a reaction's rate does.
- A new shape is a family of a variable, a difference, the time, or a sum. A sum has a geometric number of summands,
  each a signed monomial that may have a shape in turn.
- A network has a Poisson number of reactions. Each changes every species on its own, and its rate has a Poisson number
  of factors, among them one for each species that it uses up. Some reactions come with their reverse.
- A coefficient has a Cauchy prior, as wide as the value at which its term alone would drive the state.
- Where the order is open, the number of hidden states is geometric.
- The rig departs from the ideal in each way on its own: by process noise, by each kind of fault, and so on.

A penalty is −2 log of a probability, or of odds.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

import numpy as np
import sympy
from scipy.special import log_ndtr, pdtrc

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.equations.families import Argument, Family
from activesindy.equations.kinetics import (
    HILL,
    HILL_INHIBITION,
    INHIBITION,
    MOST_MOLECULES,
    ORDER,
    SATURATION,
    Change,
    drivers,
)
from activesindy.equations.noise import VARIATION
from activesindy.equations.structure import Structure
from activesindy.equations.terms import Factor, Form
from activesindy.likelihood.quadratic import PRIOR_WIDTH
from activesindy.likelihood.trajectories.sensor_faults import SENSOR_FAULTS

CONSTANT_ODDS = 1.0
"""The odds that an equation has a constant term."""
DECAY = 0.45
"""Each further factor of a term, and each constant of a shape, multiplies its odds by this."""
SHAPED_TERMS = 0.3
"""How many terms with shapes an equation that may grow is expected to have."""
PRODUCT = 0.05
"""The probability that such a term has two shapes."""
NOVELTY = 3.0
"""The odds that the second shape in a model is not the first one again."""
DIFFERENCE = 0.001
"""The odds of a shape of a difference. At higher ones a nearly straight shape wins by tying the two in k·(x − y)."""
FURTHER_SUMMAND = 0.5
"""The probability that a sum goes on after each summand."""
NESTED = 0.15
"""The probability that a summand has a shape."""
FALLING = 0.1
"""The probability that a summand under a power is subtracted. Under any other function both signs are as likely."""
FARTHEST = 15.0
"""A variable that lies more times farther from zero than is usual counts as this far."""
REACTIONS = 2.0
"""How many reactions a network is expected to have for each species."""
CHANGES = {1: 0.7, 2: 0.05, 3: 0.004}
"""Summed over the species, the odds that a reaction changes one by so much, up or down."""
LOWER_ORDER = 0.05
"""The probability that a rate is of the first order in a species of which several molecules are used up."""
REVERSIBLE = 0.3
"""The odds that a reaction comes with its reverse."""
FACTORS = 0.6
"""How many factors a rate is expected to have, if it needs none."""
SITES = {SATURATION: 0.17, HILL: 0.06, INHIBITION: 0.11, HILL_INHIBITION: 0.06, ORDER: 0.02}
"""The probability that a factor is each kind of binding site, or a power. Otherwise it is a concentration."""
COMPETITORS = 0.3
"""Summed over the variables, the odds that one competes for a site."""
HIDDEN_ODDS = 0.3
"""Each state that a search adds multiplies the odds by this."""
PLATEAU = 0.25
"""The change of a coordinate over which a site comes to have an effect."""
DEPARTURE = 0.1
"""The probability of each departure from an ideal rig."""
SIZES = 5
"""How many sizes of such a departure the data tell apart, as a rule. All are equally likely."""

_KINDS_OF_DEPARTURE = len(SENSOR_FAULTS) + 9
"""The others: variation, white or coloured forcing, late, smooth or noisy inputs, and three kinds of uneven noise."""


def log_prior(structure: Structure, present: Mask, process_noise: bool = False) -> float:
    """The log probability of a structure, with the optional terms that are `present` (n_parameters,)."""
    penalty = term_penalties(structure) @ present + _penalty_of_none(structure)
    if structure.rules:
        penalty -= reversal_credit(frozenset(structure.changes(np.flatnonzero(present & structure.found))))
    departures = [departure_penalty(1, 1)] * process_noise + [*_departure_penalties(structure, present)]
    return _KINDS_OF_DEPARTURE * math.log(1 - DEPARTURE) - float(penalty + sum(departures)) / 2


@lru_cache(maxsize=64)
def term_penalties(structure: Structure) -> Floats:
    """(n_parameters,): that of the odds of each optional term; 0 for other parameters."""
    listed, penalties = structure.optional.copy(), np.zeros(structure.size)
    if structure.network:
        penalties[listed & structure.found] = _reaction_penalties(structure, listed & structure.found)
        listed &= ~structure.found
    for column in np.flatnonzero(listed):
        if form := structure.terms[column].form:
            listed[column], penalties[column] = False, forms_penalty(structure, [form])
    rates = structure.rate[listed]
    degrees = structure.basis.complexity[rates]
    groups = degrees.astype(np.int64) * len(structure.states) + structure.equation[listed]
    penalties[listed] = -2 * np.log(CONSTANT_ODDS * DECAY**degrees / np.bincount(groups)[groups])
    return (
        penalties
        + structure.optional * ~(structure.found & structure.network) * _coincidence(structure)[structure.rate]
    )


def coefficient_penalty(mean: Floats, variance: Floats) -> Floats:
    """What a coefficient's freedom adds to −2 log marginal likelihood. It is never negative.

    Fits use a wide Gaussian prior, in whose units the `mean` and `variance` of the posterior are given. Under that the
    penalty would be −log(variance). The true prior is its product with the Cauchy density, which multiplies the
    marginal likelihood by the posterior's mean of that density: a Voigt profile, here taken as a Lorentzian that has
    its height at the centre for both narrow and wide posteriors.
    """
    width = PRIOR_WIDTH**-2 + 2 / np.pi * variance
    penalty: Floats = np.log((width + mean**2) ** 2 / (width * variance * (PRIOR_WIDTH**-2 + 2 / np.pi)))
    return penalty


def use_penalty(degree: int | None, n_shapes: int, n_variables: int) -> float:
    """That of a term in a given equation, apart from which shapes it has. Its monomial has this degree, or is given."""
    monomial = 1.0 if degree is None else _monomial(degree, n_variables)
    return -2 * math.log(SHAPED_TERMS * monomial * (2 * PRODUCT if n_shapes > 1 else 1 - PRODUCT))


def factor_penalty(structure: Structure, factor: Factor) -> float:
    """That of a new shape being this one."""
    return -2 * math.log(shape_prior(structure).probability(factor))


def summand_penalty(structure: Structure, form: Form) -> float:
    """That of the odds of one more summand in a sum of a few, apart from its sign."""
    return -2 * math.log(4 * FURTHER_SUMMAND * shape_prior(structure).summand(form))


def sharing_penalty(uses: Collection[int]) -> float:
    """That of the way in which terms share shapes, given how many use each."""
    orders = math.lgamma(NOVELTY + sum(uses)) - math.lgamma(NOVELTY)
    return 2 * (orders - sum(math.log(NOVELTY) + math.lgamma(count) for count in uses))


@lru_cache(maxsize=16384)
def reaction_penalty(change: Change, form: Form, species: tuple[str, ...], n_inputs: int) -> float:
    """That of the odds of a reaction. It is infinite if the rate would not stop once a reactant has run out."""
    orders, n_variables = np.array([[drivers(form).count(name) for name in species]]), len(species) + n_inputs
    return law_penalty(form, n_variables) + float(change_penalties(np.array([change]), orders, n_variables)[0])


def change_penalties(changes: Ints, orders: Ints, n_variables: int) -> Floats:
    """(k,): the part of that which is due to the changes, given how many factors of each rate vanish with each species.

    Both are (k, n_species). A reactant needs one such factor, and usually has two if more than one molecule is used up.
    """
    mean = FACTORS * (1 - SITES[INHIBITION] - SITES[HILL_INHIBITION]) / n_variables
    some, several = pdtrc([0, 1], mean)
    odds = np.array(
        [[1, 1, 1], [0, 1 / some, 1 / some], [0, LOWER_ORDER / (some - several), (1 - LOWER_ORDER) / several]]
    )
    with np.errstate(divide="ignore"):
        return np.asarray(-2 * np.log(odds[(-changes).clip(0, 2), orders.clip(0, 2)].prod(axis=1) * _expected(changes)))


def range_penalty(coordinates: Floats, variances: Floats) -> float:
    """What Laplace's approximation misses of the constants (k,) of rate laws that lie near an end of their range.

    There a site has no effect, or one law becomes another. The likelihood is flat, but only as far as that holds.
    """
    room = (1 - np.abs(coordinates)).clip(0)
    flat = np.log(np.maximum(variances / (0.8 * (room + PLATEAU)) ** 2, 1))
    return float(np.sum(flat - 2 * log_ndtr(room / np.sqrt(variances))))


def reversal_credits(changes: Ints) -> Floats:
    """(k,): what a network gains by making both each of the changes (k, n_species) and its opposite."""
    return np.asarray(2 * np.log1p(REVERSIBLE / _expected(changes)))


@lru_cache(maxsize=4096)
def reversal_credit(changes: frozenset[Change]) -> float:
    """The sum of those for all the changes of a network."""
    paired = [change for change in changes if tuple(-count for count in change) in changes]
    return float(reversal_credits(np.array(paired)).sum() / 2) if paired else 0.0


def _expected(changes: Ints) -> Floats:
    """(k,): how many reactions of a network are expected to make each of the changes (k, n_species)."""
    n = changes.shape[1]
    odds = np.array([CHANGES.get(abs(count), n) / n for count in range(-MOST_MOLECULES, MOST_MOLECULES + 1)])
    return np.asarray(REACTIONS * n * (odds / odds.sum())[changes + MOST_MOLECULES].prod(axis=1))


def law_penalty(form: Form, n_variables: int) -> float:
    """The part that is due to the law. An Arrhenius factor is on all rates or none, and so is free."""
    sites, each = [factor for factor in form.factors if factor.shape in SITES], FACTORS / n_variables
    competitor = COMPETITORS / n_variables
    log_odds = len(form.monomial) * math.log(each * (1 - sum(SITES.values()))) - FACTORS
    for shape, argument, *_ in sites:
        competition = (len(argument) - 1) * math.log(competitor) - (n_variables - 1) * math.log1p(competitor)
        log_odds += math.log(each * SITES[shape]) + competition
    repeats = Counter([*form.monomial, *(site[:2] for site in sites)]).values()
    return -2 * (log_odds - sum(math.lgamma(count + 1) for count in repeats))


def departure_penalty(count: int, choices: int) -> float:
    """That of the odds of one kind of departure, in just `count` of the sensors, inputs or parameters that may have it.

    It is in all of them at least half the time, and otherwise each further one halves the probability.
    """
    share = 0.5 + 0.5**choices if count >= choices else 0.5 ** (count + 1) / math.comb(choices, count)
    return -2 * math.log(DEPARTURE / (1 - DEPARTURE) * share)


def _departure_penalties(structure: Structure, present: Mask) -> Iterator[float]:
    """Faults that only allow for the rest of an input's noise have none."""
    faults, proportional, size = structure.noise.faults, structure.noise.proportional, 2 * math.log(SIZES)
    sensors = len(structure.observables) - len(structure.unread)
    for count in Counter(fault.kind for fault in faults if fault.kind in SENSOR_FAULTS).values():
        yield departure_penalty(count, sensors) + size
    if varying := [fault.subject for fault in faults if fault.kind == VARIATION]:
        choices = len(structure.fitted(present.astype(float)))
        yield departure_penalty(len(varying) if all(varying) else choices, choices) + size
    if disturbed := len(structure.noise.disturbances):  # Each has a size and a time.
        yield departure_penalty(disturbed, len(structure.states)) + 2 * size * disturbed
    if proportional:
        yield departure_penalty(len(proportional), sensors) + size
    for found in (set(structure.noise.logarithmic) - structure.noise.given, structure.noise.weighted):
        yield departure_penalty(len(found), sensors) if found else 0.0
    for count in Counter(bool(each.noise) for each in structure.transforms).values():
        yield departure_penalty(count, len(structure.inputs))
    if late := sum(each.found for each in structure.delays):
        yield departure_penalty(late, len(structure.inputs))


@lru_cache(maxsize=64)
def _penalty_of_none(structure: Structure) -> float:
    """That of the structure with no optional term."""
    if structure.network:
        required = _reaction_penalties(structure, structure.found & structure.free & ~structure.optional)
        absent = np.logaddexp(0, -term_penalties(structure)[structure.optional & ~structure.found] / 2).sum()
        expected = (1 + REVERSIBLE / 2) * REACTIONS * len(structure.states) if structure.rules else 0.0
        return float(sum(required) + 2 * (absent + expected))
    absent = np.logaddexp(0, -term_penalties(structure)[structure.optional] / 2).sum()
    forms = {k: term.form for k, term in enumerate(structure.terms) if term.form and not term.optional}
    shaped = forms_penalty(structure, forms.values()) + _coincidence(structure)[structure.rate[[*forms]]].sum()
    hidden = -2 * math.log(HIDDEN_ODDS) * len(structure.hidden)
    return float(2 * absent + 2 * SHAPED_TERMS * len(structure.growing) + shaped + hidden)


def _reaction_penalties(structure: Structure, terms: Mask) -> list[float]:
    columns, names = np.flatnonzero(terms), (structure.states, len(structure.inputs))
    forms = (structure.terms[column].form or Form((), ()) for column in columns)
    return [reaction_penalty(*pair, *names) for pair in zip(structure.changes(columns), forms, strict=True)]


def forms_penalty(structure: Structure, forms: Collection[Form]) -> float:
    """That of some terms with shapes, each in a given equation. Factors with the same constants are one shape."""
    uses, n = Counter(factor for form in forms for factor in form.factors), len(structure.basis.variables)
    shapes, families = shape_prior(structure), Counter(shape_prior(structure).family(factor) for factor in uses)
    penalty = sharing_penalty(uses.values()) + sharing_penalty(families.values())
    penalty -= 2 * sum(map(math.log, [*map(shapes.share, families), *map(shapes.argument, uses)]))
    for factors in {form.factors for form in forms}:
        repeats = Counter(form.monomial for form in forms if form.factors == factors)
        penalty += sharing_penalty(repeats.values())
        for monomial, count in repeats.items():
            penalty += use_penalty(len(monomial), len(factors), n) + (count - 1) * use_penalty(None, len(factors), n)
    return penalty


def _monomial(degree: int, n_variables: int) -> float:
    """The probability of one monomial."""
    return (1 - DECAY) * DECAY**degree / math.comb(n_variables + degree - 1, degree)


class ShapePrior:
    """The distribution of new shapes."""

    def __init__(self, families: Sequence[Family], variables: Sequence[str]) -> None:
        odds = {
            (each.shape, kind): math.exp(-each.price / 2)
            * DECAY ** len(each.constants)
            * DIFFERENCE ** (kind == "difference")
            for each in families
            for kind in each.of
        }
        total, self._variables = sum(odds.values()), variables
        self._shares = {key: own / total for key, own in odds.items()}
        self._powers = {each.shape for each in families if each.is_power}

    def probability(self, factor: Factor) -> float:
        return self.share(self.family(factor)) * self.argument(factor)

    def family(self, factor: Factor) -> tuple[str, Argument]:
        """Its shape, and the kind of its argument."""
        if factor.summands or factor.argument[1:]:
            return factor.shape, "sum" if factor.summands else "difference"
        return factor.shape, "variable" if factor.argument[0] in self._variables else "time"

    def share(self, family: tuple[str, Argument]) -> float:
        # A stored model may have a shape that its user no longer offers.
        return self._shares.get(family) or min(self._shares.values())

    def argument(self, factor: Factor) -> float:
        """The probability of its argument among those of that kind."""
        (shape, kind), n = self.family(factor), len(self._variables)
        if kind != "sum":
            return 1 / {"variable": n, "difference": math.comb(n, 2), "time": 1}[kind]
        falling = FALLING if shape in self._powers else 0.5
        each = [(falling if sign < 0 else 1 - falling) * self.summand(form) for sign, form in factor.summands]
        # The summands can be drawn in any order.
        return (1 - FURTHER_SUMMAND) * FURTHER_SUMMAND ** (len(each) - 1) * math.factorial(len(each)) * math.prod(each)

    def summand(self, form: Form) -> float:
        shape = NESTED * self.probability(form.factors[0]) if form.factors else 1 - NESTED
        return _monomial(len(form.monomial), len(self._variables)) * shape


_distribution = lru_cache(maxsize=16)(ShapePrior)


@lru_cache(maxsize=64)
def shape_prior(structure: Structure) -> ShapePrior:
    """That of a structure. All that have the same families and variables share one."""
    return _distribution(structure.families, structure.basis.variables)


def _coincidence(structure: Structure) -> Floats:
    """(n_rates,): the penalty of a factor that lies far from zero, and so is nearly constant.

    About any nearer origin, p·u is a large multiple of u and a small remainder. That the two come in just this ratio
    is a coincidence. A term such as T⁴, whose lower powers were not offered, is meant as it stands, and pays once.
    """
    rates, paid = structure.basis.terms, np.zeros(len(structure.basis.terms))
    for name, distance in structure.remote.items():
        factor, offered = sympy.Symbol(name), set(rates)
        for place, rate in enumerate(rates):
            powers = 0
            while rate.has(factor) and rate / factor in offered:
                rate, powers = rate / factor, powers + 1
            paid[place] += 2 * np.log(min(distance, FARTHEST) ** 2) * max(powers, rate.has(factor))
    return paid
