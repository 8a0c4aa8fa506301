"""What a structure says of the rig around its equations: how the inputs act, and how the readings err."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from numbers import Real
from typing import Any, Literal, NamedTuple, Self, cast

import numpy as np
import sympy

from activesindy.data.arrays import Floats

VARIATION, FORCING, GAIN, EARLIER, DISTURBANCE = "variation", "forcing", "gain", "earlier", "disturbance"
Curve = Literal["linear", "band-limited"]


@dataclass(frozen=True)
class Noise:
    """A sensor's Gaussian noise, of variance absolute² + (relative·y)² about a value y. What is left out is estimated.

    Attributes:
        absolute: The standard deviation at a value of 0, in the sensor's units. With `log`, that of the logarithm.
        relative: The standard deviation as a fraction of the value, such as 0.05 for 5%.
        log: Whether the noise is on the natural logarithm of the reading, with a constant size there.
    """

    absolute: float | None = None
    relative: float | None = None
    log: bool = False

    def __post_init__(self) -> None:
        for name in ("absolute", "relative"):
            if (size := getattr(self, name)) is not None:
                if isinstance(size, bool) or not isinstance(size, Real) or not 0 <= float(size) < math.inf:
                    raise ValueError(f"The {name} noise must be a finite number from 0 up, not {size!r}.")
                object.__setattr__(self, name, float(size))
        if self.log not in (True, False):
            raise ValueError(f"log must be True or False, not {self.log!r}.")
        if self.log and self.relative is not None:
            raise ValueError(f"Noise on the logarithm is relative already. Write Noise({self.relative:g}, log=True).")
        if self.absolute == 0 and (self.log or self.relative == 0):
            raise ValueError("The noise cannot be 0. For exact data, leave it out.")

    @property
    def complete(self) -> bool:
        """Whether nothing is left to estimate."""
        return self.absolute is not None and (self.log or self.relative is not None)

    def at(self, values: Floats) -> Floats:
        """The standard deviation of readings about values of any shape. A part that is left out counts as 0."""
        absolute, relative = self.absolute or 0.0, self.relative or 0.0
        return absolute * np.abs(values) if self.log else np.hypot(absolute, relative * values)

    def disturbed(self, values: Floats, draws: Floats) -> Floats:
        """Readings of values, given standard normal draws of the same shape."""
        return values * np.exp((self.absolute or 0.0) * draws) if self.log else values + self.at(values) * draws

    def no_less_than(self, floor: float) -> Self:
        """With an absolute part of at least this size, unless it is on the logarithm."""
        return self if self.log else replace(self, absolute=max(self.absolute or 0.0, floor))

    def deviation(self, sensor: str) -> sympy.Expr:
        """The standard deviation of a `complete` noise model, as `NoiseModel.deviations` holds it."""
        if not self.relative:
            return sympy.Float(self.absolute)
        return sympy.sqrt((self.absolute or 0.0) ** 2 + self.relative**2 * sympy.Symbol(sensor) ** 2)


Statement = Noise | str
"""What a user says of a sensor's noise: its law, or the name of the column of its error bars."""
NoiseOption = float | Statement | Mapping[str, float | Statement] | None
"""One statement for all sensors, or some by name. A number is a standard deviation."""


def statements(option: NoiseOption, sensors: Sequence[str]) -> dict[str, Statement]:
    """A user's `noise`, checked, for each sensor of which it says something."""
    given = option if isinstance(option, Mapping) else dict.fromkeys(() if option is None else sensors, option)
    found: dict[str, Statement] = {}
    for name, each in given.items():
        if name not in sensors:
            raise ValueError(f"noise names {name!r}, but the sensors are {', '.join(sensors)}.")
        if not isinstance(each, Noise | str | Real):
            raise TypeError(f"The noise of {name} must be a number, a column's name or a Noise, not {each!r}.")
        if each in sensors:
            raise ValueError(f"{each} is a sensor, so it cannot hold the error bars of {name}.")
        found[name] = each if isinstance(each, Noise | str) else Noise(cast("float", each), 0.0)
    return {name: found[name] for name in sensors if found.get(name, Noise()) != Noise()}


def statements_to_json(stated: Mapping[str, Statement]) -> dict[str, Any]:
    return {name: each if isinstance(each, str) else asdict(each) for name, each in stated.items()}


def statements_from_json(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {name: each if isinstance(each, str) else Noise(**each) for name, each in stored.items()}


class Transform(NamedTuple):
    """An input that is not held from row to row.

    Attributes:
        input: Its name.
        noise: The standard deviation of the noise on its log. With none, the rows are samples of a smooth signal.
        curve: How that signal runs between its samples. Without one, only its mean over each interval counts.
    """

    input: str
    noise: float = 0.0
    curve: Curve | None = None


@dataclass(frozen=True)
class Fault:
    """Further unknowns of a likelihood, each Gaussian about 0.

    Attributes:
        kind: A sensor's "drift" in a unit of time since the run began is the same in all runs. Each run has its own
            "varying_drift", its own "offset" of a sensor, and its own relative "variation" of a parameter. "forcing" is
            the error that an equation builds up in a unit of time because an input is not known exactly, and
            "gain" the share by which the log may then overstate that input's swings. Before each run, a late input was
            at an "earlier" level that differs from its first. A "disturbance" is coloured noise in an equation.
        subject: The sensor, parameter, state or input. An empty name stands for each parameter.
        size: The standard deviation.
        time: The correlation time of a disturbance.
    """

    kind: str
    subject: str
    size: float
    time: float = 0.0


class NoiseModel(NamedTuple):
    """How the readings err. A fit estimates the process noise, and that of each sensor whose deviation is not stated.

    Attributes:
        faults: Those of the rig.
        proportional: The sensors whose variance is a² + b²y² at a reading y, each with its b²/a².
        disputed: The faults that the data neither prove nor rule out, whether or not they are among `faults`.
        deviations: The sensors whose standard deviation is stated, each with an expression in the constants, inputs,
            states and outputs. A reading's is that times its `Trajectory.errors`, if it has one.
        logarithmic: The sensors whose noise is Gaussian on the natural logarithm of the reading.
        weighted: The sensors whose deviations are an unknown multiple of their `Trajectory.errors`.
        stated: What the user said of some sensors. The fields above hold what follows from that.
    """

    faults: tuple[Fault, ...] = ()
    proportional: tuple[tuple[str, float], ...] = ()
    disputed: tuple[Fault, ...] = ()
    deviations: tuple[tuple[str, sympy.Expr], ...] = ()
    logarithmic: tuple[str, ...] = ()
    weighted: tuple[str, ...] = ()
    stated: tuple[tuple[str, Statement], ...] = ()

    @property
    def given(self) -> set[str]:
        """The sensors whose kind of noise is not for a fit to find."""
        return {name for name, _ in (*self.stated, *self.deviations)}

    @property
    def disturbances(self) -> list[Fault]:
        return [each for each in self.faults if each.kind == DISTURBANCE]

    @property
    def literal(self) -> set[str]:
        """The sensors whose deviations are part of a published problem. Every reading of theirs counts as it stands."""
        return dict(self.deviations).keys() - dict(self.stated).keys()

    @property
    def error_bars(self) -> dict[str, str]:
        """The column of each sensor whose error bars were stated."""
        return {name: each for name, each in self.stated if isinstance(each, str)}

    def as_given(self) -> Self:
        """Without all that a fit has found."""
        logarithmic = tuple(name for name in self.logarithmic if name in self.given)
        return type(self)(deviations=self.deviations, logarithmic=logarithmic, stated=self.stated)

    def stating(self, stated: Mapping[str, Statement]) -> Self:
        """With these statements in place of whatever it said of their sensors."""
        deviations = {name: each for name, each in self.deviations if name not in stated}
        logarithmic = [name for name in self.logarithmic if name not in stated]
        for name, each in stated.items():
            if isinstance(each, str) or each.complete:
                deviations[name] = sympy.S.One if isinstance(each, str) else each.deviation(name)
            logarithmic += [name] * (isinstance(each, Noise) and each.log)
        return self._replace(
            proportional=tuple(each for each in self.proportional if each[0] not in stated),
            deviations=tuple(deviations.items()),
            logarithmic=tuple(logarithmic),
            weighted=tuple(name for name in self.weighted if name not in stated),
            stated=tuple({**dict(self.stated), **stated}.items()),
        )

    def adding(self, *faults: Fault) -> Self:
        return self._replace(faults=(*self.faults, *faults))
