"""A row of the parameter table as a number, or as a parameter with its range, scale and prior."""

import math

from activesindy.equations.parameters import FLAT_PRIOR, Parameter
from activesindy.inference.petab.tables import Row

_BASES = {"lin": None, "log": math.e, "log10": 10.0}
_USUAL = "parameterScaleUniform"
_REACH = 8
"""A normal prior leaves nothing so many standard deviations from its mean."""


def parameter_of(row: Row) -> Parameter | float:
    """The parameter of a row if it is estimated, and otherwise its nominal value."""
    if row.choice("estimate", ("0", "1", "0.0", "1.0")).startswith("0"):
        return row.number("nominalValue")
    base = _BASES[row.choice("parameterScale", _BASES)]
    low, high, belief = row.number("lowerBound"), row.number("upperBound"), None
    if "laplace" in (kind := row.cells.get("objectivePriorType", _USUAL)).lower():
        raise ValueError(f"the objectivePriorType {kind} is not supported")
    if kind != _USUAL or "objectivePriorParameters" in row.cells:
        bases = {"uniform": None, "normal": None, "logNormal": math.e, _USUAL: base, "parameterScaleNormal": base}
        own, (a, b) = bases[row.choice("objectivePriorType", bases, kind)], _pair(row)
        if kind.lower().endswith("uniform"):
            low, high = max(low, _unscaled(a, own)), min(high, _unscaled(b, own))
        elif b > 0:
            # The prior is normal in the coordinate, so it decides the scale.
            base, belief = own, (_unscaled(a - b, own), _unscaled(a + b, own))
            low = _unscaled(a - _REACH * b, own) if own and low <= 0 else low
        else:
            raise ValueError(f"the standard deviation in objectivePriorParameters is {b:g}, but must be positive")
    if low >= high:
        raise ValueError(f"nothing lies between the bounds {low:g} and {high:g}. To fix a value, set estimate to 0")
    if base and low <= 0:
        raise ValueError(f"lowerBound is {low:g}, but must be positive on a logarithmic parameterScale")
    parameter = Parameter(row.text("parameterId"), low, high, linear=not base, prior=FLAT_PRIOR)
    return parameter.believed(*belief, deviations=1.0) if belief else parameter


def _pair(row: Row) -> tuple[float, float]:
    match row.values("objectivePriorParameters", 2):
        case [float() as a, float() as b]:
            return a, b
    raise ValueError("objectivePriorParameters must be numbers")


def _unscaled(x: float, base: float | None) -> float:
    if base and abs(x * math.log10(base)) > 300:
        raise ValueError("objectivePriorParameters are too large for a logarithmic scale")
    return float(base**x) if base else x
