import librosa
import numpy as np
import pytest
import torch
from support import RATE, small_ast, sound

from asd import AsdError, nn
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


@torch.no_grad()
def test_an_ast_folder_gives_what_transformers_gives():
    from transformers import ASTFeatureExtractor

    model, samples = small_ast("ast"), sound(0)[: 400 + 127 * 160]
    features = ASTFeatureExtractor(max_length=128)(samples, sampling_rate=RATE, return_tensors="pt")["input_values"]
    expected = model(features).last_hidden_state[0, 2:].reshape(12, -1, 16).mean(1)
    encoder = nn.Encoder("ast")
    torch.testing.assert_close(encoder.grid(torch.tensor(samples)[None])[0], expected, atol=1e-3, rtol=1e-3)
    assert encoder(batch(0, seconds=3))["embedding"].shape == (1, 12, 16)
    assert "name" not in describe(encoder)["init_args"]


def test_a_missing_model_or_weight_is_an_error():
    from safetensors.torch import load_file, save_file

    with pytest.raises(AsdError, match="cannot load this model"):
        nn.Encoder("./no/such/folder")
    small_ast("ast")
    save_file(dict(list(load_file("ast/model.safetensors").items())[1:]), "ast/model.safetensors")
    with pytest.raises(AsdError, match="1 weights are missing"):
        nn.Encoder("ast")


def test_lora_trains_only_its_adapters():
    small_ast("ast")
    backbone = nn.EncoderBackbone(1, 1, nn.Encoder("ast"), lora_rank=2)
    assert sum(weight.numel() for weight in backbone.parameters() if weight.requires_grad) == 2 * 2 * (2 * 16)


@pytest.mark.slow
@torch.no_grad()
def test_whisper_from_the_hub_gives_what_transformers_gives():
    from transformers import WhisperFeatureExtractor, WhisperModel

    name, samples = "openai/whisper-tiny", sound(0, seconds=30)
    features = WhisperFeatureExtractor()(samples, sampling_rate=RATE, return_tensors="pt")["input_features"]
    expected = WhisperModel.from_pretrained(name).encoder(features).last_hidden_state.mean(1)
    encoder = nn.Encoder(name)
    stored = rebuild(describe(encoder))
    stored.load_state_dict(encoder.state_dict())
    torch.testing.assert_close(stored(torch.tensor(samples)[None])["embedding"][:, 0], expected, atol=2e-3, rtol=1e-3)


def test_the_conformer_tells_the_order_of_distant_frames():
    torch.manual_seed(0)
    conformer = nn.ResNetConformer(1, 16, stages=[4], width=16, blocks=1, heads=2).eval()
    first, second, pause = torch.randn(1, 1, 16, 4), torch.randn(1, 1, 16, 4), torch.zeros(1, 1, 16, 80)
    one, other = (torch.cat([pause, a, pause, b, pause, pause], 3) for a, b in ((first, second), (second, first)))
    assert (conformer(one) - conformer(other)).abs().max() > 1e-5
