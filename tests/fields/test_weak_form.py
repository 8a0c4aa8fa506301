import numpy as np
import pytest
import sympy

from activesindy import Library
from activesindy.equations.fields.jet import Jet
from activesindy.likelihood.fields.axes import roughness, time_tests
from activesindy.likelihood.fields.integrals import bursts
from activesindy.likelihood.fields.weak import WeakForm

JET = Jet(["u", "v"], ["x", "y"])
RING = np.linspace(0, 2 * np.pi, 64, endpoint=False)
TIMES = np.linspace(0, 1, 16)


def wave(times, x):
    return 1 + np.sin(x - times[:, None]) + 0.5 * np.cos(2 * x + times[:, None])


@pytest.mark.parametrize(
    "text",
    [
        *("u*v", "u_xxy", "u**2*u_x", "u*v_y", "u_xx + u_yy", "u*u_xx + u_x**2", "sin(u)*v_x", "u_xx + Abs(u)"),
        *("x*u_x", "x**2*y*u_xxy", "u_xx + u_x/x", "sin(x - t)*(u*u_xx + u_x**2)", "u_xx/(2 + x)", "sin(x*u)", "t"),
        *("v*u_xx + v_x*u_x", "x*(v*u_xy + v_x*u_y)", "exp(-x - t)*u_x", "2*sqrt(2)*u_xx + pi*u"),
    ],
)
def test_the_parts_of_a_term_add_up_to_it(text):
    term = sympy.sympify(text)
    assert sympy.expand(sum(JET.differentiate(source, orders) for orders, source in JET.parts(term)) - term) == 0


@pytest.mark.parametrize(
    "text", ["u*u_xx", "u_x**2", "u_x*v_y", "sin(u_x)", "v*u_xxx", "v*u_xx", "sign(x)*u_x", "Abs(x)*u_xx"]
)
def test_terms_without_a_weak_form_are_refused(text):
    with pytest.raises(ValueError, match="no weak form"):
        JET.parts(sympy.sympify(text))


@pytest.mark.parametrize(
    ("x", "periodic"), [(RING, True), (np.linspace(0, 5, 64), False), (2.5 * np.cos(np.linspace(np.pi, 0, 64)), False)]
)
def test_rows_satisfy_an_identity_between_terms(x, periodic):
    """For u = sin(x − t) the derivatives are known, so columns must stand in known relations."""
    form = WeakForm.of(["u"], {"x": x}, periodic, Library(2, derivatives=4))
    rows = form.rows(TIMES, np.sin(x - TIMES[:, None])[:, None])
    column = dict(zip(form.basis.names, rows.design.T, strict=True))
    tolerance = 1e-4 * np.abs(column["u"]).max()
    np.testing.assert_allclose(column["u_x"], -rows.targets[:, 0], atol=tolerance)
    np.testing.assert_allclose(column["u_xx"], -column["u"], atol=tolerance)
    np.testing.assert_allclose(column["u_xxxx"], column["u"], atol=10 * tolerance)
    np.testing.assert_allclose(column["u*u_xx + u_x**2"], column["1"] - 2 * column["u**2"], atol=tolerance)


@pytest.mark.parametrize("periodic", [True, False])
def test_predicted_noise_matches_the_scatter_of_residuals(periodic):
    form = WeakForm.of(["u"], {"x": RING}, periodic, Library(0, ["u_xx", "u*u_x", "u**3"], constant=False))
    exact, sigma, coefficients = wave(TIMES, RING)[:, None], np.array([0.05]), np.array([0.3, -1.0, 0.5])
    rng = np.random.default_rng(0)
    draws = [form.rows(TIMES, exact + rng.normal(0, sigma, exact.shape), sigma) for _ in range(60)]
    # The four smoothest modes are kept in every draw.
    each = [(rows.residuals(0, coefficients), rows.constant.shape) for rows in draws]
    values = np.array([part.values.reshape(shape)[:, :4] for part, shape in each])
    predicted = np.array([part.noise.reshape(shape)[:, :4] for part, shape in each])
    assert np.mean(values.var(axis=0, ddof=1) / predicted.mean(axis=0)) == pytest.approx(1, abs=0.2)


def test_the_variances_of_the_columns_match_their_scatter():
    form = WeakForm.of(["u"], {"x": RING}, False, Library(0, ["u_xx", "u*u_x", "u**3"], constant=False))
    exact, sigma, rng = wave(TIMES, RING)[:, None], np.array([0.05]), np.random.default_rng(0)
    draws = [form.rows(TIMES, exact + rng.normal(0, sigma, exact.shape), sigma) for _ in range(60)]
    scatter = np.var([rows.table[:, :4] for rows in draws], axis=0, ddof=1)
    predicted = draws[0].variances.reshape(draws[0].table.shape)[:, :4]
    assert np.mean(scatter / predicted, axis=(0, 1)) == pytest.approx(1, abs=0.25)


def test_powers_are_unbiased_under_noise():
    form = WeakForm.of(["u"], {"x": RING}, True, Library(0, ["1", "u**3"], constant=False))
    times = np.linspace(0, 1, 2000)
    rows = form.rows(times, np.random.default_rng(0).normal(1, 0.5, (len(times), 1, len(RING))))
    ones, cubes = rows.design.T
    assert cubes @ ones / (ones @ ones) == pytest.approx(1, abs=0.04)  # The plain mean of u³ is 1.75.


def test_noise_is_estimated_from_roughness_alone():
    exact = wave(TIMES, RING)[:, None]
    form = WeakForm.of(["u"], {"x": RING}, True)
    assert form.survey(TIMES, exact).noise < 1e-8
    assert form.survey(TIMES, exact + np.random.default_rng(0).normal(0, 0.1, exact.shape)).noise == pytest.approx(
        0.1, rel=0.2
    )


@pytest.mark.parametrize("count", [3, 4, 9])
def test_time_tests_integrate_by_parts_on_uneven_times(count):
    times = np.cumsum(np.random.default_rng(count).uniform(0.5, 1.5, count))
    values, slopes = time_tests(times)[0]
    np.testing.assert_allclose(slopes @ times**2, values @ (2 * times), atol=1e-6)


def test_roughness_removes_polynomials_and_keeps_white_noise():
    points = np.sort(np.random.default_rng(0).random(20))
    differences = roughness(points, 4).toarray()
    np.testing.assert_allclose(differences @ np.vander(points, 4), 0, atol=1e-10)
    np.testing.assert_allclose(np.linalg.norm(differences, axis=1), 1)


def test_pauses_end_bursts_but_a_slower_pace_is_a_burst_of_its_own():
    assert [len(burst) for burst in bursts(np.array([0, 1, 2, 10, 11, 12, 20, 21, 22.0]))] == [3, 3, 3]
    assert [len(burst) for burst in bursts(np.array([0, 1, 10, 11, 20, 21, 30, 31.0]))] == [2, 2, 2, 2]
    assert [len(burst) for burst in bursts(np.r_[0:20, 20:200:10].astype(float))] == [21, 17]
