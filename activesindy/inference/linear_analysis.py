"""What a model says of small departures from a point, whatever its coordinates, and how sure it is of that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from activesindy.data.arrays import Floats
from activesindy.data.experiment import Response
from activesindy.equations.flow import VectorField
from activesindy.equations.state_space import LinearPlant, operating_point
from activesindy.inference.posterior import Z_95, Posterior

INTEGRATING = 1e-9
"""A pole that is a smaller share of the fastest is at zero."""
_NUDGE = 1e-3


@dataclass(frozen=True, eq=False)
class LinearAnalysis:
    """A model about an `operating_point`, which moves with the parameters as far as it was left open.

    Intervals are to first order in the parameters. Draws would not do: a change of hidden coordinates leaves the plant
    as it is only along a curve, and a long straight step leaves that curve.
    """

    posterior: Posterior
    outputs: Sequence[str]
    ranges: Floats  # (2, n_variables)
    state: ArrayLike | None = None
    controls: ArrayLike | None = None
    time: float = 0.0

    @cached_property
    def plant(self) -> LinearPlant:
        """The linearisation under the best parameters."""
        return self._at(self.posterior.field)

    def band(self, quantity: Callable[[LinearPlant], Floats]) -> Response:
        """Any real numbers that follow from a plant, with their 95% intervals."""
        best = quantity(self.plant)
        squares = sum((((quantity(each) - best) / _NUDGE) ** 2 for each in self._nudged), np.zeros_like(best))
        return Response(best, best - Z_95 * np.sqrt(squares), best + Z_95 * np.sqrt(squares))

    def table(self) -> pd.DataFrame:
        """See `Model.linear_summary`."""
        structure, poles = self.posterior.structure, self.plant.poles
        poles = np.array(sorted(poles[poles.imag >= 0], key=abs))
        names = [f"pole {k}{part}" for k, pole in enumerate(poles, 1) for part in _parts(pole)]
        steady = np.abs(poles).min() > INTEGRATING * np.abs(poles).max() and structure.inputs
        names += [f"gain {source} to {sensor}" for sensor in self.outputs for source in structure.inputs if steady]
        names += [f"dead time {each.name}" for each in structure.delays]
        late = [structure.unfolded.inputs.index(each.name) for each in structure.delays]

        def numbers(plant: LinearPlant) -> Floats:
            own = plant.poles[linear_sum_assignment(np.abs(poles[:, None] - plant.poles))[1]]
            parts = np.column_stack([own.real, own.imag])[np.column_stack([np.ones(len(own), bool), poles.imag > 0])]
            gains = plant.frequency_response(np.zeros(1)).real.ravel() if steady else np.zeros(0)
            return np.concatenate([parts, gains, plant.lags[late]])

        found = self.band(numbers)
        columns = {"value": found.median, "low": found.low, "high": found.high}
        table = pd.DataFrame(columns, pd.Index(names, name="quantity"))
        # An input that never varied has no term, which is not to say that it has no effect.
        still = np.ptp(self.ranges[:, len(structure.states) :], axis=0) == 0
        untested = compress(structure.inputs, still & (not structure.complete))
        return table.drop([f"gain {name} to {sensor}" for name in untested for sensor in self.outputs if steady])

    @cached_property
    def _nudged(self) -> list[LinearPlant]:
        laplace = self.posterior.laplace
        values = np.tile(laplace.values, (len(laplace.columns), 1))
        values[:, laplace.columns] += _NUDGE * laplace.root.T
        return [self._at(VectorField(laplace.structure, each)) for each in values]

    def _at(self, field: VectorField) -> LinearPlant:
        point = operating_point(field, self.state, self.controls, self.ranges, self.time)
        return LinearPlant.about(field, self.outputs, point, self.time)


def _parts(pole: complex) -> tuple[str, ...]:
    return (", real part", ", imaginary part") if pole.imag else ("",)
