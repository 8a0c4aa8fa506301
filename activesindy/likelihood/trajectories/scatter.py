"""How a sensor's readings scatter about a fit, and which kind of noise would scatter so."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import sympy

from activesindy.data.arrays import Floats
from activesindy.equations.noise import Noise, NoiseModel
from activesindy.likelihood.trajectories.linearisation import Linearisation
from activesindy.likelihood.trajectories.series import Series

LEAST_KEPT = 0.1
"""A reading says nothing of its noise if the path has taken up more of its error, as an unknown start may."""
_RATIOS = 10 ** np.arange(0, 6.1, 0.5)
"""Those of b²y² to a² that are tried, at the mean of y²."""
_SIZES = np.geomspace(1e-4, 10, 101)
_EXACT = 1e-4


class Kind(NamedTuple):
    """A kind of noise, with the drop in −2 log likelihood against even noise, and b²/a² if it is proportional."""

    gain: float
    name: Literal["even", "proportional", "log", "weighted"]
    ratio: float = 0.0


class Scatter(NamedTuple):
    """The plain readings of one sensor. Each array is (n,).

    Attributes:
        sensor: Its name.
        readings: What it read.
        expected: What the fit makes it read.
        kept: The share of each error's variance that the path has not taken up.
        dwell: For how many readings a coarse sensor stays on each level.
        bars: The error bars, NaN where there is none.
        assumed: The deviations under which it was fitted, up to a factor.
        order: 1 judges the errors by their differences. A wrong constant adds much to the errors, but little to those.
    """

    sensor: str
    readings: Floats
    expected: Floats
    kept: Floats
    dwell: Floats
    bars: Floats
    assumed: Floats
    order: int = 0

    @property
    def errors(self) -> Floats:
        return (self.readings - self.expected) / np.sqrt(self.kept * self.dwell)

    def deviance(self, deviations: Floats) -> Floats:
        """(...): that of the errors if their deviations (..., n) are an unknown multiple of these."""
        # The path passes on the errors of other readings. They may be much like a reading's own, or like any.
        others = self.assumed**2 * np.mean((deviations / self.assumed) ** 2, axis=-1, keepdims=True)
        mixed = np.sqrt(self.kept * deviations**2 + (1 - self.kept) * others)
        return np.asarray(_deviance(self.errors, np.array([deviations, mixed]), self.order).min(axis=0))

    def log_deviance(self, deviations: Floats | float = 1.0) -> float:
        """The same for noise on the logarithm."""
        working = self.readings * np.log(self.readings / self.expected) / np.sqrt(self.kept * self.dwell)
        return float(_deviance(working, self.readings * deviations, self.order))

    def likeliest(self, *, logarithms: bool = True) -> Kind:
        """The kind of noise that explains the errors best."""
        squares, kinds = self.expected**2, [Kind(0.0, "even")]
        if not np.abs(self.errors).mean() > _EXACT * self.expected.std() > 0:
            return kinds[0]
        even, ratios = float(self.deviance(np.ones(len(squares)))), _RATIOS / squares.mean()
        # A floor that the data cannot place must not vanish, so its prior is wider than even in the log.
        gains = even - self.deviance(np.sqrt(1 + np.outer(ratios, squares))) - np.log(10 * _RATIOS) / 2
        kinds.append(Kind(float(gains.max()), "proportional", float(ratios[gains.argmax()])))
        if logarithms and min(self.readings.min(), self.expected.min()) > 0:
            kinds.append(Kind(even - self.log_deviance(), "log"))
        if np.isfinite(self.bars).all():
            kinds.append(Kind(even - float(self.deviance(self.bars)), "weighted"))
        return max(kinds, key=lambda kind: kind.gain)

    def completed(self, law: Noise) -> Noise:
        """A law that lacks its absolute or its relative part, with the likeliest."""
        sizes = _SIZES * np.sqrt(np.mean(self.errors**2)) + 1e-100
        if law.absolute is None:
            laws = [replace(law, absolute=size) for size in sizes]
        else:
            laws = [replace(law, relative=size) for size in sizes / (np.sqrt(np.mean(self.expected**2)) or 1.0)]
        variances = np.array([each.at(self.expected) for each in laws]) ** 2 + 1e-200
        return laws[np.argmin(np.sum(self.errors**2 / variances + np.log(variances), axis=1) - np.log(sizes))]


def scatters(linear: Linearisation) -> Iterator[Scatter]:
    """That of each sensor which has readings."""
    series, corrected = linear.series, linear.corrected()
    kept = np.minimum(corrected.chain.sensor_variance * corrected.smoothed.sensor_information, 1.0)
    bars = np.full_like(kept, np.nan) if series.errors is None else series.errors
    for column, read in enumerate((series.measured & np.isfinite(corrected.expected) & (kept > LEAST_KEPT)).T):
        if read.any():
            tables = (
                series.readings,
                corrected.expected,
                kept,
                series.dwell,
                bars,
                np.sqrt(series.profile / series.dwell),
            )
            yield Scatter(series.names[column], *(table[read, column] for table in tables))


def noise_laws(model: NoiseModel, series: Series, sensor: Floats) -> dict[str, Noise]:
    """Those of the sensors whose noise follows the reading, given the level (n_names,) of each."""
    laws, deviations = {}, dict(model.deviations)
    if series.sizes is None or series.relative is None:
        return {}
    for name, ratio in model.proportional:
        column = series.names.index(name)
        absolute = sensor[column] / np.sqrt(1 + ratio * series.sizes[column] ** 2)
        laws[name] = Noise(absolute, absolute * np.sqrt(ratio))
    for name in (name for name in model.logarithmic if name not in deviations):
        laws[name] = Noise((sensor / series.sizes)[series.names.index(name)], log=True)
    for name, law in model.stated:
        if isinstance(law, Noise) and name in deviations and (law.log or law.relative != 0):
            low, high = (float(deviations[name].xreplace({sympy.Symbol(name): y})) for y in (0.0, 1e20))
            laws[name] = law if law.complete else Noise(low, high / 1e20)
    return laws


def _deviance(errors: Floats, deviations: Floats, order: int) -> Floats:
    """(...): by a Laplace likelihood, which a few outliers cannot sway, under deviations (..., n)."""
    size = np.mean(np.abs(np.diff(errors / deviations, order)), axis=-1)
    return np.asarray(2 * len(errors) * np.log(size + 1e-300) + 2 * np.log(deviations).sum(axis=-1))
