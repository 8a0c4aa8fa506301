"""What an experiment costs, in a unit of the user's choice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from activesindy.data import limits
from activesindy.data.arrays import Floats, Mask


@dataclass(frozen=True, kw_only=True)
class Cost:
    """The cost of an experiment, as a sum of fixed and variable parts.

    Attributes:
        run: The fixed price of each experiment.
        time: The price of each unit of its duration.
        sample: The price of each sample time, however many sensors are read.
        reading: The price of each reading of a sensor: one for all sensors, or prices by name. Those left out are free.
        most: The most that one experiment may cost.
    """

    run: float = 0.0
    time: float = 0.0
    sample: float = 0.0
    reading: float | Mapping[str, float] = 0.0
    most: float | None = None

    def __post_init__(self) -> None:
        for name in ("run", "time", "sample"):
            object.__setattr__(self, name, _price(getattr(self, name), name))
        if isinstance(self.reading, Mapping):
            object.__setattr__(self, "reading", limits.by_name(self.reading, "reading", _price))
        else:
            object.__setattr__(self, "reading", _price(self.reading, "reading"))
        if self.most is not None:
            object.__setattr__(self, "most", limits.positive(self.most, "most"))

    def readings(self, names: Sequence[str]) -> Floats:
        """(n_names,): the price of one reading of each sensor."""
        prices = self.reading
        return np.array([prices.get(name, 0.0) if isinstance(prices, Mapping) else prices for name in names])

    def of(self, durations: Floats, samples: int, names: Sequence[str], read: Mask) -> Floats:
        """(batch,): the cost of runs, given their durations (batch,) and the sensors they `read` (batch, n_names)."""
        return np.asarray(self.run + self.time * durations + samples * (self.sample + read @ self.readings(names)))


def checked_cost(cost: object, measured: Sequence[str]) -> Cost | None:
    """A cost, or a dict of its arguments, for a rig with these sensors."""
    if isinstance(cost, Mapping):
        cost = limits.record(Cost, cost, "cost")
    if cost is not None and not isinstance(cost, Cost):
        raise TypeError(f"cost must be a Cost, such as Cost(run=5, time=1), not {cost!r}.")
    if cost and isinstance(cost.reading, Mapping):
        limits.by_name(cost.reading, "The cost's reading", _price, measured)
    return cost


def _price(value: object, label: str) -> float:
    if (price := limits.number(value, f"The price {label}")) < 0:
        raise ValueError(f"The price {label} cannot be negative, but is {price:g}.")
    return price
