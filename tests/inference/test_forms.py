"""A library that grows: the forms that it finds, how it shows them, and when it stays undecided."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy.stats import qmc

import activesindy as asy
from activesindy.campaign.structures import structures_for
from activesindy.equations.basis import Basis
from activesindy.equations.families import FAMILIES
from activesindy.equations.shapes import shapes_of
from activesindy.inference.forms.grammar import Grammar
from activesindy.inference.forms.growth import new_shapes
from activesindy.inference.search import choose_terms, search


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
        (lambda: asy.Family("x**n", {"n": (1, 2)}, of="sum"), "no constants"),
        (lambda: asy.Library(without=["sine"]), "the operators are"),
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


def law(equations, starts, duration, controls=None, noise=0.02):
    space = asy.DesignSpace(starts, controls or {}, duration=duration, samples=41)
    return asy.systems.System.from_equations("law", equations, space, noise=noise)


def inhibited_enzyme():
    rate = "2*s/(0.8*(1 + p/1.5) + s)"
    return law({"s": f"-{rate}", "p": f"{rate} - 0.3*p"}, {"s": (0.1, 6), "p": (0, 5)}, 5.0)


@pytest.fixture(scope="module")
def inhibited():
    return fitted(inhibited_enzyme(), 8)


def test_a_denominator_in_two_variables_serves_two_equations(inhibited):
    rate = "s/(p*w_p + s*w_s + 1)"
    assert terms(inhibited) == {("s", rate), ("p", rate), ("p", "p")}, inhibited
    assert inhibited.constants.value.to_dict() == pytest.approx({"w_p": 1 / 1.5, "w_s": 1 / 0.8}, rel=0.08)
    assert re.match(r"s' = -[\d.]+\*s/\(1 \+ [\d.]+\*p \+ [\d.]+\*s\)\n", str(inhibited))


def test_a_model_with_a_composite_is_saved_whole(inhibited, tmp_path):
    inhibited.save(tmp_path / "model.json")
    loaded = asy.Model.load(tmp_path / "model.json")
    assert (str(loaded), loaded.structure.shaped) == (str(inhibited), inhibited.structure.shaped)


def test_a_ping_pong_enzyme_with_a_competitive_inhibitor_is_found():
    side = "-2*a*b/(0.8*b*(1 + i/0.7) + 1.2*a + a*b)"
    model = fitted(law({"a": side, "b": side}, {"a": (0.1, 5), "b": (0.1, 5)}, 5.0, {"i": (0, 3)}, 0.01), 8)
    expected = {"w_b": 0.8 / 1.2, "w_a_b": 1 / 1.2, "w_b_i": 0.8 / 0.7 / 1.2}
    assert model.constants.value.to_dict() == pytest.approx(expected, rel=0.08), model
    assert len(terms(model)) == 2


def test_two_saturations_are_multiplied_out_into_the_law_of_a_two_substrate_enzyme():
    rate = "2*a*b/(0.5 + 0.8*a + 1.2*b + a*b)"
    enzyme = law({"a": f"u - {rate}", "b": f"0.4 - {rate}"}, {"a": (0.1, 5), "b": (0.1, 5)}, 8.0, {"u": (0, 0.8)}, 0.01)
    assert fitted(enzyme, 8).constants.value.to_dict() == pytest.approx({"w_a": 1.6, "w_b": 2.4, "w_a_b": 2}, rel=0.2)


def test_terms_over_one_denominator_print_as_one_fraction():
    equations = {"x": "(0.4 + 2*x**2)/(1 + x**2 + 3*y) - 0.4*x", "y": "1.2*x**2/(1 + x**2 + 3*y) - 0.5*y"}
    model = fitted(law(equations, {"x": (0, 4), "y": (0, 3)}, 6.0, noise=0.005), 8)
    side = str(model).splitlines()[0].removeprefix("x' = ")
    assert re.sub(r"\d\.\d+", "k", side) == "-k*x + (k + k*x**2)/(1 + k*x**2 + k*y)"
    point = {"x": 1.3, "y": 0.7}
    assert float(sympy.sympify(side).subs(point)) == pytest.approx(float(model.equations["x"].subs(point)), abs=2e-3)


def test_a_users_operator_is_applied_to_a_sum():
    system = law(
        {"x": "2*atan(0.8*x - 1.5*y) - 0.3*x", "y": "0.5*x - 0.2*y"}, {"x": (-3, 3), "y": (-4, 4)}, 3.0, noise=0.003
    )
    model = fitted(system, library=asy.Library(1, grow=True, families=[asy.Family("atan(x)", of="sum")]))
    assert model.constants.value.to_dict() == pytest.approx({"w_x": 0.8, "w_y": 1.5}, rel=0.05), model


def test_barred_operators_are_not_offered_and_the_bar_is_stored():
    library = asy.Library(2, grow=True, without=["/", "**", "sin", "cos"])
    shapes = {family.shape for family in library.structure(["x"]).families}
    assert {"exp(x)", "log(x)", "x**4", "abs(x)"} <= shapes
    assert not shapes & {"1/x", "x/(K + x)", "sqrt(x)", "(x/unit)**n", "sin(w*x)", "1/(1 + exp(-x))"}
    assert asy.Library.from_json(library.to_json()) == library


def test_a_pendulum_that_goes_over_the_top_many_times_is_found():
    model = fitted(law({"x": "y", "y": "-0.9*sin(x)"}, {"x": (-3, 3), "y": (-4, 4)}, 10.0, noise=0.01))
    assert terms(model) == {("x", "y"), ("y", "sin(x)")}, model


def test_every_seed_is_integrated_as_it_is_screened_and_is_finite_over_the_declared_space():
    rng, space = np.random.default_rng(0), asy.DesignSpace({"x": (0, 5), "y": (-2, 3)}, duration=1.0, samples=5)
    (structure,) = structures_for(space, asy.Library(1, grow=True))
    grammar = Grammar(structure, {"x": rng.uniform(1, 3, 50), "y": rng.uniform(1, 2, 50)})
    points = np.reshape(np.meshgrid(np.linspace(0, 5, 11), np.linspace(-2, 3, 12)), (2, -1))  # x = y = 0 gives 0/0.
    assert not {"log(x)", "1/x"} & {shape.family.shape for shapes in grammar.shapes.values() for shape in shapes}
    seeds = [*grammar.seeds(("y",), grammar.operators)[::4], *grammar.seeds(("x", "y"), grammar.operators)]
    assert len({seed.family for seed in seeds}) == len(grammar.operators)
    for seed in seeds:
        names, coordinates = [f"k{k}" for k in range(len(seed.constants))], rng.uniform(-1, 1, len(seed.constants))
        numbers = [constant.value(own) for constant, own in zip(seed.constants, coordinates, strict=True)]
        integrated = Basis(("x", "y"), (), (seed.expression(names),), tuple(names)).evaluate(points.T, 0, numbers)
        assert np.isfinite(integrated).all(), seed.expression(names)
        np.testing.assert_allclose(
            seed(dict(zip("xy", points, strict=True)), coordinates[None]), integrated, atol=1e-12
        )


def test_a_constant_leaves_the_range_that_earlier_data_gave_it():
    system = asy.systems.enzyme()
    (campaign := asy.Campaign(system.space)).add(runs_of(system))
    best = campaign.fit.solutions[0].estimate
    narrow = replace(best.structure, constants=(replace(best.structure.constants[0], low=0.9),))
    confined = choose_terms(best.under(narrow, best.values))
    assert confined.estimate.values[-1] == -1
    freed = search([confined], [new_shapes])[0]
    assert freed.structure.shaped == best.structure.shaped
    assert freed.score == pytest.approx(best.score, abs=1)
