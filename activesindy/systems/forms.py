"""Built-in systems that no polynomial describes. A campaign on one is told nothing, and has to find the form."""

from collections.abc import Callable, Mapping

from activesindy.data.space import DesignSpace
from activesindy.equations.knowledge import DEFAULT
from activesindy.systems.system import System

NOISE = 0.02
SAMPLES = 41


def enzyme(*, V: float = 2.0, K: float = 0.8, noise: float = NOISE) -> System:
    """A substrate s that is fed at the rate u, and consumed by Michaelis and Menten's law."""
    space = DesignSpace({"s": (0, 5)}, {"u": (0, 1.5)}, 2, duration=4.0, samples=SAMPLES)
    return _system("enzyme", {"s": f"u - {V}*s/({K} + s)"}, space, noise)


def predation(*, capacity: float = 6.0, half: float = 1.5, noise: float = NOISE) -> System:
    """Rosenzweig and MacArthur's prey x and predators y, whose appetite saturates. One shape serves both equations."""
    eaten = f"x*y/({half} + x)"
    space = DesignSpace({"x": (0.2, 6), "y": (0.2, 4)}, duration=10.0, samples=SAMPLES)
    return _system("predation", {"x": f"x - x**2/{capacity} - {eaten}", "y": f"0.7*{eaten} - 0.35*y"}, space, noise)


def repressilator(*, rate: float = 6.0, hill: float = 3, noise: float = NOISE) -> System:
    """Three proteins on a ring, each of which represses the next."""
    equations = {own: f"{rate}/(1 + {other}**{hill}) - {own}" for own, other in zip("xyz", "zxy", strict=True)}
    space = DesignSpace(dict.fromkeys("xyz", (0, 5)), duration=6.0, samples=SAMPLES)
    return _system("repressilator", equations, space, noise)


def pendulum(*, gravity: float = 9.0, damping: float = 0.4, noise: float = NOISE) -> System:
    """A damped pendulum, with its angle x in degrees and its speed y in degrees per second."""
    equations = {"x": "y", "y": f"-{gravity}*180/pi*sin(pi*x/180) - {damping}*y"}
    space = DesignSpace({"x": (-150, 150), "y": (-100, 100)}, duration=3.0, samples=SAMPLES)
    return _system("pendulum", equations, space, noise)


def kuramoto(*, coupling: float = 0.6, noise: float = NOISE) -> System:
    """Two oscillators with phases a and b, which pull each other into step."""
    equations = {"a": f"1 + {coupling}*sin(b - a)", "b": f"0.4 + {coupling}*sin(a - b)"}
    space = DesignSpace({"a": (-3, 3), "b": (-3, 3)}, duration=4.0, samples=SAMPLES)
    return _system("kuramoto", equations, space, noise)


def tank(*, outflow: float = 0.7, noise: float = NOISE) -> System:
    """The level h of a tank that is filled at the rate u, and drains by Torricelli's law."""
    space = DesignSpace({"h": (0.2, 9)}, {"u": (0.3, 2)}, 2, duration=10.0, samples=SAMPLES)
    return _system("tank", {"h": f"u - {outflow}*sqrt(h)"}, space, noise)


def reactor(*, activation: float = 5000.0, noise: float = NOISE) -> System:
    """A reactant c that decays at a rate which follows Arrhenius's law in the temperature T, in kelvin."""
    space = DesignSpace({"c": (0.5, 3)}, {"T": (300, 400)}, 3, duration=4.0, samples=SAMPLES)
    return _system("reactor", {"c": f"-0.4*c*exp({activation}*(1/350 - 1/T))"}, space, noise)


def servo(*, limit: float = 1.2, noise: float = NOISE) -> System:
    """A motor's speed w, under a command u that its drive clips."""
    space = DesignSpace({"w": (-3, 3)}, {"u": (-3, 3)}, 5, duration=5.0, samples=SAMPLES)
    return _system("servo", {"w": f"2*max(-{limit}, min(u, {limit})) - 0.8*w"}, space, noise)


def forced_duffing(*, force: float = 0.8, frequency: float = 2.3, noise: float = NOISE) -> System:
    """A stiffening spring, with position x and velocity y, that is shaken in time."""
    equations = {"x": "y", "y": f"-x - 0.5*x**3 - 0.3*y + {force}*cos({frequency}*t)"}
    space = DesignSpace({"x": (-2, 2), "y": (-2, 2)}, duration=8.0, samples=SAMPLES)
    return _system("forced_duffing", equations, space, noise)


def _system(name: str, equations: Mapping[str, str], space: DesignSpace, noise: float) -> System:
    return System.from_equations(name, equations, space, DEFAULT, noise=noise)


FORMS: dict[str, Callable[..., System]] = {
    make.__name__: make
    for make in (enzyme, predation, repressilator, pendulum, kuramoto, tank, reactor, servo, forced_duffing)
}
"""The function that makes each of them, by name."""
