import json
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from safetensors.torch import load_file
from support import RATE, ROOT, SMALL_TDNN, checkpoint_in, small_ast, sound, write

import asd
from asd import shipped
from asd.deploy import export, graphs, tracing
from asd.exporting import needs_float64
from asd.parts import rebuild
from asd.recipes.recipe import Recipe

SAME_GRAPH = {"default", "ae-ic", "ae-ic-mahalanobis", "acic-selected", "best"}  # as a recipe that is exported below
SAME_GRAPH |= {f"wang2022-{member}" for member in ("autoencoder", "binary", "classifier", "distance")}


@pytest.fixture(scope="session")
def exported(exported_file):
    return onnxruntime.InferenceSession(exported_file)


@pytest.fixture(scope="session")
def autoencoder(healthy):
    asd.train(healthy, healthy.parent / "autoencoder", recipe=Recipe.load("baseline-ae", quick=True))
    return healthy.parent / "autoencoder"


@pytest.mark.parametrize("seconds", [0.5, 0.8, 2, 3, 3.01, 3.2, 3.21, 4, 9.3])
def test_a_batch_of_any_length_gets_the_detectors_verdicts(exported, detector, seconds):
    batch = np.stack([sound(100, seconds=seconds), sound(101, "impacts", seconds=seconds)])
    scores, anomalous = exported.run(["score", "anomalous"], {"waveform": batch})
    expected = [detector.score(samples, RATE) for samples in batch]
    spread = np.std([known.scores[0] for known in detector.profile().records])
    assert scores.tolist() == pytest.approx([verdict.score for verdict in expected], abs=1e-3 * spread)
    assert anomalous.tolist() == [verdict.anomalous for verdict in expected]


def test_a_lasting_fault_and_a_dropout_get_the_detectors_verdicts(exported, detector):
    healthy = sound(100, seconds=30)
    batch = [healthy + size * np.sin(np.arange(len(healthy))) for size in np.linspace(0, 0.008, 8)]
    batch = np.float32([*batch, np.r_[healthy[:-RATE], np.zeros(RATE)]])
    expected = [detector.score(samples, RATE) for samples in batch]
    assert any(verdict.anomalous and verdict.score < expected[0].threshold for verdict in expected)
    scores, anomalous = exported.run(None, {"waveform": batch})
    assert scores.tolist() == pytest.approx([verdict.score for verdict in expected], rel=1e-3)
    assert anomalous.tolist() == [verdict.anomalous for verdict in expected]


def test_silence_and_nan_are_never_normal_and_the_settings_are_inside(exported):
    broken = np.stack([np.zeros(2 * RATE, np.float32), sound(0)])
    broken[1, 99] = np.nan
    assert exported.run(["anomalous"], {"waveform": broken})[0].all()
    assert exported.get_modelmeta().custom_metadata_map["sample_rate"] == "16000"


def test_the_default_is_recorded_with_no_size_of_the_example_in_it(detector):
    scorer, names = export._WindowScore(detector.profile()), ["scores", "subsets", "guarded"]
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        short, long = (
            tracing._recorded(scorer.eval(), {"x": torch.randn(1, n)}, ({1: None},), names) for n in (8000, 50000)
        )
    assert [*onnx.load_from_string(short).graph.node] == [*onnx.load_from_string(long).graph.node]


def test_the_file_is_standard_onnx_without_local_paths(exported_file):
    onnx.checker.check_model(exported_file)
    assert str(ROOT).encode() not in exported_file.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["is gone", "fixes a size"])
def test_the_default_exports_when_the_quicker_exporter(cli, saved, detector, monkeypatch, fault):
    if fault == "is gone":
        monkeypatch.delattr(tracing, "_recorded")
    else:
        honest = tracing._recorded
        monkeypatch.setattr(
            tracing, "_recorded", lambda module, inputs, _, outputs: honest(module, inputs, None, outputs)
        )
    cli("export", saved, "--out", "m.onnx")
    clip = sound(100, "impacts", seconds=0.7)
    assert asd.ExportedDetector.load("m.onnx").score(clip, RATE).score == pytest.approx(
        detector.score(clip, RATE).score, rel=1e-4
    )


@pytest.mark.slow
def test_a_model_that_disagrees_is_not_written(cli, autoencoder, monkeypatch):
    cli("export", autoencoder, "--out", "m.onnx")
    before = Path("m.onnx").read_bytes()
    assert sys.prefix.encode() not in before
    honest = export._WindowScore.forward
    monkeypatch.setattr(
        export._WindowScore, "forward", lambda self, window: tuple(1.01 * own for own in honest(self, window))
    )
    assert "not written" in cli("export", autoencoder, "--out", "m.onnx", status=1).err
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


@pytest.mark.slow
@pytest.mark.parametrize("exported_thing", ["detector", "checkpoint"])
def test_a_right_model_is_written_however_torch_rounds_its_spectra(cli, autoencoder, tiny, monkeypatch, exported_thing):
    source = autoencoder
    if exported_thing == "checkpoint":
        cli("fit", *SMALL_TDNN, "--data.root", tiny, "--trainer.max_epochs", 1)
        source = checkpoint_in("runs")
    rfft = torch.fft.rfft
    with monkeypatch.context() as coarse:
        coarse.setattr(torch.fft, "rfft", lambda x: rfft(x.bfloat16().float() if x.dtype == torch.float32 else x))
        cli("export", source, "--out", "m.onnx")
    assert Path("m.onnx").exists()
    assert not needs_float64(torch.zeros(1))


@pytest.mark.slow
def test_past_the_size_limit_the_weights_go_beside_the_model(cli, autoencoder, monkeypatch):
    monkeypatch.setattr(graphs, "_LARGEST_FILE", 1000)
    for _ in range(2):
        cli("export", autoencoder, "--out", "m.onnx")
    (weights,) = Path().glob("*.weights")
    assert weights.stat().st_size > 5 * Path("m.onnx").stat().st_size
    (score,) = onnxruntime.InferenceSession("m.onnx").run(["score"], {"waveform": sound(100)[None]})
    assert score[0] == pytest.approx(asd.Detector.load(autoencoder).score(sound(100), RATE).score, rel=1e-5)
    clip = write("clip.wav", sound(100))
    assert "quick trial" in cli("score", "m.onnx", clip).err
    weights.write_bytes(weights.read_bytes()[::-1])
    assert f"or {weights.name} has changed" in cli("score", "m.onnx", clip, status=1).err
    weights.unlink()
    assert f"copy {weights.name}" in cli("score", "m.onnx", clip, status=1).err


def test_a_checkpoint_exports_both_ways(cli, tiny):
    cli("fit", *SMALL_TDNN, "--data.root", tiny, "--trainer.max_epochs", 1)
    for name in "m.onnx", "m.safetensors", "m.safetensors":
        cli("export", checkpoint_in("runs"), "--out", name)
    network, batch = rebuild(json.loads(Path("m.json").read_text())).eval(), np.stack([sound(0), sound(1)])
    network.load_state_dict(load_file("m.safetensors"))
    (logits,) = onnxruntime.InferenceSession("m.onnx").run(["logits"], {"waveform": batch})
    np.testing.assert_allclose(logits, network(torch.tensor(batch))["logits"].detach(), atol=1e-4)
    assert "a checkpoint's bare network" in cli("score", "m.onnx", tiny, status=1).err


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(set(shipped.names("recipes")) - SAME_GRAPH))
def test_every_recipe_exports_and_runs_without_torch(cli, tiny, name):
    if encoder := name.startswith("encoder") and "ast":
        small_ast(encoder)
    detector = asd.train(tiny / "tonal", "d", recipe=Recipe.load(name, quick=True, encoder=encoder or None))
    cli("export", "d", "--section", 1, "--out", "m.onnx", "--check", tiny / "tonal/test")
    np.save("clip.npy", sound(5, seconds=1)[None])
    code = "import sys, numpy, onnxruntime as o; print(o.InferenceSession('m.onnx').run(None, {'waveform': numpy.load('clip.npy')})[0][0]); assert 'torch' not in sys.modules"  # noqa: E501
    expected = detector.score(write("clip.wav", np.load("clip.npy")[0], subtype="FLOAT"), section=1).score
    spread = detector.profile(section=1).scale.spread
    assert float(subprocess.check_output([sys.executable, "-c", code])) == pytest.approx(expected, abs=1e-3 * spread)
