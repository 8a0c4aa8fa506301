"""The built-in systems. In each, `noise` is the sensors' standard deviation as a share of each state's spread."""

from collections.abc import Callable

from activesindy.data.space import DesignSpace
from activesindy.equations.library import Library
from activesindy.systems.system import NOISE, System

SAMPLES = 41
LORENZ_STARTS = {"x": (-20, 20), "y": (-25, 25), "z": (0, 50)}


def lorenz(*, sigma: float = 10.0, rho: float = 28.0, beta: float = 8 / 3, noise: float = NOISE) -> System:
    """Lorenz's convection model, chaotic by default."""
    space = DesignSpace(states=LORENZ_STARTS, duration=1.0, samples=SAMPLES)
    return System.from_equations("lorenz", _lorenz_equations(sigma, rho, beta), space, noise=noise)


def forced_lorenz(*, sigma: float = 10.0, rho: float = 28.0, beta: float = 8 / 3, noise: float = NOISE) -> System:
    """Lorenz's model with an input u added to the first equation, held over five stretches of each run."""
    equations = _lorenz_equations(sigma, rho, beta)
    equations["x"] += " + u"
    space = DesignSpace(states=LORENZ_STARTS, controls={"u": (-50, 50)}, segments=5, duration=1.0, samples=SAMPLES)
    return System.from_equations("forced_lorenz", equations, space, noise=noise)


def _lorenz_equations(sigma: float, rho: float, beta: float) -> dict[str, str]:
    return {"x": f"{sigma}*(y - x)", "y": f"x*({rho} - z) - y", "z": f"x*y - {beta}*z"}


def rossler(*, a: float = 0.2, b: float = 0.2, c: float = 5.7, noise: float = NOISE) -> System:
    """Rössler's system, chaotic by default. Its one nonlinear term shows only in the brief spikes of z."""
    equations = {"x": "-y - z", "y": f"x + {a}*y", "z": f"{b} + z*(x - {c})"}
    space = DesignSpace(states={"x": (-10, 10), "y": (-10, 10), "z": (0, 10)}, duration=3.0, samples=SAMPLES)
    return System.from_equations("rossler", equations, space, noise=noise)


def van_der_pol(*, mu: float = 0.8, noise: float = NOISE) -> System:
    """Van der Pol's oscillator, with position x and velocity y."""
    equations = {"x": "y", "y": f"{mu}*(1 - x**2)*y - x"}
    space = DesignSpace(states={"x": (-3, 3), "y": (-3, 3)}, duration=5.0, samples=SAMPLES)
    return System.from_equations("van_der_pol", equations, space, noise=noise)


def lotka_volterra(
    *, alpha: float = 1.1, beta: float = 0.4, gamma: float = 0.4, delta: float = 0.1, noise: float = NOISE
) -> System:
    """Prey x that breed at rate alpha, and predators y that die at rate gamma."""
    equations = {"x": f"{alpha}*x - {beta}*x*y", "y": f"{delta}*x*y - {gamma}*y"}
    space = DesignSpace(states={"x": (1, 10), "y": (1, 6)}, duration=10.0, samples=SAMPLES)
    return System.from_equations("lotka_volterra", equations, space, noise=noise)


def fitzhugh_nagumo(
    *, a: float = 0.7, b: float = 0.8, epsilon: float = 0.08, current: float = 0.5, noise: float = NOISE
) -> System:
    """A spiking neuron, with a fast voltage v and a slow recovery w."""
    equations = {"v": f"v - v**3/3 - w + {current}", "w": f"{epsilon}*(v + {a} - {b}*w)"}
    space = DesignSpace(states={"v": (-2.5, 2.5), "w": (-1, 2)}, duration=10.0, samples=SAMPLES)
    return System.from_equations("fitzhugh_nagumo", equations, space, noise=noise)


def sir(*, beta: float = 0.6, gamma: float = 0.15, noise: float = NOISE) -> System:
    """An epidemic, in the susceptible and infected shares s and i.

    The recovered share is 1 - s - i. As a third state it would make the library's terms linearly dependent.
    """
    equations = {"s": f"-{beta}*s*i", "i": f"{beta}*s*i - {gamma}*i"}
    space = DesignSpace(states={"s": (0.1, 0.7), "i": (0.02, 0.3)}, duration=20.0, samples=SAMPLES)
    return System.from_equations("sir", equations, space, noise=noise)


def cubic_oscillator(*, damping: float = 0.1, frequency: float = 2.0, noise: float = NOISE) -> System:
    """A damped oscillator with cubic terms only, which turns faster the farther out it starts."""
    equations = {"x": f"-{damping}*x**3 + {frequency}*y**3", "y": f"-{frequency}*x**3 - {damping}*y**3"}
    space = DesignSpace(states={"x": (-1.5, 1.5), "y": (-1.5, 1.5)}, duration=3.0, samples=SAMPLES)
    return System.from_equations("cubic_oscillator", equations, space, noise=noise)


def linear_oscillator(*, damping: float = 0.1, frequency: float = 2.0, noise: float = NOISE) -> System:
    """A damped linear oscillator."""
    equations = {"x": f"-{damping}*x + {frequency}*y", "y": f"-{frequency}*x - {damping}*y"}
    space = DesignSpace(states={"x": (-2, 2), "y": (-2, 2)}, duration=5.0, samples=SAMPLES)
    return System.from_equations("linear_oscillator", equations, space, noise=noise)


def lorenz96(n: int = 6, *, forcing: float = 8.0, noise: float = NOISE) -> System:
    """Lorenz's 1996 model of n states x1, x2, … on a ring, with a quadratic library."""
    if n < 4:
        raise ValueError(f"Lorenz-96 needs at least 4 states, but got n={n}.")
    x = [f"x{k + 1}" for k in range(n)]
    equations = {x[k]: f"({x[(k + 1) % n]} - {x[k - 2]})*{x[k - 1]} - {x[k]} + {forcing}" for k in range(n)}
    space = DesignSpace(states=dict.fromkeys(x, (-5, 10)), duration=1.0, samples=SAMPLES)
    return System.from_equations(f"lorenz96_{n}", equations, space, Library(degree=2), noise=noise)


SYSTEMS: dict[str, Callable[..., System]] = {
    make.__name__: make
    for make in (
        lorenz,
        forced_lorenz,
        rossler,
        van_der_pol,
        lotka_volterra,
        fitzhugh_nagumo,
        sir,
        cubic_oscillator,
        linear_oscillator,
        lorenz96,
    )
}
"""The function that makes each built-in system, by name."""
