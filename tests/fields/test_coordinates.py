"""Terms in the coordinates, fields that are inputs, and grids as other programs keep them."""

import numpy as np
import pytest

import activesindy as asy
from activesindy import Library
from activesindy.systems import FieldSystem, largest_error, with_noise

RING = np.linspace(0, 2 * np.pi, 64, endpoint=False)
TIMES = np.linspace(0, 3, 72)
START = {"u": np.sin(RING) + np.cos(2 * RING + 1) + 0.5 * np.sin(4 * RING)}
BURGERS = FieldSystem("Burgers", {"u": "0.2*u_xx - u*u_x + 0.5*u_x"}, {"x": RING}, TIMES, START)
QUADRATIC = Library(2, derivatives=2)


def assert_found(model, equations, within=0.03):
    assert largest_error(model, equations) < within, model
    assert model.verdict == "settled", model


def record(side, times=TIMES):
    return FieldSystem("rig", {"u": side}, {"x": RING}, times, START).record()


def test_heat_spreads_from_a_line():
    r, times = np.linspace(0.2, 4, 60), np.linspace(0.3, 3, 80)
    heat = with_noise({"u": np.exp(-(r**2) / (2 * times[:, None])) / times[:, None]}, 0.01)
    model = asy.fit_field(heat, times, {"r": r}, library=Library(1, ["u_r/r"], 2))
    assert_found(model, {"u": "0.5*u_rr + 0.5*u_r/r"})
    assert model.tested["r"] == (0.2, 4)
    assert str(asy.Model.from_json(model.to_json())) == str(model)


@pytest.mark.parametrize("periodic", [False, True])
def test_a_factor_that_does_not_wrap_around(periodic):
    """A wave packet is squeezed towards the origin. It is periodic only by being nil at both ends."""
    x, times = np.linspace(-6, 6, 128, endpoint=False), np.linspace(0, 1, 48)
    place = x * np.exp(0.7 * times[:, None])
    packet = with_noise({"u": 2 + np.exp(-(place**2) / 3) * np.sin(2 * place + 1)}, 0.01)
    model = asy.fit_field(packet, times, {"x": x}, periodic=periodic, library=Library(1, ["x*u_x", "x*u"], 2))
    assert_found(model, {"u": "0.7*x*u_x"})


def test_t_is_the_time_as_given():
    side, times = "0.1*u_xx + sin(x - 2*t) + 0.3*cos(x)*u", TIMES + 5
    library = Library(1, ["sin(x - 2*t)", "cos(x - 2*t)", "cos(x)*u", "t*u"], 2)
    assert_found(asy.fit_field(record(side, times), times, {"x": RING}, periodic=True, library=library), {"u": side})


def test_the_solver_follows_a_source_in_space_and_time():
    system = FieldSystem("forced", {"u": "u_xx + sin(x)*(cos(t) + sin(t))"}, {"x": RING}, TIMES, {"u": 0 * RING})
    np.testing.assert_allclose(system.solve()["u"], np.outer(np.sin(TIMES), np.sin(RING)), atol=1e-6)


@pytest.mark.parametrize("noise", [0, 0.2])
def test_a_measured_flow_carries_a_dye(noise):
    flow = with_noise({"v": 1 + np.sin(RING - TIMES[:, None])}, noise, seed=1)
    fields = flow | record("0.1*u_xx - (1 + sin(x - t))*u_x")
    library = Library(1, ["u_x", "u_xx", "v*u_x"]) if noise else QUADRATIC
    model = asy.fit_field(fields, TIMES, {"x": RING}, periodic=True, library=library, controls=["v"])
    assert model.states == ("u",)
    assert_found(model, {"u": "0.1*u_xx - v*u_x"})


@pytest.mark.parametrize(
    ("source", "values"),
    [
        ("sin(3*x)", np.sin(3 * RING)),
        ("sin(3*t)", np.sin(3 * TIMES)[:, None]),
        ("sin(3*x)*tanh(200*(t - 1.5))", np.outer(np.sign(TIMES - 1.5), np.sin(3 * RING))),
    ],
)
def test_a_source_may_be_steady_uniform_or_switched(source, values):
    fields = record(f"0.1*u_xx + 2*{source}") | {"q": values}
    model = asy.fit_field(fields, TIMES, {"x": RING}, periodic=True, library=Library(1, ["u_xx"]), controls="q")
    assert_found(model, {"u": "0.1*u_xx + 2*q"})


def test_a_conductivity_that_varies_in_space():
    fields = record("0.1*((2 + sin(x))*u_xx + cos(x)*u_x)") | {"k": 2 + np.sin(RING)}
    library = Library(0, ["u", "u_x", "u_xx", "k*u_xx + k_x*u_x"])
    model = asy.fit_field(fields, TIMES, {"x": RING}, periodic=True, library=library, controls=["k"])
    assert_found(model, {"u": "0.1*(k*u_xx + k_x*u_x)"})


@pytest.mark.parametrize("periodic", [False, True])
def test_a_falling_axis_gives_the_same_equations(periodic):
    u, library = BURGERS.record()["u"], Library(2, ["sin(u)*u_x"], 3)
    rising = asy.fit_field({"u": u}, TIMES, {"x": RING}, periodic=periodic, library=library)
    falling = asy.fit_field({"u": u[:, ::-1]}, TIMES, {"x": RING[::-1]}, periodic=periodic, library=library)
    assert_found(falling, BURGERS.equations)
    np.testing.assert_allclose(falling.coefficients, rising.coefficients, rtol=2e-3)


def test_the_solver_takes_a_falling_axis():
    mirrored = FieldSystem("Burgers", BURGERS.equations, {"x": RING[::-1]}, TIMES, {"u": START["u"][::-1]})
    np.testing.assert_allclose(mirrored.solve()["u"][:, ::-1], BURGERS.solve()["u"], atol=1e-8)


@pytest.mark.parametrize("shape", [(1, -1), (-1, 1)])
@pytest.mark.parametrize("count", [1, 2])
def test_vectors_may_be_rows_or_columns(shape, count):
    runs = [BURGERS.record(seed=seed) for seed in range(count)]
    model = asy.fit_field(runs, TIMES.reshape(shape), {"x": RING.reshape(shape)}, periodic=True, library=QUADRATIC)
    assert_found(model, BURGERS.equations)


def test_a_plane_with_one_row_is_a_line():
    row = {"u": BURGERS.record()["u"][:, None]}
    assert_found(asy.fit_field(row, TIMES, {"y": [0.0], "x": RING}, periodic=True), BURGERS.equations)


def test_a_field_may_have_the_name_of_a_coordinate():
    model = asy.fit_field({"t": BURGERS.record()["u"]}, TIMES, {"x": RING}, periodic=True, library=QUADRATIC)
    assert_found(model, {"t": "0.2*t_xx - t*t_x + 0.5*t_x"})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"controls": ["p"]}, "controls names 'p'"),
        ({"controls": ["u", "q"]}, "no equation to find"),
        ({"fields": {"u": np.ones((72, 64)), "q": TIMES}}, r"q has the shape \(72,\)"),
        ({"grid": {"x": np.abs(RING - 1)}}, "rise or fall"),
        ({"grid": {"x": RING.reshape(2, -1)}}, "one row of numbers"),
        ({"library": Library(1, ["u_x/x"])}, "u_x/x is not finite"),
    ],
)
def test_bad_input_is_refused(changes, message):
    given = {"fields": {"u": np.ones((72, 64)), "q": RING}, "times": TIMES, "grid": {"x": RING}, "controls": ["q"]}
    with pytest.raises(ValueError, match=message):
        asy.fit_field(**given | changes)
