"""The built-in systems. In each, `noise` is the measurement noise as a fraction of each state's standard deviation."""

from collections.abc import Callable

from activesindy.data.space import DesignSpace
from activesindy.equations.knowledge import DEFAULT
from activesindy.equations.library import Library
from activesindy.equations.mechanism import Mechanism
from activesindy.systems.system import NOISE, System

SAMPLES = 41
LORENZ_STARTS = {"x": (-20, 20), "y": (-25, 25), "z": (0, 50)}
FORM_NOISE = 0.02


def lorenz(*, sigma: float = 10.0, rho: float = 28.0, beta: float = 8 / 3, noise: float = NOISE) -> System:
    """Lorenz's convection model, chaotic by default."""
    space = DesignSpace(states=LORENZ_STARTS, duration=1.0, samples=SAMPLES)
    return System.from_equations("lorenz", _lorenz_equations(sigma, rho, beta), space, noise=noise)


def forced_lorenz(*, sigma: float = 10.0, rho: float = 28.0, beta: float = 8 / 3, noise: float = NOISE) -> System:
    """Lorenz's model with an input u added to the first equation, constant in each of five segments of a run."""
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
    """An epidemic, in the susceptible and infected fractions s and i.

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
"""By name, the functions that make the polynomial systems."""


def enzyme(*, V: float = 2.0, K: float = 0.8, noise: float = FORM_NOISE) -> System:
    """A substrate s that is fed at the rate u, and consumed by Michaelis and Menten's law."""
    space = DesignSpace({"s": (0, 5)}, {"u": (0, 1.5)}, 2, duration=4.0, samples=SAMPLES)
    return System.from_equations("enzyme", {"s": f"u - {V}*s/({K} + s)"}, space, DEFAULT, noise=noise)


def predation(*, capacity: float = 6.0, half: float = 1.5, noise: float = FORM_NOISE) -> System:
    """Rosenzweig and MacArthur's prey x and predators y, with a saturating (Holling type II) response."""
    eaten = f"x*y/({half} + x)"
    space = DesignSpace({"x": (0.2, 6), "y": (0.2, 4)}, duration=10.0, samples=SAMPLES)
    equations = {"x": f"x - x**2/{capacity} - {eaten}", "y": f"0.7*{eaten} - 0.35*y"}
    return System.from_equations("predation", equations, space, DEFAULT, noise=noise)


def repressilator(*, rate: float = 6.0, hill: float = 3, noise: float = FORM_NOISE) -> System:
    """Three proteins on a ring, each of which represses the next."""
    equations = {own: f"{rate}/(1 + {other}**{hill}) - {own}" for own, other in zip("xyz", "zxy", strict=True)}
    space = DesignSpace(dict.fromkeys("xyz", (0, 5)), duration=6.0, samples=SAMPLES)
    return System.from_equations("repressilator", equations, space, DEFAULT, noise=noise)


def pendulum(*, gravity: float = 9.0, damping: float = 0.4, noise: float = FORM_NOISE) -> System:
    """A damped pendulum, with its angle x in degrees and its speed y in degrees per second."""
    equations = {"x": "y", "y": f"-{gravity}*180/pi*sin(pi*x/180) - {damping}*y"}
    space = DesignSpace({"x": (-150, 150), "y": (-100, 100)}, duration=3.0, samples=SAMPLES)
    return System.from_equations("pendulum", equations, space, DEFAULT, noise=noise)


def kuramoto(*, coupling: float = 0.6, noise: float = FORM_NOISE) -> System:
    """Two oscillators with phases a and b, whose coupling synchronises them."""
    equations = {"a": f"1 + {coupling}*sin(b - a)", "b": f"0.4 + {coupling}*sin(a - b)"}
    space = DesignSpace({"a": (-3, 3), "b": (-3, 3)}, duration=4.0, samples=SAMPLES)
    return System.from_equations("kuramoto", equations, space, DEFAULT, noise=noise)


def tank(*, outflow: float = 0.7, noise: float = FORM_NOISE) -> System:
    """The level h of a tank that is filled at the rate u, and drains by Torricelli's law."""
    space = DesignSpace({"h": (0.2, 9)}, {"u": (0.3, 2)}, 2, duration=10.0, samples=SAMPLES)
    return System.from_equations("tank", {"h": f"u - {outflow}*sqrt(h)"}, space, DEFAULT, noise=noise)


def reactor(*, activation: float = 5000.0, noise: float = FORM_NOISE) -> System:
    """A reactant c that decays at a rate which follows Arrhenius's law in the temperature T, in kelvin."""
    space = DesignSpace({"c": (0.5, 3)}, {"T": (300, 400)}, 3, duration=4.0, samples=SAMPLES)
    equations = {"c": f"-0.4*c*exp({activation}*(1/350 - 1/T))"}
    return System.from_equations("reactor", equations, space, DEFAULT, noise=noise)


def servo(*, limit: float = 1.2, noise: float = FORM_NOISE) -> System:
    """A motor's speed w, under a command u that saturates in the actuator."""
    space = DesignSpace({"w": (-3, 3)}, {"u": (-3, 3)}, 5, duration=5.0, samples=SAMPLES)
    equations = {"w": f"2*max(-{limit}, min(u, {limit})) - 0.8*w"}
    return System.from_equations("servo", equations, space, DEFAULT, noise=noise)


def forced_duffing(*, force: float = 0.8, frequency: float = 2.3, noise: float = FORM_NOISE) -> System:
    """A stiffening spring, with position x and velocity y, under periodic forcing."""
    equations = {"x": "y", "y": f"-x - 0.5*x**3 - 0.3*y + {force}*cos({frequency}*t)"}
    space = DesignSpace({"x": (-2, 2), "y": (-2, 2)}, duration=8.0, samples=SAMPLES)
    return System.from_equations("forced_duffing", equations, space, DEFAULT, noise=noise)


FORMS: dict[str, Callable[..., System]] = {
    make.__name__: make
    for make in (enzyme, predation, repressilator, pendulum, kuramoto, tank, reactor, servo, forced_duffing)
}
"""The systems with non-polynomial terms. A campaign on one of them gets no library."""


def bioreactor(*, mu: float = 0.6, K: float = 2.0, Y: float = 0.5, noise: float = NOISE) -> System:
    """Cells X that grow by Monod's law on a substrate S, in a vessel diluted at the rate D. Only X is read."""
    mechanism = Mechanism(
        {"S": "D*(10 - S) - mu*X*S/(K + S)/Y", "X": "mu*X*S/(K + S) - D*X"},
        {"mu": (0.05, 5), "K": (0.1, 20), "Y": (0.05, 2)},
    )
    space = DesignSpace({"S": (0.5, 10), "X": (0.1, 2)}, {"D": (0, 0.4)}, 2, measured=["X"], duration=12.0, samples=25)
    return System.from_equations("bioreactor", mechanism, space, constants={"mu": mu, "K": K, "Y": Y}, noise=noise)


def heater(*, gain: float = 0.6, cooling: float = 120.0, lag: float = 25.0, noise: float = NOISE) -> System:
    """A heater H under a power Q in percent, and a sensor T that lags behind it. The rig is never reset."""
    mechanism = Mechanism(
        {"H": "(gain*Q + 20 - H)/cooling", "T": "(H - T)/lag"},
        {"gain": (0.05, 5), "cooling": (60, 1000), "lag": (1, 60)},
    )
    space = DesignSpace(
        {"H": 20.0, "T": 20.0}, {"Q": (0, 100)}, 3, measured=["T"], duration=300.0, samples=31, reset=False
    )
    constants = {"gain": gain, "cooling": cooling, "lag": lag}
    return System.from_equations("heater", mechanism, space, constants=constants, noise=noise)


MECHANISMS: dict[str, Callable[..., System]] = {make.__name__: make for make in (bioreactor, heater)}
"""The systems with a known mechanism, unknown constants and a hidden state."""
