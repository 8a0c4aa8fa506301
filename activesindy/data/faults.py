"""Faults of a rig that a fit can allow for."""

from dataclasses import dataclass
from typing import Literal

FaultKind = Literal["drift", "varying_drift", "offset", "variation", "forcing", "gain"]


@dataclass(frozen=True)
class Fault:
    """Further unknowns of a likelihood, each Gaussian about 0.

    Attributes:
        kind: A sensor's "drift" in a unit of time since the run began is the same in all runs. Each run has its own
            "varying_drift", its own "offset" of a sensor, and its own relative "variation" of a parameter. "forcing" is
            the error that an equation builds up in a unit of time because an input is not known exactly, and
            "gain" the share by which the log may then overstate that input's swings.
        subject: The sensor, parameter, state or input. An empty name stands for each parameter.
        size: The standard deviation.
    """

    kind: FaultKind
    subject: str
    size: float
