"""Built-in systems whose form is known, whose constants are sought, and of which one sensor shows only a part."""

from collections.abc import Callable

from activesindy.data.space import DesignSpace
from activesindy.equations.mechanism import Mechanism
from activesindy.systems.system import NOISE, System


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
"""The function that makes each of them, by name."""
