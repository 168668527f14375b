import librosa
import numpy as np
import pytest
import torch
from support import RATE, sound

from asd import nn
from asd.nn.backbones import multiresolution
from asd.parts import describe, rebuild

BACKBONES = {
    "tdnn": (nn.TDNN, {}),
    "resnet18": (nn.Timm, {"name": "resnet18"}),
    "mobilenet": (nn.Timm, {"name": "mobilenetv2_050", "frames": 64}),
    "conformer": (nn.ResNetConformer, {"blocks": 1}),
    "fcnn": (nn.FCNN, {}),
    "dense": (nn.DenseAutoencoder, {}),
    "convolutional": (nn.ConvAutoencoder, {}),
}


def batch(*seeds, seconds=1):
    return torch.tensor(np.stack([sound(seed, seconds=seconds) for seed in seeds]))


def test_log_mel_matches_librosa_and_stays_float32():
    expected = librosa.feature.melspectrogram(y=sound(0), sr=RATE, n_fft=1024, hop_length=512, pad_mode="reflect")
    with torch.autocast("cpu", torch.bfloat16):
        features = nn.LogMel()(batch(0, seconds=2))
    np.testing.assert_allclose(features[0, 0], 10 * np.log10(expected), atol=2e-3)


def test_log_stft_matches_librosa():
    expected = np.abs(librosa.stft(sound(0), n_fft=2048, hop_length=256, pad_mode="reflect")) ** 2
    features = nn.LogSTFT(n_fft=2048, hop_length=256)(batch(0, seconds=2))
    np.testing.assert_allclose(10 ** (features[0, 0] / 10), expected, rtol=1e-2, atol=1e-6)


@pytest.mark.parametrize("name", BACKBONES)
@torch.no_grad()
def test_a_backbone_takes_any_length_ignores_its_batch_and_can_be_rebuilt(name):
    backbone, options = BACKBONES[name]
    frontend = nn.STgram(nn.LogMel(n_mels=32, normalise=True))
    network = nn.Network(frontend, backbone(2, 32, **options), ["a", "b", "c"], reconstruct=True).eval()
    again = rebuild(describe(network)).eval()
    again.load_state_dict(network.state_dict())
    for seconds in 0.3, 2.7:
        waveforms = batch(0, 1, seconds=seconds)
        together, alone = network(waveforms), again(waveforms[:1])
        assert together["embedding"].shape == (2, network.size)
        for key in "embedding", "logits", "error":
            torch.testing.assert_close(together[key][:1], alone[key], atol=1e-4, rtol=1e-3)


def test_the_dense_autoencoder_has_the_official_layers():
    layers = [layer for layer in nn.DenseAutoencoder(1, 128).modules() if isinstance(layer, torch.nn.Linear)]
    assert [layer.out_features for layer in layers] == [128] * 4 + [8] + [128] * 4 + [640]


def test_the_conformer_tells_the_order_of_distant_frames():
    torch.manual_seed(0)
    conformer = nn.ResNetConformer(1, 16, stages=[4], width=16, blocks=1, heads=2).eval()
    first, second, pause = torch.randn(1, 1, 16, 4), torch.randn(1, 1, 16, 4), torch.zeros(1, 1, 16, 80)
    one, other = (torch.cat([pause, a, pause, b, pause, pause], 3) for a, b in ((first, second), (second, first)))
    assert (conformer(one) - conformer(other)).abs().max() > 1e-5


def test_the_quick_first_layers_of_multiresolution_give_autograds_gradients(monkeypatch):
    torch.manual_seed(0)
    backbone, waveform = nn.MultiResolution(1, 1, width=2, branch_size=4).double(), torch.randn(3, 1, 1, 9000)
    monkeypatch.setattr(torch.Tensor, "float", torch.Tensor.double)
    for weights in backbone.parameters():
        weights.data += 0.3 * torch.randn_like(weights)

    def gradients():
        return torch.autograd.grad(backbone(waveform).sin().sum(), list(backbone.parameters()))

    quick = gradients()
    monkeypatch.setattr(multiresolution, "_first_layers", lambda norm, layer, features: layer(norm(features)))
    torch.testing.assert_close(quick, gradients())
