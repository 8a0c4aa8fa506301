"""The posterior over labellings of a regime's runs: unchanged, changed at some run, with outliers, or lacking a term.

Each hypothesis divides the runs into blocks that deviate in their own way, and the rest. Its marginal likelihood
depends on that division alone. A change makes a block of the runs since some time, and an outlier is a block by itself.
A missing term can make the same blocks, but it is a function of the settings, so it must put a repeat wherever the
original is. Without a repeat it is thus exactly as likely as a change or an outlier, and neither of those can win.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from activesindy.campaign.summaries import MOVE, Summary
from activesindy.data.arrays import Floats, Mask
from activesindy.likelihood.gaussian import GaussianColumns

Block = frozenset[int]

EVENT_ODDS = 0.03
"""The prior odds of a change at a given run, of that run being an outlier, and of a missing term that mimics either."""
MISFIT_MOVE = 4.0
"""The prior standard deviation of a move in the log of the unexplained variance."""
SCATTER = {0.002: 0.9, 0.01: 0.06, 0.04: 0.03, 0.16: 0.01}
"""The shares by which the parameters of an unchanged rig may differ between runs, each with its prior probability."""
LEAST_CHANGE = 0.02
"""Parameters that move by a smaller share have not changed, however precise the data."""


class Labelling(NamedTuple):
    """The runs since the system `changed`, and the `outliers`, by id. A missing term labels no run."""

    changed: Block = frozenset()
    outliers: Block = frozenset()


class MarginalLikelihood:
    """The marginal likelihood of any division of some runs into blocks, whose parameters differ, and the rest."""

    def __init__(self, runs: Mapping[int, Summary]) -> None:
        estimates, covariances = map(np.array, zip(*runs.values(), strict=True))
        parameter = np.arange(estimates.shape[1]) < estimates.shape[1] - 1
        self._ids, self._widths = list(runs), np.where(parameter, MOVE, MISFIT_MOVE)
        # From here on the leading axes are (n_scatters, n_runs), and the prior is standard normal.
        covariances = covariances + np.multiply.outer(np.square(list(SCATTER)), np.diag(parameter))[:, None]
        self._information = np.linalg.inv(covariances / np.outer(self._widths, self._widths))
        self._scores = np.einsum("srij,rj->sri", self._information, estimates := estimates / self._widths)
        unmoved = np.linalg.slogdet(self._information)[1] - np.sum(self._scores * estimates, axis=-1)
        self._unmoved = np.log(list(SCATTER.values())) + unmoved.sum(axis=1) / 2
        self._together, self._moves = cache(self._pool), cache(self._move)

    def log(self, blocks: frozenset[Block], still: Block = frozenset()) -> float:
        """The log marginal likelihood up to a constant. The runs that are `still` must keep their parameters.

        Each block is predicted from the rest alone, which is exact if there is one.
        """
        rest = frozenset(self._ids).difference(*blocks)
        total = self._unmoved + (alone := self._together(rest)[2])
        for block in sorted(blocks, key=min):
            factors, slight = self._moves(rest, block)
            factors = np.where(slight, factors, -np.inf) if block <= still else factors
            total += self._together(rest | block)[2] - alone + np.logaddexp.reduce(factors, axis=1)
        return float(np.logaddexp.reduce(total))

    def _pool(self, ids: Block) -> tuple[Floats, Floats, Floats]:
        """The information and the score of runs that share their parameters, and their log marginal likelihood."""
        chosen = [id in ids for id in self._ids]
        information, score = self._information[:, chosen].sum(axis=1), self._scores[:, chosen].sum(axis=1)
        return information, score, GaussianColumns.of(information).log_evidence(score)

    def _move(self, rest: Block, block: Block) -> tuple[Floats, Mask]:
        """Weighted log Bayes factors (n_scatters, k + 2) of a move in each place or in all, and which are slight."""
        (old, old_score, _), (new, new_score, _) = self._together(rest), self._together(block)
        count = old.shape[-1]
        # What is left to the move once the parameters have adapted, in the form that does not cancel.
        absorbed = np.linalg.solve(old + new + np.eye(count), new)
        information = absorbed.mT @ (old + np.eye(count))
        score = new_score - np.einsum("sji,sj->si", absorbed, old_score + new_score)
        single = GaussianColumns.of(information.diagonal(0, 1, 2)[..., None, None])
        every = GaussianColumns.of(information)
        factors = np.column_stack([single.log_evidence(score[..., None]) - np.log(count), every.log_evidence(score)])
        moves = np.concatenate([single.mean(score[..., None]) * np.eye(count), every.mean(score)[:, None]], axis=1)
        return factors - np.log(2), np.all(np.abs(moves * self._widths)[..., :-1] < LEAST_CHANGE, axis=-1)


def weigh(
    runs: Mapping[int, Summary], settings: Mapping[int, int], recent: Sequence[int], suspects: Sequence[int]
) -> dict[Labelling, float]:
    """The posterior probability of each labelling.

    Args:
        runs: What each run says, by id.
        settings: For each run, in the order of time, the first that had its settings.
        recent: The runs that may be outliers, or lie after a change.
        suspects: The recent runs that surprise the model, the worst first. Only these may be one of several events.
    """
    log_marginal = cache(MarginalLikelihood(runs).log)
    hypotheses = list(_hypotheses(settings, recent, suspects))
    logs = np.array([np.log(odds) + log_marginal(blocks) for _, odds, blocks in hypotheses])
    posterior: dict[Labelling, float] = defaultdict(float)
    for (labelling, _, blocks), probability in zip(hypotheses, np.exp(logs - np.logaddexp.reduce(logs)), strict=True):
        # A change of the noise alone, or of a negligible size, leaves the equations as they were.
        idle = np.exp(log_marginal(blocks, labelling.changed) - log_marginal(blocks)) if labelling.changed else 0.0
        posterior[labelling] += probability * (1 - idle)
        posterior[Labelling(outliers=labelling.outliers)] += probability * idle
    return dict(posterior)


def _hypotheses(
    settings: Mapping[int, int], recent: Sequence[int], suspects: Sequence[int]
) -> Iterator[tuple[Labelling, float, frozenset[Block]]]:
    """The hypotheses, each with its labelling, its prior odds against nothing having happened, and its blocks."""

    def mimicked(labels: Mapping[int, int]) -> dict[int, int]:
        return {id: labels[first] for id, first in settings.items() if first in labels}

    # The first trusted run anchors the regime. Were it an outlier, that would be the same as a change after it.
    order = list(settings)
    anchor = next(place for place, id in enumerate(order) if id not in suspects)
    tails = [order[place:] for place in range(anchor + 1, len(order)) if {*order[place:]} <= {*recent}]
    # A change moves the coefficients alike in all later runs. One that brings a new term moves them with the settings.
    changes = [dict.fromkeys(tail, 0) for tail in tails] + [{id: settings[id] for id in t} for t in tails if suspects]
    spells = [[id] for id in recent if id != order[anchor]] + [[*suspects[:k]] for k in range(2, len(suspects) + 1)]
    for change, spell in [*product(changes, [[], *([id] for id in suspects)]), *product([{}], [[], *spells])]:
        # Outliers come in spells, so several are not much rarer than one.
        odds = (EVENT_ODDS if change else 1.0) * (EVENT_ODDS / len(spell) ** 2 if spell else 1.0)
        own = frozenset(spell)
        if change:
            yield Labelling(frozenset(change) - own, own), odds, _blocks(change, {id: id for id in own})
        for outliers in dict.fromkeys([own, frozenset[int](), *(own - {id} for id in spell)]):
            terms = mimicked(change), mimicked({id: id for id in own - outliers})
            yield Labelling(outliers=outliers), odds, _blocks(*terms, {id: id for id in outliers})


def _blocks(*layers: Mapping[int, int]) -> frozenset[Block]:
    """The sets of runs that have the same label in the last layer that holds them."""
    labels = {id: (depth, label) for depth, layer in enumerate(layers) for id, label in layer.items()}
    return frozenset(frozenset(id for id in labels if labels[id] == label) for label in set(labels.values()))
