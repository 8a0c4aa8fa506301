"""The seam between a campaign and the kind of equations that it looks for."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from activesindy.campaign.ledger import Entry
from activesindy.data.arrays import Floats
from activesindy.data.experiment import Experiment, Response
from activesindy.equations.structure import Structure
from activesindy.inference.infer import Fit
from activesindy.inference.model import Model
from activesindy.likelihood.surprise import Surprise


class Study(Protocol):
    """`OdeStudy` or `FieldStudy`."""

    @property
    def structures(self) -> tuple[Structure, ...]: ...
    def read(self, experiment: Experiment, result: Any, **options: Any) -> tuple[Experiment, Floats]: ...
    def recordings(self, data: Any, **options: Any) -> Iterator[tuple[Experiment, Floats]]: ...
    def fit(self, entries: Sequence[Entry], rng: np.random.Generator, guess: Model | None) -> Fit: ...
    def expect(self, fit: Fit, experiment: Experiment, rng: np.random.Generator) -> Response | None: ...
    def score(self, model: Model, reference: Model, entry: Entry) -> Surprise: ...
    def recall(self, stored: Mapping[str, Any]) -> Model: ...
    def columns(self, entry: Entry) -> dict[str, Floats]: ...
