import pytest
import torch

from asd.nn.matrix_fft import power_by_products, sliced_frames
from asd.nn.spectra import windowed_power

SIZES = [(256, 64), (400, 160), (97, 200), (64, 64), (15, 4), (4096, 2048)]


@pytest.mark.parametrize(("length", "hop"), SIZES)
def test_the_frames_are_those_of_unfold(length, hop):
    for samples in length, length + hop - 1, length + hop, 9001:
        signal = torch.randn(2, 3, samples)
        assert torch.equal(sliced_frames(signal, length, hop), signal.unfold(-1, length, hop))


@pytest.mark.parametrize(("length", "hop"), SIZES)
def test_the_power_is_that_of_the_fft_and_rounds_about_as_much_beside_a_pure_tone(length, hop):
    window, noise = torch.hann_window(length), torch.randn(2, 3, 5, length, dtype=torch.float64)
    torch.testing.assert_close(power_by_products(noise, window.double()), windowed_power(noise, window.double()))

    tone = torch.sin(0.174 * torch.arange(20_000).double()).float().unfold(-1, length, hop)
    exact = windowed_power(tone.double(), window.double()).sqrt()
    ours, torchs = ((method(tone, window).sqrt() - exact).norm() for method in (power_by_products, windowed_power))
    assert ours < 3 * torchs
