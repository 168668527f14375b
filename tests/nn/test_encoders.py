"""Each family of encoders against its own library. Apart from Whisper, the models are small and random."""

import json
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file
from support import RATE, small_ast, sound

import asd
from asd import AsdError, nn
from asd.parts import describe, rebuild
from asd.recipes.recipe import Recipe


def small_clap(folder):
    from transformers import ClapConfig, ClapModel

    audio = {"depths": [1, 1], "num_attention_heads": [1, 2], "patch_embeds_hidden_size": 8, "hidden_size": 16}
    text = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    model = ClapModel(ClapConfig(text_config=text, audio_config=audio)).eval()
    model.save_pretrained(folder)
    return model.audio_model


def small_timm(folder):
    arguments = {"in_chans": 1, "img_size": [128, 128], "depth": 2, "embed_dim": 16, "num_heads": 2}
    model = timm.create_model("vit_base_patch16_224", num_classes=0, **arguments).eval()
    Path(folder).mkdir()
    config = {"architecture": "vit_base_patch16_224", "num_classes": 0, "model_args": arguments, "pretrained_cfg": {}}
    Path(folder, "config.json").write_text(json.dumps(config))
    save_file(model.state_dict(), Path(folder, "model.safetensors"))
    return model


FAMILIES = {"ast": small_ast, "clap": small_clap, "local-dir:timm": small_timm}


def encoder_of(name, **arguments):
    FAMILIES[name](name.rpartition(":")[2])
    return nn.Encoder(name, **arguments)


def ast_features(samples):
    from transformers import ASTFeatureExtractor

    return ASTFeatureExtractor(max_length=128)(samples, sampling_rate=RATE, return_tensors="pt")["input_values"]


@torch.no_grad()
def test_an_ast_folder_gives_what_transformers_gives():
    model, samples = small_ast("ast"), sound(0)[: 400 + 127 * 160]
    expected = model(ast_features(samples)).last_hidden_state[0, 2:].reshape(12, -1, 16).mean(1)
    encoder = nn.Encoder("ast")
    torch.testing.assert_close(encoder.grid(torch.tensor(samples)[None])[0], expected, atol=1e-3, rtol=1e-3)
    assert encoder(torch.tensor(sound(0, seconds=3))[None])["embedding"].shape == (1, 12, 16)
    assert "name" not in describe(encoder)["init_args"]


def test_a_missing_model_or_weight_is_an_error():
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


@torch.no_grad()
@pytest.mark.parametrize("layer", [None, 1])
def test_a_timm_folder_gives_what_its_blocks_give(layer):
    model, samples, seen = small_timm("timm"), sound(0)[: 400 + 127 * 160], []
    (model.norm if layer is None else model.blocks[0]).register_forward_hook(lambda *call: seen.append(call[2]))
    model(ast_features(samples)[:, None])
    ours = nn.Encoder("local-dir:timm", layer=layer).grid(torch.tensor(samples)[None])[0]
    torch.testing.assert_close(ours, seen[0][0, 1:].reshape(8, 8, 16).mean(0), atol=1e-3, rtol=1e-3)


@torch.no_grad()
def test_a_clap_folder_gives_what_transformers_gives():
    from transformers import ClapFeatureExtractor

    model, samples = small_clap("clap"), sound(0, seconds=11, rate=48000)[: 1023 * 480]
    extractor = ClapFeatureExtractor(frequency_min=50, truncation="rand_trunc")
    features = extractor(samples, sampling_rate=48000, max_length=len(samples), return_tensors="pt")["input_features"]
    expected, waveform = model(features.float()).last_hidden_state[0].mean(2).T, torch.tensor(samples)[None]
    torch.testing.assert_close(nn.Encoder("clap").grid(waveform)[0], expected, atol=2e-3, rtol=1e-3)
    last_stage = nn.Encoder("clap", layer=2).tokens(features[:, 0].float())
    torch.testing.assert_close(model.audio_encoder.norm(last_stage)[0].mean(1), expected, atol=1e-4, rtol=1e-3)


@torch.no_grad()
@pytest.mark.parametrize("pooling", ["max", "deviation"])
def test_pooling_follows_its_formula_and_leaves_out_the_padding(pooling):
    model, samples = small_ast("ast"), sound(0)[: 400 + 59 * 160]
    tokens = model(ast_features(samples), output_hidden_states=True).hidden_states[1][0, 2:].reshape(12, -1, 16)
    tokens = tokens[:, :6].numpy()
    distances = np.linalg.norm(tokens - tokens.mean(1, keepdims=True), axis=2, keepdims=True)
    weights = (1 + distances / distances.max(1, keepdims=True)) ** 8
    expected = tokens.max(1) if pooling == "max" else (weights * tokens).sum(1) / weights.sum(1)
    ours = nn.Encoder("ast", layer=1, pooling=pooling).grid(torch.tensor(samples)[None])[0]
    np.testing.assert_allclose(ours, expected, atol=2e-3)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("tuning", [{}, {"lora_rank": 2}, {"fine_tune": True}], ids=["frozen", "lora", "full"])
def test_an_encoder_is_in_training_mode_when_it_trains_and_is_stored_whole(name, tuning):
    backbone = nn.EncoderBackbone(1, 1, encoder_of(name, layer=1, pooling="deviation"), **tuning)
    clips = torch.tensor(np.stack([sound(0), sound(1)]))[:, None, None]
    assert backbone.encoder.model.training == backbone.train().encoder.model.training == bool(tuning)
    before = backbone.eval()(clips).detach()
    if tuning:
        backbone.train()(clips).square().mean().backward()
        torch.optim.Adam([weight for weight in backbone.parameters() if weight.requires_grad], 0.01).step()
    after, stored = backbone.eval()(clips), rebuild(json.loads(json.dumps(describe(backbone)))).eval()
    stored.load_state_dict(backbone.state_dict())
    assert torch.equal(before, after) != bool(tuning)
    torch.testing.assert_close(stored(clips), after)


def test_weights_are_stored_under_the_names_of_the_published_file():
    stored = {key.removeprefix("model."): value for key, value in encoder_of("ast").state_dict().items()}
    assert "encoder.layer.0.attention.attention.query.weight" in stored
    torch.testing.assert_close(stored, load_file("ast/model.safetensors"))


def test_members_share_one_stored_copy_of_their_encoder(tiny):
    small_ast("ast")
    members = {"scores.classifier.members": ["classifier-tdnn", "classifier-fcnn"], "trainer.max_epochs": 1}
    asd.train(tiny / "tonal", "d", recipe=Recipe.load("wang2022-classifier", members, quick=True, encoder="ast"))
    assert sum(b"cls_token" in path.read_bytes() for path in Path("d/tensors").iterdir()) == 1
    asd.Detector.load("d").save("copy")
    assert sorted(path.name for path in Path("copy/tensors").iterdir()) == sorted(
        p.name for p in Path("d/tensors").iterdir()
    )


@pytest.mark.parametrize(("name", "variant"), [("clap", "clap"), ("local-dir:timm", "deviation")])
def test_the_encoder_recipe_takes_the_other_families(cli, healthy, name, variant):
    encoder_of(name)
    cli("train", healthy, "--out", "d", "--recipe", "encoder", "--variant", variant, "--encoder", name)
    scores = [asd.Detector.load("d").score(sound(100, kind=kind), RATE).score for kind in ("tonal", "broadband")]
    assert scores[0] < scores[1]
