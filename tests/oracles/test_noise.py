import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from activesindy import Noise
from activesindy.oracles import Noisy, Uniform


def frozen(experiment):
    return np.tile(experiment.start, (len(experiment.times), 1))


@pytest.mark.parametrize(
    ("errors", "law"), [({"y": 2.0}, stats.norm(0, 2)), (Uniform([0.0, 2.0]), stats.uniform(-2, 4))]
)
@pytest.mark.parametrize("source", ["noise", "start_noise"])
def test_errors_follow_the_stated_law(experiment, source, errors, law):
    oracle = Noisy(frozen, **{source: errors})
    readings = np.vstack([oracle(experiment({"x": 0, "y": 0}, [0], id=id)) for id in range(500)])
    assert not readings[:, 0].any()
    assert stats.kstest(readings[:, 1], law.cdf).pvalue > 0.01


def test_a_seed_pairs_different_designs_and_nothing_else(experiment):
    def errors(start, seed=0, id=0):
        return Noisy(frozen, noise=1, start_noise=1, seed=seed)(experiment({"x": start}, range(5), id=id)) - start

    assert_allclose(errors(0), errors(7))
    assert len({errors(0, seed, id).tobytes() for seed in range(3) for id in range(3)}) == 9


def test_one_source_of_error_leaves_the_others_alone(experiment):
    run = experiment({"x": 0}, range(5))
    sensor, miss = Noisy(frozen, noise=1)(run), Noisy(frozen, start_noise=1)(run)
    assert_array_equal(Noisy(frozen, noise=1, start_noise=1)(run), sensor + miss)
    assert sensor[0] != miss[0]


def test_a_table_is_read_by_name(experiment):
    oracle = Noisy(lambda _: pd.DataFrame({"t": [0], "y": [2], "x": [1]}))
    assert_array_equal(oracle(experiment({"x": 0, "y": 0}, [0])), [[1, 2]])


@pytest.mark.parametrize(
    ("oracle", "message"),
    [
        (Noisy(frozen, noise={"z": 1}), r"noise names \['z'\]"),
        (Noisy(frozen, start_noise=[1, 2, 3]), "one for each of"),
        (Noisy(lambda _: [1, 2]), r"shape \(3, 2\)"),
    ],
)
def test_mismatches_are_refused(experiment, oracle, message):
    with pytest.raises(ValueError, match=message):
        oracle(experiment({"x": 0, "y": 0}, range(3)))


@pytest.mark.parametrize(
    ("noise", "law"),
    [(Noise(0.3, 0.1), stats.norm(4, 0.5)), (Noise(0.8, log=True), stats.lognorm(0.8, scale=4))],
)
def test_a_sensors_noise_may_follow_its_reading(experiment, noise, law):
    readings = Noisy(frozen, noise={"y": noise})(experiment({"x": 1, "y": 4}, np.arange(500)))
    assert (readings[:, 0] == 1).all()
    assert stats.kstest(readings[:, 1], law.cdf).pvalue > 0.01


def test_a_simulated_noise_needs_a_size():
    with pytest.raises(ValueError, match="needs a stated size"):
        Noisy(frozen, noise=Noise(log=True))
