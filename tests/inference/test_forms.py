"""A library that grows: the forms that it finds, how it shows them, and when it stays undecided."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy.stats import qmc

import activesindy as asy
from activesindy.equations.basis import Basis
from activesindy.equations.families import FAMILIES
from activesindy.equations.shapes import shapes_of


def runs_of(system, count=6, seed=0):
    space, oracle = system.space, system.oracle(seed)
    points = qmc.Sobol(space.dimension, rng=seed).random(8)[:count]
    columns = ["t", *space.states, *space.controls]
    experiments = [space.experiment(point, id) for id, point in enumerate(points)]
    return [pd.DataFrame(np.column_stack([e.times, oracle(e), e.controls]), columns=columns) for e in experiments]


def fitted(system, count=6, **options):
    return asy.fit(runs_of(system, count), controls=system.space.control_names, **options)


def terms(model):
    return {(row.state, row.term) for row in model.summary().itertuples()}


def one_state(side, starts, duration, noise=0.02):
    space = asy.DesignSpace({"x": starts}, duration=duration, samples=41)
    return asy.systems.System.from_equations("law", {"x": side}, space, noise=noise)


@pytest.fixture(scope="module")
def enzyme():
    return fitted(asy.systems.enzyme())


def test_a_rate_law_prints_as_it_is_written_and_its_constant_has_an_interval(enzyme):
    assert enzyme.verdict == "settled"
    assert re.match(r"s' = \S*u - [\d.]+\*s/\(0\.[78]\d* \+ s\)\n  K_s = ", str(enzyme)), enzyme
    _, low, high = enzyme.constants.loc["K_s"]
    assert 0.7 < low < 0.8 < high < 0.9


def test_a_grown_model_is_saved_whole(enzyme, tmp_path):
    enzyme.save(tmp_path / "model.json")
    loaded = asy.Model.load(tmp_path / "model.json")
    assert (str(loaded), loaded.structure.shaped) == (str(enzyme), enzyme.structure.shaped)


@pytest.mark.parametrize(
    ("name", "expected", "constants"),
    [
        ("tank", {("h", "u"), ("h", "sqrt(h)")}, {}),
        ("pendulum", {("x", "y"), ("y", "y"), ("y", "sin(pi*x/180)")}, {}),
        ("kuramoto", {("a", "1"), ("b", "1"), ("a", "sin(a - b)"), ("b", "sin(a - b)")}, {}),
        ("reactor", {("c", "c*exp(E_T*(1/350 - 1/T))")}, {"E_T": 5000}),
        ("servo", {("w", "w"), ("w", "Max(-c_u, Min(c_u, u))")}, {"c_u": 1.2}),
        ("forced_duffing", {("x", "y"), ("y", "x"), ("y", "y"), ("y", "x**3"), ("y", "cos(t*w_t)")}, {"w_t": 2.3}),
    ],
)
def test_the_form_is_found(name, expected, constants):
    model = fitted(asy.systems.FORMS[name]())
    assert terms(model) == expected, model
    assert model.constants.value.to_dict() == pytest.approx(constants, rel=0.03)


def test_a_shape_that_serves_two_equations_has_one_constant():
    model = fitted(asy.systems.predation())
    assert {("x", "x*y/(K_x + x)"), ("y", "x*y/(K_x + x)")} < terms(model), model
    assert model.constants.value.to_dict() == pytest.approx({"K_x": 1.5}, rel=0.05)


def test_an_exponent_is_free_only_if_it_has_to_be():
    model = fitted(one_state("1 - 0.5*x**1.3", (0, 12), 4, noise=0.005))
    assert model.constants.value.to_dict() == pytest.approx({"n_x": 1.3}, rel=0.03), model


def test_a_product_of_waves_is_found_though_neither_helps_alone():
    space = asy.DesignSpace({"x": (-3, 3), "y": (-3, 3)}, duration=4.0, samples=41)
    system = asy.systems.System.from_equations("waves", {"x": "1.4 + sin(y)*cos(x)", "y": "1"}, space, noise=0.01)
    assert terms(fitted(system)) == {("x", "1"), ("y", "1"), ("x", "sin(y)*cos(x)")}


def test_units_do_not_matter(enzyme):
    runs = [run * [60, 1e-3, 1e4] for run in runs_of(asy.systems.enzyme())]
    model = asy.fit(runs, controls=["u"])
    assert terms(model) == terms(enzyme)
    np.testing.assert_allclose(1e3 * model.constants, enzyme.constants, rtol=5e-3)


def test_forms_that_the_data_cannot_separate_are_named_and_designed_against():
    system = one_state("-2*x/(0.8 + x)", (1, 5), 1.0)
    campaign = asy.Campaign(system.space)
    campaign.add(runs_of(replace(system, space=replace(system.space, states={"x": (3, 5)}, duration=2.0)), 2))
    assert campaign.model.verdict == "undecided"
    assert "rival_forms" in [finding.code for finding in campaign.model.findings], campaign.model
    assert len({each.structure.shaped for each in campaign.model.posteriors}) > 1
    assert campaign.ask().start[0] < 2


def test_a_given_library_stays_closed_and_is_told_the_better_form():
    model = fitted(asy.systems.enzyme(), library=asy.Library(3))
    assert not model.structure.shaped
    assert model.verdict != "settled"
    assert re.search(r"s/\(0\.[78]\d* \+ s\) in the equation for s", str(model)), model


def test_a_mechanism_is_told_the_term_that_it_lacks():
    mechanism = asy.Mechanism({"s": "b*u"}, {"b": (0.1, 10)})
    model = fitted(asy.systems.enzyme(), library=mechanism)
    assert re.search(r"help most: s/\(0\.[78]\d* \+ s\)", str(model)), model


def test_an_equation_with_its_own_terms_does_not_grow():
    model = fitted(asy.systems.kuramoto(), library=asy.Library(1, equations={"a": ["1"]}, grow=True))
    assert {term for state, term in terms(model) if state == "a"} == {"1"}


def test_a_users_family_is_used_and_stored(tmp_path):
    family = asy.Family("x*exp(-(x/w)**4)", {"w": ("size/20", "size")})
    library, system = (
        asy.Library(1, grow=True, families=[family]),
        one_state("-x*exp(-(x/2)**4) - 0.3*x", (0, 5), 5, 0.005),
    )
    assert fitted(system, library=library).constants.value.to_dict() == pytest.approx({"w_x": 2}, rel=0.03)
    asy.Campaign(system.space, library, path=tmp_path / "rig.db")
    assert asy.Campaign.open(tmp_path / "rig.db").settings.library == library


@pytest.mark.parametrize("span", [(-3.0, 4.0), (0.0, 7.0), (290.0, 410.0), (-170.0, 170.0)])
def test_each_shape_is_screened_as_it_is_integrated(span):
    x, rng = np.linspace(*span, 22), np.random.default_rng(0)
    shapes = list(shapes_of(FAMILIES, ("v",), "variable", x))
    assert shapes
    for shape in shapes:
        names, coordinates = [c.name for c in shape.constants], rng.uniform(-1, 1, len(shape.constants))
        numbers = [constant.value(own) for constant, own in zip(shape.constants, coordinates, strict=True)]
        basis = Basis(("v",), (), (shape.expression(names),), tuple(names))
        np.testing.assert_allclose(
            shape({"v": x}, coordinates[None]), basis.evaluate(x[:, None], 0, numbers), atol=1e-12
        )
        assert sympy.Symbol("v") in shape.expression(names).free_symbols


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: asy.Family("y/(K + y)", {"K": (1, 2)}), "'y' is not one of"),
        (lambda: asy.Family("exp(x)", {"K": (1, 2)}), "does not use K"),
        (lambda: asy.Family("x/(K + x)", {"K": (2, 1)}), "must rise"),
        (lambda: asy.Family("x/(K + x)", {"K": ("width", 1)}), "'width' is not one of"),
        (lambda: asy.Family("log(x)", where="low >= 0 or 1"), "Cannot read"),
        (lambda: asy.Family("log(x)", where="positive"), "conditions such as"),
        (lambda: asy.Family("log(x)", of="state"), "'variable'"),
        (lambda: asy.Library(grow="yes"), "True or False"),
        (lambda: asy.Library(families=["log(x)"]), "Family"),
    ],
)
def test_bad_families_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_the_constant_of_a_dropped_term_does_not_hide_a_better_form():
    space = asy.DesignSpace({"x": (0.1, 4)}, {"u": (0, 1.5)}, segments=2, duration=6.0, samples=41)
    library = asy.Library(1, ["exp(-k*x)"], constants={"k": (0.05, 5)})
    rig = asy.Simulator({"x": "u - 2*x/(2.5 + x)"}, ["u"], noise=0.05, seed=3)
    model = asy.Campaign(space, library, seed=3).run(rig, budget=10, progress=False)
    assert "better_term" in {finding.code for finding in model.findings}, model
