import numpy as np
import pytest

from activesindy.information import kolmogorov_sinai_entropy, lyapunov_exponents

LORENZ = {"x": "10*(y - x)", "y": "x*(28 - z) - y", "z": "x*y - 8/3*z"}


def test_lorenz_has_its_published_exponents():
    exponents = lyapunov_exponents(LORENZ, [1, 3, 5], 500)
    np.testing.assert_allclose(exponents, [0.906, 0, -14.572], atol=0.03)
    assert exponents.sum() == pytest.approx(-41 / 3)


def test_units_of_states_and_time_do_not_matter():
    rescaled = {"x": "1e4*(1e-6*y - x)", "y": "1e3*(1e6*x*(28 - 1e6*z) - y)", "z": "1e3*(1e-12*x*y - 8/3*z)"}
    assert kolmogorov_sinai_entropy(rescaled, [1, 3e6, 5e-6], 0.3) == pytest.approx(906, rel=0.06)


def test_a_linear_system_has_the_real_parts_of_its_eigenvalues():
    equations = {"x": "-x/2 + 3*y + u", "y": "-3*x - y/2", "z": "-u*z + x"}
    np.testing.assert_allclose(
        lyapunov_exponents(equations, [0, 0, 0], 200, controls={"u": 40}), [-0.5, -0.5, -40], 1e-3
    )


def test_a_limit_cycle_has_no_entropy():
    hopf = {"x": "x - y - x*(x**2 + y**2)", "y": "x + y - y*(x**2 + y**2)"}
    np.testing.assert_allclose(lyapunov_exponents(hopf, [1e-3, 0], 200), [0, -2], atol=1e-3)
    assert kolmogorov_sinai_entropy(hopf, [1e-3, 0], 200) < 1e-3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (({"x": "x**2"}, [1], 10), "diverges"),
        (({"x": "-1e3*x"}, [0], 1e3), "Lower the duration"),
        ((LORENZ, [1, 2], 10), "each of x, y, z"),
        ((LORENZ, [1, 2, 3], 0), "positive"),
        (({"x": "u - x"}, [1], 10), "'u'"),
    ],
)
def test_bad_input_is_explained(arguments, message):
    with pytest.raises(ValueError, match=message):
        lyapunov_exponents(*arguments)
