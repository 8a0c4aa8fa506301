"""Ways of choosing the next experiment, as BoTorch acquisition functions on the unit cube of a design space."""

from activesindy.acquisition.baselines import Random, Sobol
from activesindy.acquisition.proposals import propose
from activesindy.acquisition.protocol import Acquisition, Proposal, Situation
from activesindy.acquisition.region import check_limits
from activesindy.acquisition.registry import ACQUISITIONS, from_json, resolve, to_json

__all__ = [
    "ACQUISITIONS",
    "Acquisition",
    "Proposal",
    "Random",
    "Situation",
    "Sobol",
    "check_limits",
    "from_json",
    "propose",
    "resolve",
    "to_json",
]
