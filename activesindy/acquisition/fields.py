"""The FIM increment for fields, where each score costs the solution of a PDE."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from botorch.acquisition import AcquisitionFunction

from activesindy.acquisition.baselines import Sobol
from activesindy.acquisition.disagreement import Disagreement
from activesindy.acquisition.eig.gain import EIG
from activesindy.acquisition.entropy.loop import SurrogateSearch
from activesindy.acquisition.fisher.criteria import Aim, RelativeError
from activesindy.acquisition.fisher.fim import FIM
from activesindy.acquisition.fisher.increment import FIMIncrement
from activesindy.acquisition.protocol import Acquisition, Situation
from activesindy.data.arrays import Floats, Ints
from activesindy.data.fields.space import FieldSpace
from activesindy.inference.fields.observations import of_fields
from activesindy.inference.infer import Fit
from activesindy.likelihood.fields.equation import combine, linearise
from activesindy.likelihood.fields.integrals import Integrals
from activesindy.likelihood.fields.rows import Rows
from activesindy.oracles.spectral import SpectralSolver

TOLERANCE = 1e-2
MOST_STEPS = 256
"""A prediction that needs more steps than this between two snapshots is too fast for them, and is worth nothing."""


@dataclass(frozen=True)
class FieldFIM:
    """Choose the initial field whose predicted snapshots cut the relative error of the coefficients most.

    The best model is solved from each candidate, sensor noise is added, and the result is integrated as a real run
    would be. So modes that would be lost in the noise, and changes too fast for the snapshots, count for little.
    """

    def build(self, situation: Situation) -> AcquisitionFunction:
        """The increment as a BoTorch function on the unit cube."""
        space, fit = situation.space, situation.fit
        if not (isinstance(space, FieldSpace) and fit is not None and fit.model.kind == "field"):
            raise ValueError("FieldFIM needs a FieldSpace, and a model of its fields.")
        criterion = RelativeError.of(fit.model.posterior, fit.quadratic)
        preview = _FieldPreview(space, fit, criterion.columns, situation.rng)
        return FIMIncrement(
            [Aim(criterion, preview.predicted)],
            situation.pending,
            lambda: np.array([preview.information(run) for run in preview.integrals.runs]),
        )


@dataclass(frozen=True)
class _OnceSolvable:
    """Fills the space evenly until there is a model that has terms and can repeat the last experiment."""

    acquisition: Acquisition

    def build(self, situation: Situation) -> AcquisitionFunction:
        space, fit = situation.space, situation.fit
        if isinstance(space, FieldSpace) and fit is not None and fit.model.kind == "field":
            terms = fit.model.structure.fitted(fit.model.posterior.best)
            last = situation.finished[-1:]
            if len(terms) and np.isfinite(_FieldPreview(space, fit, terms, situation.rng).predicted(last)).all():
                return self.acquisition.build(situation)
        return Sobol().build(situation)


def for_fields(acquisition: Acquisition) -> Acquisition:
    """The counterpart for fields of a built-in acquisition. A user's own is left as it is."""
    gain = acquisition.gain if isinstance(acquisition, SurrogateSearch) else acquisition
    if not isinstance(gain, FIM | EIG | Disagreement):
        return acquisition
    if gain != FIM():
        raise ValueError(f"{gain} is for ODEs. For fields, choose 'fim', 'pes', 'nes', 'sobol' or 'random'.")
    return _OnceSolvable(
        replace(acquisition, gain=FieldFIM()) if isinstance(acquisition, SurrogateSearch) else FieldFIM()
    )


class _FieldPreview:
    """Runs experiments on the best model. Every candidate meets the same noise, so that scores vary smoothly."""

    def __init__(self, space: FieldSpace, fit: Fit, columns: Ints, rng: np.random.Generator) -> None:
        self._space, self._fit, self._columns = space, fit, columns
        self.integrals = of_fields(fit.solutions[0]).integrals
        self._solver = SpectralSolver(fit.model.equations, space.coordinates)
        levels = np.reshape(list(fit.model.noise.values()), (-1, *[1] * len(space.grid)))
        self._noise = levels * rng.standard_normal((space.samples, *self.integrals.form.shape))

    def predicted(self, points: Floats) -> Floats:
        """The information (n, k, k) at points (n, dimension); NaN where the model cannot be solved."""
        informations = np.full((len(points), len(self._columns), len(self._columns)), np.nan)
        starts, _, clocks = self._space.settings(points)
        for information, start, times in zip(informations, starts, clocks, strict=True):
            first = np.array(list(self._space.initial(start).values()))
            snapshots = self._solver.solve(first, times, TOLERANCE, MOST_STEPS) + self._noise
            if np.isfinite(snapshots).all():
                with suppress(ValueError):  # The fields may leave the range in which a term is defined.
                    run = Integrals.of(self.integrals.form, times, snapshots.swapaxes(0, 1))
                    information[:] = self.information(run.rows)
        return informations

    def information(self, blocks: Sequence[Rows]) -> Floats:
        """(k, k): the information in the rows of one run."""
        whole = combine(linearise(blocks, self._fit.model.coefficients)).information
        return whole[np.ix_(self._columns, self._columns)]
