"""Users' own acquisitions: their labels, their digests, and their way to other processes."""

import subprocess
import sys
import threading
from functools import partial

import pandas as pd
import pytest
from botorch.acquisition import qLogNoisyExpectedImprovement
from gpytorch.kernels import MaternKernel, ScaleKernel
from gpytorch.priors import GammaPrior
from pandas.testing import assert_frame_equal

import activesindy as asy
from activesindy.comparison.identity import digest, label

SCRIPT = """
import sys
import torch
from botorch.acquisition import AcquisitionFunction
from gpytorch.kernels import MaternKernel
import activesindy as asy

class Near(AcquisitionFunction):
    def __init__(self, target):
        super().__init__(model=None)
        self.target = target

    def forward(self, X):
        return -(X - self.target).square().sum(dim=(-2, -1))

class Mine:
    def __init__(self, kernel, shape):
        self.kernel, self.shape = kernel, shape

    def build(self, situation):
        return Near(self.shape(torch.rand(1)))

class Decay(torch.nn.Module):
    def forward(self, t, x):
        return -x

space = asy.DesignSpace({"x": (1, 2)}, duration=1.0, samples=11)
mine = Mine(MaternKernel(1.5), lambda share: share / 2)
options = {"noise": 0.01, "seeds": 2, "budget": 1, "progress": False}
for name, more in {"stored": {"path": "study", "n_jobs": int(sys.argv[1])}, "fresh": {}}.items():
    asy.compare(mine, Decay(), space, asy.Library(1), **options, **more).to_csv(f"{name}.csv")
"""


class Own:
    def __init__(self, part=None, weight=1.0):
        self.part, self.weight = part, weight

    def build(self, situation):
        return asy.FIM().build(situation)


@pytest.mark.parametrize(
    ("acquisition", "expected"),
    [
        (asy.PES(), "PES"),
        (asy.NES(asy.FIM("trace"), queries=3), "NES(FIM(metric=trace), queries=3)"),
        (Own(weight=0.1 + 0.2), "Own(weight=0.3)"),
        (Own(ScaleKernel(MaternKernel(1.5))), "Own(MaternKernel(nu=1.5))"),
        (Own(partial(qLogNoisyExpectedImprovement, fat=False)), "Own(qLogNoisyExpectedImprovement(fat=False))"),
        (Own(lambda: None), "Own(lambda)"),
    ],
)
def test_a_label_shows_the_options_that_are_not_defaults(acquisition, expected):
    assert label(acquisition) == expected


def test_a_digest_follows_values_and_not_addresses():
    def make(nu=1.5, scale=1.0, rate=2.0):
        kernel = ScaleKernel(MaternKernel(nu, lengthscale_prior=GammaPrior(3.0, 6.0)))
        kernel.outputscale = scale
        return Own([kernel, lambda x: rate * x])

    variants = [make(), make(), make(nu=2.5), make(scale=2.0), make(rate=3.0)]
    first, again, *others = map(digest, variants)
    assert first == again
    assert len({first, *others}) == 4
    with pytest.raises(TypeError, match="Own must be recognised"):
        digest(Own(threading.Lock()))


def test_a_digest_notices_edits_to_code_but_not_to_comments():
    def of(source):
        notebook = {"__name__": "__main__"}
        exec(source, notebook)
        return digest(notebook["Mine"]())

    source = "WEIGHT = 2\ndef score(x): return WEIGHT * x\nclass Mine:\n    def build(self, x): return score(x) + 1\n"
    assert of(source) == of(source.replace("class Mine:", "# Mine.\nclass Mine:\n    'It scores.'"))
    edits = [("= 2", "= 3"), ("* x", "/ x"), ("+ 1", "+ 2")]
    assert len({of(source), *(of(source.replace(*edit)) for edit in edits)}) == 4


@pytest.mark.slow
def test_a_scripts_classes_run_on_workers_and_resume_in_another_process(tmp_path):
    def run(jobs):
        subprocess.run([sys.executable, "study.py", str(jobs)], cwd=tmp_path, check=True)
        return [pd.read_csv(tmp_path / f"{name}.csv") for name in ("stored", "fresh")]

    (tmp_path / "study.py").write_text(SCRIPT)
    on_workers, alone = run(2)
    assert set(on_workers["acquisition"]) == {"Mine(MaternKernel(nu=1.5), lambda)"}
    assert_frame_equal(on_workers.drop(columns="seconds"), alone.drop(columns="seconds"))
    assert_frame_equal(run(1)[0], on_workers)  # Even the seconds.
