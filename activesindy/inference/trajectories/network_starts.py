"""Where the search of a network begins: at an earlier model, or with no reactions and much process noise."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from activesindy.equations.structure import Structure
from activesindy.inference.infer import Start
from activesindy.inference.model import Model
from activesindy.inference.optimiser import Estimate
from activesindy.inference.reactions.regression import stated_part
from activesindy.inference.trajectories.regression_starts import DENSE
from activesindy.likelihood.trajectories.preparation import prepare
from activesindy.likelihood.trajectories.series import Series


def network_starts(structure: Structure, series: Series, guess: Model | None) -> Iterator[Iterable[Start]]:
    """The only start of a network. It has process noise, since a new run may show what an earlier model lacks."""
    if guess:
        structure = _carried(structure, guess)
    values = structure.adopt(guess.structure, guess.posterior.best) if guess else structure.fixed
    initial = prepare(structure, series, values)
    sensor = [guess.noise.get(name, np.inf) if guess else np.inf for name in initial.series.names]
    likelihood = initial.with_process_share(DENSE[0], np.clip(sensor, initial.floor.sensor, initial.noise.sensor))
    likelihood = replace(likelihood, states=likelihood.states.clip(0))
    yield [Start(Estimate(likelihood.tracking(values), values))]


def _carried(structure: Structure, earlier: Model) -> Structure:
    """A structure with the reactions that a search found for an earlier model."""
    present = zip(earlier.structure.terms, earlier.posterior.best, strict=False)
    found = [term._replace(optional=False) for term, k in present if term.form and k]
    names = {name for term in found for factor in term.factors for name in factor.constants}
    constants = (each for each in earlier.structure.constants if each.name in names)
    return stated_part(structure).adding(found, constants) if found else structure
