"""The switch between coarse and fine sampling (Bao and Kutz, Algorithm 1)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.information.metrics import log_determinant

RESOLUTION = 1e-3
"""A direction with less information than this, against the terms' own sizes, counts as unknown."""


@dataclass(frozen=True, eq=False)
class Pace:
    """Which mode a sampler is in, and why.

    The paper compares the information of all data with that of all but the last sample, which can never fall. Here each
    block is scored by what it adds to the blocks before it, and only blocks of one mode are compared.

    Attributes:
        burst: Sampling turns fine when a block gains this many times as much as the one before.
        collapse: It turns coarse when a block gains less than this share of the best block since it turned fine.
        fine: The mode of the next block.
        known: (n_terms, n_terms), the information so far.
        gain: That of the last block, in nats.
        reference: What the next gain is compared with. None just after a switch.
    """

    burst: float
    collapse: float
    fine: bool = True
    known: Floats | float = 0.0
    gain: float = np.nan
    reference: float | None = None

    def after(self, information: Floats) -> Self:
        """The pace after one more block, whose information is (n_terms, n_terms)."""
        total = self.known + information
        prior = np.diag(np.where(total.diagonal() > 0, RESOLUTION * total.diagonal(), 1.0))
        gain = float(log_determinant(prior + total) - log_determinant(prior + self.known)) / 2
        pace, reference = replace(self, known=total, gain=gain), gain if self.reference is None else self.reference
        if (gain < self.collapse * reference) if self.fine else (gain > self.burst * reference):
            return replace(pace, fine=not self.fine, reference=None)
        return replace(pace, reference=max(gain, reference) if self.fine else gain)
