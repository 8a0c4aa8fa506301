"""Ways of choosing the next experiment, as BoTorch acquisition functions on the unit cube of a design space."""

from activesindy.acquisition.baselines import Random, Sobol
from activesindy.acquisition.cube import Cube
from activesindy.acquisition.disagreement import Disagreement, EnsembleSpread
from activesindy.acquisition.eig import EIG, ExpectedInformation
from activesindy.acquisition.entropy_search import NES, PES
from activesindy.acquisition.fields import FieldFIM
from activesindy.acquisition.fim import FIM
from activesindy.acquisition.gradients import differentiable
from activesindy.acquisition.increment import FIMIncrement
from activesindy.acquisition.nes import NoisyInputEntropySearch, robust_maxima
from activesindy.acquisition.pes import PredictiveEntropySearch
from activesindy.acquisition.proposals import check_limits, is_allowed, propose
from activesindy.acquisition.protocol import Acquisition, Proposal, Situation
from activesindy.acquisition.registry import ACQUISITIONS, from_json, resolve, to_json
from activesindy.acquisition.robust import Miss, RobustProcess
from activesindy.acquisition.surrogate import ExpectedGain, Surrogate

__all__ = [
    "ACQUISITIONS",
    "EIG",
    "FIM",
    "NES",
    "PES",
    "Acquisition",
    "Cube",
    "Disagreement",
    "EnsembleSpread",
    "ExpectedGain",
    "ExpectedInformation",
    "FIMIncrement",
    "FieldFIM",
    "Miss",
    "NoisyInputEntropySearch",
    "PredictiveEntropySearch",
    "Proposal",
    "Random",
    "RobustProcess",
    "Situation",
    "Sobol",
    "Surrogate",
    "check_limits",
    "differentiable",
    "from_json",
    "is_allowed",
    "propose",
    "resolve",
    "robust_maxima",
    "to_json",
]
