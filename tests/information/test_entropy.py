import math
import tracemalloc

import antropy
import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.distance import cdist

from activesindy.information.entropy import approximate_entropy, sample_entropy


def matches(templates, r):
    return cdist(templates, templates, "chebyshev") <= r


@pytest.mark.parametrize("m", [2, 3])
def test_entropies_match_antropy(m):
    series = np.sin(0.1 * np.arange(6000)) + np.random.default_rng(m).normal(0, 0.3, 6000)
    assert sample_entropy(series, m) == pytest.approx(antropy.sample_entropy(series, m), rel=1e-12)
    assert approximate_entropy(series, m) == pytest.approx(antropy.app_entropy(series, m), rel=1e-12)


@pytest.mark.parametrize("n", [61, 62, 63, 64, 65, 125, 300])
@pytest.mark.parametrize(("m", "r"), [(1, 0.0), (2, 0.1), (2, 0.3), (5, 0.7), (np.int64(32), 1.1)])
def test_quantised_readings_match_the_definitions(n, m, r):
    series = np.random.default_rng(n).integers(0, 13, n) / 10
    short, long = sliding_window_view(series, m), sliding_window_view(series, m + 1)
    begun, continued = (matches(templates, r).sum() - (n - m) for templates in (short[:-1], long))
    assert math.exp(-sample_entropy(series, m, r)) == pytest.approx(continued / begun)
    phi = [np.log(matches(templates, r).mean(1)).mean() for templates in (short, long)]
    assert approximate_entropy(series, m, r) == pytest.approx(phi[0] - phi[1])


def test_a_long_noise_reaches_its_closed_form_in_linear_memory():
    series = np.random.default_rng(0).normal(size=100_000)
    tracemalloc.start()
    entropy = sample_entropy(series, m=2, r=0.2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert entropy == pytest.approx(-math.log(math.erf(0.1)), abs=0.01)
    assert peak < 30 * series.nbytes


def test_r_is_in_the_units_of_the_series():
    series = pd.Series(np.random.default_rng(0).normal(size=500))
    assert sample_entropy(1024 * series, r=1024 * 0.3) == sample_entropy(series, r=0.3)


def test_predictable_series_have_no_entropy():
    assert sample_entropy(np.ones(50)) == approximate_entropy(np.ones(50)) == 0
    assert sample_entropy([1, 2, 3] * 50, r=0.5) == 0


def test_matches_that_never_continue_give_infinity():
    assert sample_entropy([1, 2, 3, 1, 2, 4], r=0.5) == math.inf


@pytest.mark.parametrize(
    ("series", "options", "message"),
    [
        (np.ones((9, 2)), {}, "one column"),
        ([1, 2, 3], {}, "at least 4 samples"),
        ([1, 2, np.nan, 4, 5], {}, "Sample 2"),
        (np.ones(9), {"m": 0}, "from 1 to 32"),
        (np.ones(9), {"m": 1.5}, "whole number"),
        (np.ones(9), {"r": -1}, "0 or more"),
        (np.arange(9), {"r": 0.5}, "Raise r"),
    ],
)
def test_bad_input_is_explained(series, options, message):
    with pytest.raises(ValueError, match=message):
        sample_entropy(series, **options)
