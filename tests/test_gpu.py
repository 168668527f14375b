"""The CUDA paths, with the shipped configs at their full size."""

from pathlib import Path

import numpy as np
import pytest
import torch
from lightning import Trainer
from support import MODELS, RUN, SHRUNK, checkpoint_in, logged, small_ast

import asd
from asd import shipped, training
from asd.clips import read_clips
from asd.recipes.recipe import Recipe
from asd.training.batch import Requirements

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")]

NEEDED = {
    "acic": ["--model.attribute", "speed"],
    "binary": ["--data.section", "01"],
    "classifier": SHRUNK["classifier"],
    "fcnn": ["--model.encoder", "ast"],
    "lora": ["--model.backbone.encoder.name", "ast"],
}


def assert_same_on_both_devices(folder, root):
    cpu, gpu = (asd.Detector.load(folder, device) for device in ("cpu", "cuda"))
    clips = [clip for clip in read_clips(root) if clip.testable and clip.unit in cpu.sections]
    assert len(clips) >= 8
    assert all(section.device.type == "cuda" for section in gpu.sections.values())
    for clip, ours, theirs in zip(clips, gpu.score_clips(clips), cpu.score_clips(clips), strict=True):
        assert ours.score == pytest.approx(theirs.score, abs=0.01 * cpu.sections[clip.unit].scale.spread)


@pytest.mark.parametrize("name", shipped.names("models"))
def test_every_config_trains_without_waiting_for_the_gpu_and_scores_as_on_the_cpu(cli, tiny, name):
    small_ast("ast")
    fit = ["fit", "--config", MODELS / f"{name}.yaml", "--data.root", tiny / "tonal", *NEEDED.get(name, [])]
    fit += ["--trainer.max_epochs", 1, "--trainer.devices", 1, "--trainer.log_every_n_steps", 10000]
    assert "bfloat16" in cli(*fit, "--trainer.callbacks+", "probes.NoWaiting").err
    assert np.isfinite(logged(RUN, "train/loss")).all()
    if name != "ssast":
        cli("build", checkpoint_in(RUN), tiny / "tonal", "--out", "d")
        assert_same_on_both_devices("d", tiny / "tonal")


@pytest.mark.parametrize(
    ("name", "variant"),
    [*((name, None) for name in shipped.names("recipes")), ("acic", "fast"), ("wang2022", "compact")],
)
def test_every_recipe_trains_on_the_gpu_and_scores_as_on_the_cpu(tiny, name, variant):
    small_ast("ast")
    changes = {"members.multiresolution.min_clips": 5} if name == "best" else {}
    recipe = Recipe.load(name, changes, variant, quick=True, encoder="ast" if name.startswith("encoder") else None)
    asd.train(tiny / "tonal", "d", recipe=recipe, device="cuda")
    assert_same_on_both_devices("d", tiny / "tonal")


@pytest.mark.parametrize("name", ["default", "acic", "baseline-ae"])
def test_a_detector_from_the_gpu_exports(cli, tiny, name):
    import onnxruntime
    import soundfile

    detector = asd.train(tiny / "tonal", "d", recipe=Recipe.load(name, quick=True), device="cuda")
    cli("export", "d", "--section", "01", "--out", "model.onnx")
    path = min(Path(tiny).glob("tonal/test/section_01*"))
    model = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
    score, _ = model.run(None, {"waveform": soundfile.read(path, dtype="float32")[0][None]})
    spread = detector.profile(section="01").scale.spread
    assert float(score[0]) == pytest.approx(detector.score(path).score, abs=0.01 * spread)


@pytest.mark.parametrize("options", [{}, {"crop": 4000}, {"cache_gb": 0}, {"augmentation": training.RDT()}])
def test_the_loaders_for_a_gpu_give_the_batches_of_the_plain_one(tiny, options):
    data, plain = (training.ClipDataModule(tiny, batch_size=8, **options) for _ in range(2))
    data.serve(Requirements())
    data.trainer = Trainer(accelerator="cuda", devices=1, logger=False)
    for ours, theirs in zip(data.train_dataloader(), plain.train_dataloader(), strict=True):
        assert ours["waveform"].is_cuda == (options.keys() <= {"crop"})
        assert torch.equal(ours["waveform"].cpu(), theirs["waveform"])
