"""Ways of choosing the next experiment, as BoTorch acquisition functions on the unit cube of a design space."""

from activesindy.acquisition.baselines import Random, Sobol
from activesindy.acquisition.disagreement import Disagreement, EnsembleSpread
from activesindy.acquisition.eig.gain import EIG, ExpectedInformation
from activesindy.acquisition.entropy.loop import NES, PES
from activesindy.acquisition.entropy.nes import NoisyInputEntropySearch, robust_maxima
from activesindy.acquisition.entropy.pes import PredictiveEntropySearch
from activesindy.acquisition.entropy.robust import Miss, RobustProcess
from activesindy.acquisition.entropy.surrogate import ExpectedGain, Surrogate
from activesindy.acquisition.fields import FieldFIM
from activesindy.acquisition.fisher.fim import FIM
from activesindy.acquisition.fisher.increment import FIMIncrement
from activesindy.acquisition.gradients import differentiable
from activesindy.acquisition.proposals import check_limits, is_allowed, propose
from activesindy.acquisition.protocol import Acquisition, Proposal, Situation
from activesindy.acquisition.registry import ACQUISITIONS, from_json, resolve, to_json
from activesindy.acquisition.search.cube import Cube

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
