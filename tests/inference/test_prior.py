"""The prior adds up to one, and its penalties are those of the distributions that it names."""

import math
from collections import Counter
from itertools import combinations, combinations_with_replacement, product

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import cauchy, norm
from sympy.utilities.iterables import multiset_partitions

import activesindy as asy
from activesindy.equations.families import FAMILIES
from activesindy.equations.noise import Fault, NoiseModel, Transform
from activesindy.equations.terms import Factor, Form
from activesindy.inference import prior
from activesindy.likelihood.quadratic import PRIOR_WIDTH
from activesindy.likelihood.trajectories.sensor_faults import SENSOR_FAULTS


def probability(penalty):
    return math.exp(-penalty / 2)


def test_the_probabilities_of_all_terms_and_departures_add_up_to_one():
    library = asy.Library(1, forbid={"x": ["1"]}, require={"x": ["x"]}).structure(["x"], ["u"])
    kinds = [Fault(kind, "x", 1.0) for kind in (*SENSOR_FAULTS, "disturbance")]
    total = 0.0
    for has_u, process, proportional, log, bars, smooth, noisy, late, *faulty in product([0, 1], repeat=8 + len(kinds)):
        present = np.array([False, True, has_u] + [False] * late, dtype=bool)
        transforms = (Transform("u"),) * smooth + (Transform("u", 0.1),) * noisy
        sensors = [fault for fault, there in zip(kinds, faulty, strict=True) if there]
        fitted = ["x", *["u"] * has_u, *["L_u"] * late]
        for varying in [[""], *(some for count in range(len(fitted)) for some in combinations(fitted, count))]:
            faults = (*sensors, *(Fault("variation", subject, 1.0) for subject in varying))
            noise = NoiseModel(faults, (("x", 1.0),) * proportional, logarithmic=("x",) * log, weighted=("x",) * bars)
            structure = (library.delayed("u", 0, 1) if late else library).read_with(noise, transforms)
            sizes = prior.SIZES ** (len(sensors) + faulty[-1] + bool(varying) + proportional)
            total += sizes * math.exp(prior.log_prior(structure, present, bool(process)))
    assert total == pytest.approx(1)


@pytest.mark.parametrize("choices", [1, 2, 5])
def test_a_departure_lies_in_some_set_of_subjects(choices):
    odds = sum(math.comb(choices, k) * probability(prior.departure_penalty(k, choices)) for k in range(1, choices + 1))
    assert odds / (1 + odds) == pytest.approx(prior.DEPARTURE)


def test_the_grammar_of_shaped_terms_is_normalised_in_each_choice():
    structure, names = asy.Library(1, grow=True).structure(["x", "y"], ["u"]), ["x", "y", "u"]
    arguments = {"variable": [[name] for name in names], "difference": [["x", "y"], ["x", "u"], ["y", "u"]]}
    kinds = [(each.shape, kind) for each in FAMILIES for kind in each.of]
    shapes = [Factor(shape, of, ()) for shape, kind in kinds if kind != "sum" for of in arguments.get(kind, [["t"]])]
    of_sums = 1 - sum(probability(prior.factor_penalty(structure, shape)) for shape in shapes)

    # The sums of one monomial hold a known share of all sums.
    monomials = [each for k in range(30) for each in combinations_with_replacement(names, k)]
    singles = (
        Factor(shape, (), (), ((sign, Form(monomial, ())),))
        for shape, kind in kinds
        if kind == "sum"
        for sign in (1, -1)
        for monomial in monomials
    )
    share = (1 - prior.FURTHER_SUMMAND) * (1 - prior.NESTED)
    assert sum(probability(prior.factor_penalty(structure, each)) for each in singles) == pytest.approx(of_sums * share)

    degrees = Counter(len(each) for k in range(30) for each in combinations_with_replacement(names, k))
    # Two shapes can be drawn in either order.
    uses = (n * probability(prior.use_penalty(k, count, 3)) / count for k, n in degrees.items() for count in (1, 2))
    assert sum(uses) == pytest.approx(prior.SHAPED_TERMS)

    sharing = (prior.sharing_penalty([*map(len, blocks)]) for blocks in multiset_partitions(4))
    assert sum(map(probability, sharing)) == pytest.approx(1)


def test_terms_that_a_mechanism_may_have_cost_it_probability_even_when_they_are_absent():
    plain, corrected = (
        asy.Mechanism({"x": "-k*x"}, {"k": (0.1, 10)}, corrections=corrections).structure()
        for corrections in (None, asy.Library(2))
    )
    absent = np.prod([1 / (1 + prior.CONSTANT_ODDS * prior.DECAY**degree) for degree in (0, 2)])
    odds = prior.log_prior(corrected, corrected.fixed != 0) - prior.log_prior(plain, plain.fixed != 0)
    assert odds == pytest.approx(math.log(absent))


@pytest.mark.parametrize(("size", "error"), [(0, 0.01), (1, 0.01), (10, 0.1), (0.5, 0.3), (0, 3), (3, 3), (0, 100)])
def test_a_coefficients_penalty_is_near_its_marginal_likelihood_under_the_cauchy_prior(size, error):
    """The size and the error of its estimate are in units of its scale."""

    def density(value):
        return cauchy.pdf(value) * norm.pdf(value, scale=PRIOR_WIDTH)

    ends, points = (-200, 200), [0, size - 5 * error, size + 5 * error] if error < 10 else [0]
    marginal = quad(lambda v: density(v) * norm.pdf(size, v, error), *ends, points=points, limit=200)[0]
    exact = 2 * (norm.logpdf(size, 0, error) - math.log(marginal / quad(density, *ends, points=[0])[0]))
    variance = 1 / (1 + (PRIOR_WIDTH / error) ** 2)
    mean = size / PRIOR_WIDTH * (1 - variance)
    assert prior.coefficient_penalty(mean, variance) - mean**2 / variance == pytest.approx(exact, abs=0.7)
