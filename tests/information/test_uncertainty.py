import mpmath
import numpy as np
import pytest

from activesindy.information.uncertainty import confidence_ellipsoid, cramer_rao, directional_information, spectrum


def gram(rows):
    return rows.mT @ rows


@pytest.mark.parametrize("n_rows", [0, 1, 3, 20])
def test_the_spectrum_rebuilds_the_matrix_and_counts_its_rank(n_rows):
    fims = gram(np.random.default_rng(0).normal(size=(2, 3, n_rows, 5)))
    values, vectors = spectrum(fims)
    np.testing.assert_allclose(vectors * values[..., None, :] @ vectors.mT, fims, atol=1e-12)
    np.testing.assert_allclose(gram(vectors) - np.eye(5), 0, atol=1e-12)
    assert (np.diff(values) <= 0).all()
    assert ((values > 0).sum(-1) == min(n_rows, 5)).all()


@pytest.mark.parametrize("n_rows", [5, 40])
def test_every_eigenvalue_survives_extreme_units(n_rows):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(n_rows, 8)) * 10.0 ** rng.permutation(np.linspace(-12, 12, 8))
    with mpmath.workdps(100):
        exact = mpmath.eigsy(mpmath.matrix(rows).T * mpmath.matrix(rows), eigvals_only=True)
    exact = np.array(exact.tolist(), dtype=float).ravel()[::-1]
    np.testing.assert_allclose(spectrum(gram(rows))[0][:n_rows], exact[:n_rows], rtol=1e-9)


def test_directional_information_is_extreme_along_the_outer_eigenvectors():
    rng = np.random.default_rng(0)
    fim = gram(rng.normal(size=(9, 4)))
    values, vectors = spectrum(fim)
    np.testing.assert_allclose(directional_information(fim, 7 * vectors.T), values)
    elsewhere = directional_information(fim, rng.normal(size=(1000, 4)))
    assert values[-1] < elsewhere.min() < elsewhere.max() < values[0]


@pytest.mark.parametrize("columns", [[0, 1, 2], [0, 1, 2, 2]], ids=["regular", "singular"])
def test_least_squares_meets_the_bound_and_fills_the_ellipsoid(columns):
    rng = np.random.default_rng(0)
    rows = np.vander(np.linspace(0, 3, 12), 3)[:, columns]
    errors = np.linalg.lstsq(rows, rng.normal(0, 0.1, (12, 20_000)))[0]
    fim = gram(rows) / 0.1**2
    np.testing.assert_allclose(cramer_rao(fim)[:2, :2], np.cov(errors)[:2, :2], rtol=0.03)
    ellipsoid = confidence_ellipsoid(fim, level=0.9)
    inside = np.linalg.norm(errors.T @ ellipsoid.axes / ellipsoid.radii, axis=1) <= 1
    assert inside.mean() == pytest.approx(0.9, abs=0.01)
    assert np.isinf(ellipsoid.radii).sum() == len(columns) - 3


def test_only_the_undetermined_coefficients_lose_their_bound():
    a, b, c = np.random.default_rng(0).normal(size=(3, 30))
    units = np.array([1e-9, 1e9, 1, 1, 1e4])
    covariance = cramer_rao(gram(np.column_stack([a, b, 0 * a, c, b - 3 * c]) * units))
    reduced = np.linalg.inv(gram(np.column_stack([a, b, c])))
    np.testing.assert_allclose(covariance.diagonal(), [reduced[0, 0] * 1e18, *[np.inf] * 4])
    assert np.isnan(covariance[0, 1:]).all()


def test_no_data_bound_nothing():
    assert np.isinf(cramer_rao(np.zeros((3, 3))).diagonal()).all()
    assert np.isinf(confidence_ellipsoid(np.zeros((3, 3))).radii).all()


def test_bad_input_is_explained():
    with pytest.raises(ValueError, match=r"such as 0\.95"):
        confidence_ellipsoid(np.eye(2), level=95)
    with pytest.raises(ValueError, match="2 entries that are not all zero"):
        directional_information(np.eye(2), [0, 0])
    with pytest.raises(ValueError, match="not finite"):
        cramer_rao(np.eye(2) * np.nan)
    with pytest.raises(ValueError, match="negative eigenvalue"):
        spectrum([[1, 2], [2, 1]])
