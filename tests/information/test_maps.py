import numpy as np
import pytest

import activesindy as asy
from activesindy.information import coefficient_loss, map_starts, start_grid

LINEAR = asy.Library(degree=1, constant=False)
TIMES = np.linspace(0, 1, 11)


def test_a_grid_holds_every_combination():
    assert start_grid({"x": [1, 2], "y": [3, 4], "z": 9}).to_numpy().tolist() == [
        [1, 3, 9],
        [1, 4, 9],
        [2, 3, 9],
        [2, 4, 9],
    ]


def test_information_matches_its_closed_form():
    starts = start_grid({"y": [1e-6, 2e-6], "x": [0, 1, 3]})
    found = map_starts({"x": "-u*x", "y": "y"}, starts, TIMES, LINEAR, metric="trace", controls={"u": 2})
    expected = starts.x**2 * np.exp(-4 * TIMES).sum() + starts.y**2 * np.exp(2 * TIMES).sum()
    np.testing.assert_allclose(found.information, expected, rtol=1e-7)
    assert list(found) == ["x", "y", "information", "extreme_derivatives", "note"]


def test_extremes_are_counted_in_the_first_200_samples():
    found = map_starts({"x": "-x"}, [[0.01], [1], [1], [1], [100]], np.linspace(0, 1, 300), LINEAR)
    assert found.extreme_derivatives.tolist() == [200, 0, 0, 0, 200]


def test_a_run_that_diverges_or_cannot_be_fitted_is_noted():
    def fit(run):
        if not run.x.any():
            raise ValueError("x never moves.")
        return {"x": "4*x**2 + 4"}

    found = map_starts({"x": "x**2"}, [[-1], [0], [5]], TIMES, LINEAR, fit=fit)
    assert found.note.tolist() == ["", "The fit was refused: x never moves.", "The run diverged."]
    np.testing.assert_allclose(found[["l1_loss", "l2_loss"]], [[7, 5], [np.nan] * 2, [np.nan] * 2])
    assert found.information.isna().tolist() == [False, False, True]


def test_more_information_lowers_the_loss_of_a_noisy_fit():
    def fit(run):
        return {"x": f"{np.polyfit(run.t, np.log(run.x), 1)[0]}*x"}

    found = map_starts({"x": "-x"}, [[1], [100]] * 20, TIMES, LINEAR, fit=fit, noise=0.01)
    loss = found.groupby("x").l2_loss.mean()
    assert 50 < loss[1] / loss[100] < 200


def test_loss_matches_terms_however_they_are_written():
    truth = {"x": "2*(y - x) + pi", "y": "x*(1 - y) + exp(x + 1)*u"}
    same = {"y": "-y*x + x + u*exp(1 + x)", "x": f"{np.pi} + 2.0*y - 2.0*x"}
    assert coefficient_loss(same, truth, controls=["u"]) == 0
    with pytest.raises(ValueError, match="true ones are for"):
        coefficient_loss({"x": "x"}, {"y": "y"})


@pytest.mark.parametrize(
    ("starts", "times", "noise", "message"),
    [
        ([[1, 2]], TIMES, 0, "finite value for x"),
        (start_grid({"y": [1]}), TIMES, 0, "finite value for x"),
        ([[1]], TIMES[::-1], 0, "increasing"),
        ([[1]], TIMES, [1, 2], "one for each of x"),
    ],
)
def test_bad_input_is_explained(starts, times, noise, message):
    with pytest.raises(ValueError, match=message):
        map_starts({"x": "-x"}, starts, times, LINEAR, noise=noise)
