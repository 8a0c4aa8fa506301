"""What a campaign concludes from its record.

Every conclusion is a pure function of the ledger. Each proposal stores the stage that it came from, and the next fit
starts from the latest stage that had other data. So looking at a model changes nothing, and a reopened campaign goes on
exactly as it would have.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from activesindy.campaign import remarks
from activesindy.campaign.bench import Bench
from activesindy.campaign.ledger import Entry, Ledger
from activesindy.campaign.regimes import Grouping, Ids
from activesindy.campaign.store import Event
from activesindy.campaign.study import Study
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
class Findings:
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


class Analyst:
    """Draws conclusions from a ledger, each at most once."""

    def __init__(self, study: Study, seed: int) -> None:
        self._study, self._seed = study, seed
        self._latest: tuple[object, Findings] | None = None
        self._beliefs: dict[int, Model] = {}
        self._surprises: dict[int, Surprise] = {}
        self._earlier: dict[tuple[Ids, int | None], Regime] = {}

    def findings(self, ledger: Ledger) -> Findings:
        """The conclusions now. A ValueError says why there are none."""
        results = ledger.results()
        if not results:
            raise ValueError("There is no model yet, because no experiment has a result.")
        key = [[entry.id for entry in results], [entry.id for entry in results if entry.vouched]]
        differing = (index for index in reversed(range(len(ledger.stages))) if ledger.stages[index]["key"] != key)
        parent = next(differing, None)
        if self._latest is None or self._latest[0] != (key, parent):
            self._latest = (key, parent), self._conclude(ledger, key, parent)
        return self._latest[1]

    def record(self, ledger: Ledger, findings: Findings) -> list[Event]:
        """The event that stores findings, unless they are the latest stage already."""
        if ledger.stages and ledger.stages[-1]["key"] == findings.key:
            return []
        stage = findings.stage
        summary = {"runs": stage.runs, "effective_dimension": stage.effective_dimension}
        belief = stage.model.to_json()
        return [
            {"type": "stage", "key": findings.key, "grouping": vars(findings.grouping), **summary, "belief": belief}
        ]

    def stages(self, ledger: Ledger) -> list[Stage]:
        """The stages that led to proposals, then the present one."""
        now = self.findings(ledger)
        stages = [
            Stage(
                len(stored["key"][0]),
                tuple(stored["runs"]),
                len(stored["grouping"]["regimes"]) - 1,
                bool(stored["grouping"]["doubtful"]),
                self._belief(ledger, index),
                stored["effective_dimension"],
            )
            for index, stored in enumerate(ledger.stages)
        ]
        return stages if stages and ledger.stages[-1]["key"] == now.key else [*stages, now.stage]

    def surprise(self, ledger: Ledger, entry: Entry) -> Surprise | None:
        """A result scored against the model that proposed it, if there are both."""
        if entry.stage is None or entry.readings is None:
            return None
        if entry.id not in self._surprises:
            belief = self._belief(ledger, entry.stage)
            self._surprises[entry.id] = self._study.score(belief, belief, entry)
        return self._surprises[entry.id]

    def _belief(self, ledger: Ledger, stage: int) -> Model:
        if stage not in self._beliefs:
            self._beliefs[stage] = self._study.recall(ledger.stages[stage]["belief"])
        return self._beliefs[stage]

    def _conclude(self, ledger: Ledger, key: list[list[int]], parent: int | None) -> Findings:
        start = None if parent is None else self._belief(ledger, parent)
        repeats = ledger.repeats()
        results = {entry.id: entry for entry in ledger.results() if entry.id not in repeats}
        bench = Bench(self._study, results, self._seed, start)
        if parent is None:
            grouping = bench.regroup(Grouping(), ())
        else:
            grouping = bench.regroup(_grouping(ledger.stages[parent]["grouping"]), tuple(ledger.stages[parent]["runs"]))
            grouping = bench.look_back(grouping, self._settled_beliefs(ledger, parent))
        runs = bench.present(grouping.regimes[-1] + (grouping.doubtful if grouping.blended else ()))
        fit = bench.fit(runs)
        grouping = replace(grouping, watching=grouping.watching or fit.model.verdict == "settled")
        older = enumerate(map(bench.present, grouping.regimes[:-1]))
        earlier = tuple(self._regime(ledger, number, ids) for number, ids in older if ids)
        model = remarks.qualify(fit.model, grouping, results, earlier[-1].model if earlier else None)
        dimension = float(effective_dimension(fit.evidence.precision(np.flatnonzero(fit.model.structure.free))))
        stage = Stage(len(key[0]), runs, len(grouping.regimes) - 1, bool(grouping.doubtful), model, dimension)
        guide = bench.guide(grouping) or runs
        return Findings(key, grouping, stage, fit, (guide, bench.fit(guide)), earlier)

    def _settled_beliefs(self, ledger: Ledger, last: int) -> list[tuple[Ids, Model]]:
        recent = range(max(0, last + 1 - LOOK_BACK), last + 1)
        beliefs = [(tuple(ledger.stages[index]["runs"]), self._belief(ledger, index)) for index in recent]
        return [(runs, belief) for runs, belief in beliefs if belief.verdict == "settled"]

    def _regime(self, ledger: Ledger, number: int, runs: Ids) -> Regime:
        """An earlier regime, refitted from its own last stage if it had one."""
        own = (index for index, stage in enumerate(ledger.stages) if len(stage["grouping"]["regimes"]) == number + 1)
        last = max(own, default=None)
        if (runs, last) not in self._earlier:
            start = None if last is None else self._belief(ledger, last)
            bench = Bench(self._study, {id: ledger.entries[id] for id in runs}, self._seed, start)
            self._earlier[runs, last] = Regime(runs, bench.fit(runs).model)
        return self._earlier[runs, last]


def _grouping(stored: Mapping[str, Any]) -> Grouping:
    ids = {"regimes": tuple(map(tuple, stored["regimes"])), **{k: tuple(stored[k]) for k in ("doubtful", "aside")}}
    return Grouping(**{**stored, **ids})
