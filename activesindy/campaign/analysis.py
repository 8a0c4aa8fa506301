"""What a campaign concludes from its record.

Every conclusion is a pure function of the record. Each proposal stores the stage that it came from, and the next fit
starts from the latest stage that had other data. So looking at a model changes nothing, and a reopened campaign goes on
exactly as it would have.
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from activesindy.campaign import remarks
from activesindy.campaign.bench import FIT_ERRORS, Bench
from activesindy.campaign.events import Concluded
from activesindy.campaign.record import Entry, Record
from activesindy.campaign.regimes import Grouping, Ids
from activesindy.campaign.settings import Settings
from activesindy.data.findings import Verdict
from activesindy.inference.infer import Fit
from activesindy.inference.model import Model
from activesindy.information.metrics import effective_dimension
from activesindy.likelihood.surprise import Surprise

LOOK_BACK = 5
"""For how many rounds a small change can build up and still be traced to its start."""


@dataclass(frozen=True, eq=False)
class Stage:
    """What a campaign believed at one point.

    Attributes:
        results: The number of results that had come in.
        runs: The ids of those that the model was fitted on.
        regime: The number of changes found until then.
        in_doubt: Whether the latest runs might belong to a changed system.
        model: The model.
        effective_dimension: That of the Fisher information on all the library's coefficients, each in its own scale.
    """

    results: int
    runs: Ids
    regime: int
    in_doubt: bool
    model: Model
    effective_dimension: float


@dataclass(frozen=True, eq=False)
class Regime:
    """A stretch of a campaign in which the system did not change.

    Attributes:
        runs: The ids of its runs.
        model: The model of those runs alone.
    """

    runs: Ids
    model: Model


@dataclass(frozen=True, eq=False)
class Conclusion:
    """All that follows from one set of results.

    Attributes:
        key: Identifies the results.
        grouping: Which runs belong together.
        stage: The answer.
        fit: The fit behind the answer.
        guide: The ids of the runs from which to design the next experiment, and their fit.
        earlier: The regimes before the current one.
    """

    key: list[list[int]]
    grouping: Grouping
    stage: Stage
    fit: Fit
    guide: tuple[Ids, Fit]
    earlier: tuple[Regime, ...]

    def event(self) -> Concluded:
        """What is stored of it."""
        return {
            "type": "stage",
            "key": self.key,
            "grouping": self.grouping.to_json(),
            "runs": self.stage.runs,
            "effective_dimension": self.stage.effective_dimension,
            "belief": self.stage.model.to_json(),
        }


class Analysis:
    """Draws conclusions from a record, each at most once."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.problem = settings, settings.problem()
        self._latest: tuple[object, Conclusion] | None = None
        self._beliefs: dict[int, Model] = {}
        self._surprises: dict[int, Surprise] = {}
        self._earlier: dict[tuple[Ids, int | None], Regime] = {}

    def conclude(self, record: Record) -> Conclusion:
        """The conclusions now. A ValueError says why there are none."""
        results = record.results()
        if not results:
            raise ValueError("There is no model yet, because no experiment has a result.")
        key = [[entry.id for entry in results], [entry.id for entry in results if entry.vouched]]
        differing = (index for index in reversed(range(len(record.stages))) if record.stages[index]["key"] != key)
        parent = next(differing, None)
        if self._latest is None or self._latest[0] != (key, parent):
            self._latest = (key, parent), self._concluded(record, key, parent)
        return self._latest[1]

    def attempt(self, record: Record) -> Conclusion | None:
        """The conclusions, or None if there are none. Data that cannot be fitted yet call for more data."""
        if not record.having("done"):
            return None
        try:
            return self.conclude(record)
        except FIT_ERRORS as error:
            warnings.warn(f"The results so far cannot be fitted, so no model guides the next: {error}", stacklevel=4)
            return None

    def verdict(self, record: Record) -> Verdict | None:
        """The present verdict, or None if there is no model."""
        known = self.attempt(record)
        return known.stage.model.verdict if known else None

    def stages(self, record: Record) -> list[Stage]:
        """The stages that led to proposals, then the present one."""
        now = self.conclude(record)
        stages = [
            Stage(
                len(stored["key"][0]),
                tuple(stored["runs"]),
                len(stored["grouping"]["regimes"]) - 1,
                bool(stored["grouping"]["doubtful"]),
                self._belief(record, index),
                stored["effective_dimension"],
            )
            for index, stored in enumerate(record.stages)
        ]
        return stages if record.has_stage(now.key) else [*stages, now.stage]

    def surprise(self, record: Record, entry: Entry) -> Surprise | None:
        """A result scored against the model that proposed it, if there are both."""
        if entry.stage is None or entry.readings is None:
            return None
        if entry.id not in self._surprises:
            belief = self._belief(record, entry.stage)
            self._surprises[entry.id] = self.problem.score(belief, belief, entry)
        return self._surprises[entry.id]

    def _belief(self, record: Record, stage: int) -> Model:
        if stage not in self._beliefs:
            self._beliefs[stage] = self.problem.recall(record.stages[stage]["belief"])
        return self._beliefs[stage]

    def _concluded(self, record: Record, key: list[list[int]], parent: int | None) -> Conclusion:
        start = None if parent is None else self._belief(record, parent)
        repeats = record.duplicates()
        results = {entry.id: entry for entry in record.results() if entry.id not in repeats}
        bench = Bench(self.problem, results, self.settings.seed, start)
        if parent is None:
            grouping = bench.regroup(Grouping(), ())
        else:
            grouping = bench.regroup(
                Grouping.from_json(record.stages[parent]["grouping"]), tuple(record.stages[parent]["runs"])
            )
            grouping = bench.look_back(grouping, self._settled_beliefs(record, parent))
        runs = bench.present(grouping.regimes[-1] + (grouping.doubtful if grouping.blended else ()))
        fit = bench.fit(runs)
        grouping = replace(grouping, watching=grouping.watching or fit.model.verdict == "settled")
        older = enumerate(map(bench.present, grouping.regimes[:-1]))
        earlier = tuple(self._regime(record, number, ids) for number, ids in older if ids)
        model = remarks.qualify(fit.model, grouping, results, earlier[-1].model if earlier else None)
        free = np.flatnonzero(fit.model.structure.free)
        dimension = float(effective_dimension(fit.evidence.precision(free))) if len(free) else 0.0
        stage = Stage(len(key[0]), runs, len(grouping.regimes) - 1, bool(grouping.doubtful), model, dimension)
        guide = bench.guide(grouping) or runs
        return Conclusion(key, grouping, stage, fit, (guide, bench.fit(guide)), earlier)

    def _settled_beliefs(self, record: Record, last: int) -> list[tuple[Ids, Model]]:
        recent = range(max(0, last + 1 - LOOK_BACK), last + 1)
        beliefs = [(tuple(record.stages[index]["runs"]), self._belief(record, index)) for index in recent]
        return [(runs, belief) for runs, belief in beliefs if belief.verdict == "settled"]

    def _regime(self, record: Record, number: int, runs: Ids) -> Regime:
        """An earlier regime, refitted from its own last stage if it had one."""
        own = (index for index, stage in enumerate(record.stages) if len(stage["grouping"]["regimes"]) == number + 1)
        last = max(own, default=None)
        if (runs, last) not in self._earlier:
            start = None if last is None else self._belief(record, last)
            bench = Bench(self.problem, {id: record.entries[id] for id in runs}, self.settings.seed, start)
            self._earlier[runs, last] = Regime(runs, bench.fit(runs).model)
        return self._earlier[runs, last]
