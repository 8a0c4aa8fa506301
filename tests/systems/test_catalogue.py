import pickle
from dataclasses import replace

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal

import activesindy as asy
from activesindy.equations.expressions import parse


@pytest.fixture(scope="module", params=asy.systems.SYSTEMS)
def system(request):
    return asy.systems.SYSTEMS[request.param]()


def test_the_library_holds_the_true_terms(system):
    basis = system.library.bind(system.space.state_names, system.space.control_names)
    for side in system.equations.values():
        assert set(sympy.expand(parse(side, basis.variables)).as_coefficients_dict()) <= set(basis.terms)


def test_the_noise_is_a_twentieth_of_the_spread(system):
    plan = system.space.schedule(np.random.default_rng(1).random((300, system.space.dimension)))
    states = system.oracle(tolerance=1e-5).solve(plan.start, plan.times[0], plan.controls)
    assert_allclose([*system.noise.values()], 0.05 * states.std(axis=(0, 1)), rtol=0.25)


def test_a_pickled_system_runs_at_the_corners_of_its_space(system):
    for corner in np.random.default_rng(0).integers(2, size=(2, system.space.dimension)):
        run = system.space.experiment(corner)
        readings = pickle.loads(pickle.dumps(system)).oracle(4)(run)
        assert readings.shape == (41, len(system.equations))
        assert_array_equal(readings, system.oracle(4)(run))


@pytest.mark.parametrize(
    ("make", "invariant"),
    [
        (lambda: asy.systems.linear_oscillator(damping=0, frequency=-3), lambda x, y: x**2 + y**2),
        (lambda: asy.systems.cubic_oscillator(damping=0), lambda x, y: x**4 + y**4),
        (lambda: asy.systems.van_der_pol(mu=0), lambda x, y: x**2 + y**2),
        (asy.systems.lotka_volterra, lambda x, y: 0.1 * x - 0.4 * np.log(x) + 0.4 * y - 1.1 * np.log(y)),
        (lambda: asy.systems.sir(beta=0.5, gamma=0.1), lambda s, i: s + i - 0.2 * np.log(s)),
    ],
)
def test_known_quantities_are_conserved(make, invariant):
    values = invariant(*make().oracle().solve([0.5, 0.3], np.linspace(0, 10, 20)).T)
    assert_allclose(values, values[0], rtol=1e-5)


def test_lorenz96_loses_energy_by_its_damping_alone():
    times = np.linspace(0, 2, 20)
    states = asy.systems.lorenz96(5, forcing=0).oracle().solve([1, -2, 3, 4, 0], times)
    assert_allclose((states**2).sum(axis=1), 30 * np.exp(-2 * times), rtol=1e-5)
    assert not np.allclose(states[-1], states[0] * np.exp(-2), atol=0.01)


def test_the_rig_misses_as_its_space_says():
    system = asy.systems.linear_oscillator(noise=0)
    system = replace(system, space=replace(system.space, duration=0.01, misses={"x": 0.3}, miss_shape="uniform"))
    starts = np.array([system.oracle()(system.space.experiment([0.5, 0.5], id))[0] for id in range(50)])
    assert_allclose(np.abs(starts).max(axis=0), [0.3, 0], rtol=0.1)


@pytest.mark.parametrize("controls", [None, np.sin(np.arange(200) // 20)])
def test_a_record_is_the_solution_plus_noise(controls):
    system, times = asy.systems.forced_lorenz(), 7 + 0.01 * np.arange(200)
    table = system.record([1, 2, 3], times, controls, seed=1)
    assert list(table) == ["t", "x", "y", "z", "u"]
    assert table["u"].nunique() == 10
    errors = table[["x", "y", "z"]] - system.oracle().solve([1, 2, 3], table["t"], table[["u"]])
    assert_allclose(errors.std(), [*system.noise.values()], rtol=0.15)


def test_a_record_needs_no_arguments(system):
    assert system.record().shape == (41, 1 + len(system.space.states) + len(system.space.controls))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: asy.systems.lorenz96(3), "at least 4"),
        (lambda: asy.systems.sir(noise=-1), "fraction"),
        (lambda: replace(asy.systems.sir(), noise=0.02), "from_equations"),
        (lambda: replace(asy.systems.sir(), equations={"s": "0"}), "space has states"),
        (lambda: asy.systems.sir().record([1, 2, 3]), "shapes"),
        (lambda: asy.systems.sir().record(times=[1, 0]), "increasing"),
    ],
)
def test_bad_arguments_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
