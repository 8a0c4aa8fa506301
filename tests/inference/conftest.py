import numpy as np
import pandas as pd
import pytest
import sympy
from scipy.integrate import solve_ivp


def parsed(equations):
    names = {name: sympy.Symbol(name) for name in [*equations, "u"]}
    return {state: sympy.sympify(side, names) for state, side in equations.items()}


def coefficients(sides):
    split = {state: sympy.expand(side).as_coefficients_dict() for state, side in sides.items()}
    return {(state, term): float(c) for state, terms in split.items() for term, c in terms.items() if c * term != 0}


@pytest.fixture(scope="session")
def record():
    """Simulate with SciPy alone. `noise` is a share of each state's standard deviation."""

    def record(equations, start, times, noise=0.01, seed=0, rtol=1e-10):
        field = sympy.lambdify([[sympy.Symbol(name) for name in equations]], list(parsed(equations).values()))
        states = solve_ivp(lambda _, x: field(x), times[[0, -1]], start, t_eval=times, rtol=rtol, atol=1e-3 * rtol).y.T
        states = states + noise * states.std(axis=0) * np.random.default_rng(seed).normal(size=states.shape)
        return pd.DataFrame({"t": times, **dict(zip(equations, states.T, strict=True))})

    return record


@pytest.fixture(scope="session")
def assert_found():
    def assert_found(model, equations, rel=0.03, verdict="settled"):
        assert coefficients(model.equations) == pytest.approx(coefficients(parsed(equations)), rel=rel, abs=0)
        assert verdict is None or model.verdict == verdict, model

    return assert_found
