from dataclasses import replace

import numpy as np
import pytest
from scipy import fft
from scipy.integrate import solve_ivp

from activesindy import systems


def test_kdv_carries_a_soliton_at_its_speed():
    kdv = systems.kdv()
    x = kdv.grid["x"]
    times = np.linspace(0, 5, 6)
    soliton = 0.5 / np.cosh(0.5 * (x - times[:, None])) ** 2
    np.testing.assert_allclose(kdv.solve({"u": soliton[0]}, times)["u"], soliton, atol=1e-5)


def test_reaction_diffusion_turns_a_plane_wave_at_its_known_rate():
    system = systems.reaction_diffusion(32)
    x, times, k = system.grid["x"], np.linspace(0, 2, 5), 2 * np.pi / 20 * np.array([2, 1])
    power = 1 - 0.1 * k @ k
    wave = np.sqrt(power) * np.exp(1j * (k[0] * x[:, None] + k[1] * x - power * times[:, None, None]))
    found = system.solve({"u": wave[0].real, "v": wave[0].imag}, times)
    np.testing.assert_allclose(found["u"] + 1j * found["v"], wave, atol=1e-5)


def test_kuramoto_sivashinsky_converges_at_fourth_order():
    system = systems.kuramoto_sivashinsky(128)
    start = fft.rfft(system.solve(times=[0, 30])["u"][-1])[None]
    *coarse, finest = (system.solver.march(start, 1.0, count)[0] for count in (32, 64, 128, 1024))
    errors = [np.linalg.norm(spectra - finest) for spectra in coarse]
    assert np.all(np.abs(-np.diff(np.log2(errors)) - 4) < 0.4)


def test_kuramoto_sivashinsky_agrees_with_scipy():
    system = systems.kuramoto_sivashinsky(96)
    k, times = np.arange(49) / 16, np.array([0, 3.0, 10.0])

    def rate(_, u):
        return fft.irfft((k**2 - k**4) * fft.rfft(u)) - u * fft.irfft(1j * k * fft.rfft(u))

    expected = solve_ivp(rate, (0, 10), system.start["u"], t_eval=times, rtol=1e-9, atol=1e-10).y.T
    np.testing.assert_allclose(system.solve(times=times)["u"], expected, atol=2e-5)


def test_a_silent_start_grows_into_chaos():
    u = systems.kuramoto_sivashinsky(128, silent=True).solve(times=[0, 60])["u"]
    assert u[0].std() < 0.002 < 1 < u[1].std()


def test_divergence_is_reported():
    system = replace(systems.kdv(16), equations={"u": "u**2"})
    with pytest.raises(ValueError, match=r"diverges after t = 0\.5"):
        system.solve({"u": np.ones(16)}, [0, 0.5, 2])


def test_noise_is_a_share_of_the_spread_and_follows_the_seed():
    kdv = replace(systems.kdv(), times=np.linspace(0, 1, 30))
    exact, noisy = kdv.solve()["u"], kdv.record(noise=0.1, seed=3)["u"]
    assert (noisy - exact).std() == pytest.approx(0.1 * exact.std(), rel=0.05)
    np.testing.assert_array_equal(noisy, kdv.record(noise=0.1, seed=3)["u"])
