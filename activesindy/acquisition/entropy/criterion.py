"""The search of PES and NES, with any of BoTorch's acquisition functions to choose its queries."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from botorch.acquisition import AcquisitionFunction, OneShotAcquisitionFunction
from botorch.acquisition.input_constructors import get_acqf_input_constructor
from botorch.models.model import Model
from botorch.utils.datasets import SupervisedDataset

from activesindy.acquisition.entropy.loop import SurrogateSearch
from activesindy.acquisition.entropy.surrogate import Surrogate


@dataclass(frozen=True, kw_only=True)
class BayesianOptimisation(SurrogateSearch):
    """Maximise a gain on a Gaussian-process surrogate, with queries chosen by a BoTorch acquisition function.

    The other options are those of `SurrogateSearch`.

    Attributes:
        criterion: A class such as `qLogNoisyExpectedImprovement`, which is built with BoTorch's defaults, or a
            function from the fitted model to an acquisition function. The model's gains are standardised.
    """

    criterion: type[AcquisitionFunction] | Callable[[Model], AcquisitionFunction]

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.criterion, torch.nn.Module) or not callable(self.criterion):
            raise TypeError(
                "criterion must be a BoTorch class such as qLogNoisyExpectedImprovement, or a function from a model "
                f"to an acquisition function, not a {type(self.criterion).__name__}."
            )

    def information(self, surrogate: Surrogate, pool: torch.Tensor, rng: np.random.Generator) -> AcquisitionFunction:
        """The criterion on the surrogate's model."""
        criterion = self.criterion
        function = _with_defaults(criterion, surrogate) if isinstance(criterion, type) else criterion(surrogate.model)
        if isinstance(function, OneShotAcquisitionFunction):
            raise TypeError(
                f"{type(function).__name__} is a one-shot acquisition function, which cannot score single points. "
                "Choose a criterion that can, such as qLogNoisyExpectedImprovement."
            )
        return function


def _with_defaults(kind: type[AcquisitionFunction], surrogate: Surrogate) -> AcquisitionFunction:
    """BoTorch knows how to get the arguments of its own classes, such as `best_f`, from the training data."""
    X, Y = torch.tensor(surrogate.points), torch.tensor(surrogate.standardised(surrogate.gains))[:, None]
    data = SupervisedDataset(X, Y, feature_names=[*map(str, range(X.shape[1]))], outcome_names=["gain"])
    try:
        constructor = get_acqf_input_constructor(kind)
        arguments = constructor(model=surrogate.model, training_data=data, bounds=[(0.0, 1.0)] * X.shape[1])
    except (RuntimeError, TypeError) as error:
        raise TypeError(
            f"BoTorch cannot build {kind.__name__} from a model and its data alone. "
            f"Pass a function as the criterion, such as lambda model: {kind.__name__}(model, ...)."
        ) from error
    return kind(**arguments)
