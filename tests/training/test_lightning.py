"""Lightning's stock callbacks, Trainer flags, optimisers and Python interface."""

import json
import logging
import math
import os
import random
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from lightning import Trainer
from lightning.pytorch import callbacks as stock
from lightning.pytorch.tuner import Tuner
from support import QUIET, RUN, checkpoint_in, logged, rows, sound, weights
from torch.utils.data import DataLoader, TensorDataset

import asd
from asd import AsdError, nn, scorers, training
from asd.training.cli import run

SMALL = ["--config", "tdnn", "--model.backbone.width", 8, "--model.backbone.last_width", 8, "--data.batch_size", 4]
SMALL += ["--model.frontend", "asd.nn.LogMel", "--model.frontend.n_mels", 16, "--data.min_batches", 1]
SMALL += ["--trainer.max_epochs", 4, "--trainer.precision", "32-true", "--trainer.accelerator", "cpu"]
STEPS = 5  # per epoch: 18 clips in batches of 4
HEAD = "network.head.weight"


@pytest.fixture
def fit(tiny):
    def fit(*options):
        return run(["fit", *map(str, [*SMALL, "--data.root", tiny / "tonal", *options])])

    return fit


def callback(name, **arguments):
    return ["--trainer.callbacks+", json.dumps({"class_path": name, "init_args": arguments})]


def steps(count):
    return lambda cli: cli.trainer.global_step == count


def logs(key):
    return lambda cli: all(map(math.isfinite, logged(RUN, key)))


def zeros_in(cli):
    return float((cli.model.network.head.weight == 0).float().mean())


CALLBACKS = {
    "BackboneFinetuning": (
        callback("BackboneFinetuning", unfreeze_backbone_at_epoch=2),
        lambda cli: len(cli.trainer.optimizers[0].param_groups) == 2,
    ),
    "BatchSizeFinder": (
        callback("BatchSizeFinder", init_val=8, max_trials=1, steps_per_trial=1),
        lambda cli: cli.datamodule.batch_size == 8 and cli.trainer.global_step == 4 * 3,
    ),
    "DeviceStatsMonitor": (
        callback("DeviceStatsMonitor"),
        logs("DeviceStatsMonitor.on_train_batch_end/cpu_percent"),
    ),
    "EarlyStopping": (callback("EarlyStopping", monitor="val/loss", patience=1, min_delta=99.0), steps(2 * STEPS)),
    "EMAWeightAveraging": (callback("EMAWeightAveraging"), lambda cli: HEAD in weights(RUN)),
    "GradientAccumulationScheduler": (
        ["--trainer.callbacks+", "{class_path: GradientAccumulationScheduler, init_args: {scheduling: {2: 5}}}"],
        steps(2 * STEPS + 2),
    ),
    "LambdaCallback": (callback("LambdaCallback"), steps(4 * STEPS)),
    "LearningRateFinder": (
        callback("LearningRateFinder", num_training_steps=20, early_stop_threshold=None),
        lambda cli: cli.model.lr is not None and cli.trainer.global_step == 4 * STEPS,
    ),
    "LearningRateMonitor": (callback("LearningRateMonitor"), logs("lr-AdamW")),
    "ModelCheckpoint": (
        callback("ModelCheckpoint", monitor="val/official", mode="max", save_top_k=2),
        lambda cli: len(list(RUN.rglob("*.ckpt"))) == 2,
    ),
    "ModelPruning": (
        callback("ModelPruning", pruning_fn="l1_unstructured", amount=0.3, use_global_unstructured=False),
        lambda cli: zeros_in(cli) > 0.3 and "pruning_fn: l1_unstructured\n" in (RUN / "config.yaml").read_text(),
    ),
    "ModelSummary": (callback("ModelSummary", max_depth=3), steps(4 * STEPS)),
    "OnExceptionCheckpoint": (callback("OnExceptionCheckpoint", dirpath="saved"), steps(4 * STEPS)),
    "RichModelSummary": (callback("RichModelSummary"), steps(4 * STEPS)),
    "RichProgressBar": (callback("RichProgressBar"), steps(4 * STEPS)),
    "SpikeDetection": (callback("SpikeDetection", atol=99.0), steps(4 * STEPS)),
    "StochasticWeightAveraging": (
        callback("StochasticWeightAveraging", swa_lrs=0.01),
        lambda cli: HEAD in weights(RUN),
    ),
    "ThroughputMonitor": (callback("ThroughputMonitor", batch_size_fn="probes.batch_size"), logs("train/samples")),
    "Timer": (callback("Timer", duration="00:00:00:00"), lambda cli: cli.trainer.global_step <= 1),
    "TQDMProgressBar": (callback("TQDMProgressBar"), steps(4 * STEPS)),
    "WeightAveraging": (callback("WeightAveraging"), lambda cli: HEAD in weights(RUN)),
}
ABSTRACT = {"BaseFinetuning", "BasePredictionWriter", "Callback", "Checkpoint", "ProgressBar"}
FLAGS = {
    "accumulate_grad_batches=2": steps(4 * 3),
    "barebones=true": lambda cli: cli.trainer.global_step == 4 * STEPS and not list(Path().rglob("*.ckpt")),
    "benchmark=true": steps(4 * STEPS),
    "check_val_every_n_epoch=2": lambda cli: len(logged(RUN, "val/official")) == 2,
    "detect_anomaly=true": steps(4 * STEPS),
    "deterministic=true": steps(4 * STEPS),
    "enable_checkpointing=false": lambda cli: not list(Path().rglob("*.ckpt")),
    "fast_dev_run=2": steps(2),
    "gradient_clip_val=1 precision=bf16-mixed": steps(4 * STEPS),
    "gradient_clip_val=0.1 gradient_clip_algorithm=value": steps(4 * STEPS),
    "inference_mode=false": logs("val/official"),
    "limit_train_batches=2": steps(8),
    "limit_val_batches=0.5": logs("val/official"),
    "limit_val_batches=0": lambda cli: "val/loss" not in cli.trainer.callback_metrics,
    "log_every_n_steps=1": lambda cli: len(logged(RUN, "step/gradient_norm")) == 4 * STEPS,
    "logger=false": lambda cli: "val/official" in cli.trainer.callback_metrics,
    "max_steps=7": steps(7),
    "max_time=00:00:00:00 min_steps=7": steps(7),
    "num_sanity_val_steps=2": lambda cli: len(logged(RUN, "val/official")) == 4,
    "overfit_batches=2": steps(8),
    "precision=16-mixed": steps(4 * STEPS),
    "precision=64-true": "front ends and scores need float32",
    "precision=bf16-true": "front ends and scores need float32",
    "profiler=simple": lambda cli: any(RUN.glob("*")),
    "reload_dataloaders_every_n_epochs=1": steps(4 * STEPS),
    "strategy=fsdp": "requires a GPU",
    "sync_batchnorm=true": steps(4 * STEPS),
    "use_distributed_sampler=false": steps(4 * STEPS),
    "val_check_interval=2": lambda cli: len(logged(RUN, "val/official")) == 8,
}
CASES = CALLBACKS | {flags: ([f"--trainer.{flag}" for flag in flags.split()], check) for flags, check in FLAGS.items()}
CASES["EMA with last_epochs"] = [*callback("EMAWeightAveraging"), "--model.last_epochs", 2], "set it to 1"


def test_every_stock_callback_has_a_case():
    assert set(stock.__all__) - ABSTRACT == set(CALLBACKS)


@pytest.mark.parametrize("name", CASES)
def test_a_stock_callback_or_flag_works_or_is_refused_with_the_reason(fit, tiny, name):
    options, expected = CASES[name]
    if isinstance(expected, str):
        with pytest.raises(AsdError, match=expected):
            fit(*options)
        return
    try:
        finished = fit(*options)
    finally:
        torch.use_deterministic_algorithms(False)
    assert expected(finished), f"after {finished.trainer.global_step} steps of {finished.datamodule.batch_size} clips"
    assert not any("Unable to serialize" in path.read_text() for path in Path().rglob("config.yaml"))
    for path in list(Path().rglob("*.ckpt"))[:1]:
        assert training.Classification.load_from_checkpoint(path).network.classes == ["tonal/00", "tonal/01"]


@pytest.mark.parametrize("name", ["EMAWeightAveraging", "StochasticWeightAveraging"])
def test_the_checkpoint_holds_the_averaged_weights(fit, name):
    options = {"decay": 0.7} if "EMA" in name else {"swa_lrs": 0.01, "swa_epoch_start": 2}
    finished = fit("--trainer.callbacks+", "probes.Heads", *callback(name, **options))
    (heads,) = (other.heads for other in finished.trainer.callbacks if hasattr(other, "heads"))
    expected = torch.stack([heads[epochs * STEPS - 1] for epochs in (1, 2, 3)]).mean(0)
    if "EMA" in name:
        expected = heads[0]
        for head in heads[1:]:
            expected = 0.7 * expected + 0.3 * head
    torch.testing.assert_close(weights(RUN)[HEAD], expected)
    assert not torch.allclose(expected, heads[4 * STEPS - 1])


EARLY = callback("EarlyStopping", monitor="val/loss", patience=1, min_delta=99.0)
SWA = callback("StochasticWeightAveraging", swa_lrs=0.01, swa_epoch_start=2)
KEPT = {
    "EMA": callback("EMAWeightAveraging", decay=0.9),
    "EMA by epoch": callback("EMAWeightAveraging", decay=0.9, update_starting_at_epoch=0),
    "EMA stopped early": [*callback("EMAWeightAveraging", decay=0.9), *EARLY],
    "SWA by steps": [*SWA, "--trainer.max_epochs=-1", "--trainer.max_steps=15"],
    "stopped early": EARLY,
    "stopped within an epoch": [*EARLY, "--trainer.val_check_interval=2"],
    "stopped by the clock": callback("Timer", duration={"milliseconds": 1}, interval="epoch"),
    "best": callback("ModelCheckpoint", monitor="step", mode="min"),
}


@pytest.mark.parametrize("name", KEPT)
def test_the_kept_checkpoint_has_the_batch_norm_statistics_of_its_own_weights(fit, name):
    loader = fit("--model.lr", 0.01, "--trainer.max_epochs", 3, *KEPT[name]).trainer.train_dataloader
    network = training.Classification.load_from_checkpoint(checkpoint_in(RUN)).network
    stored = {key: value.clone() for key, value in network.named_buffers() if "running" in key}
    loader.sampler.set_epoch(0 if name == "best" else loader.sampler.epoch)
    torch.optim.swa_utils.update_bn([batch["waveform"] for batch in loader], network)
    assert stored
    torch.testing.assert_close(stored, {key: network.get_buffer(key) for key in stored}, rtol=1e-3, atol=1e-4)


def test_monitoring_a_figure_does_not_change_what_is_learned(fit):
    options = ["--model.objectives+", "asd.training.SubClusterAdaCos", "--trainer.max_epochs", 2]
    plain, monitored = (dict(fit(*options, *more).model.named_parameters()) for more in ([], EARLY))
    torch.testing.assert_close(monitored, plain, rtol=0, atol=0)


def test_a_run_with_swa_resumes_from_its_own_config(fit):
    fit(*SWA, *callback("ModelCheckpoint", save_top_k=-1))
    assert yaml.safe_load((RUN / "config.yaml").read_text())["trainer"]["callbacks"][0]["init_args"]["device"] == "cpu"
    resumed = run(["fit", f"--config={RUN}/config.yaml", f"--ckpt_path={next(RUN.rglob('epoch=2-*.ckpt'))}"])
    torch.testing.assert_close(resumed.model.network.head.weight.detach(), weights(RUN)[HEAD])


@pytest.mark.parametrize(
    ("options", "start"),
    [
        (["--model.warmup=0.5", "--lr_scheduler=StepLR", "--lr_scheduler.step_size=1"], "warmup goes with `schedule`"),
        (["--model.warmup=-1"], "warmup must be at least 0"),
        (["--data.holdout=2"], "holdout is a share"),
        (callback("EarlyStopping", monitor="val/loss", mode="up"), "`mode` can be"),
    ],
)
def test_a_constructors_refusal_is_one_line(cli, tiny, options, start):
    printed = cli("fit", *SMALL, "--data.root", tiny / "tonal", *options, status=1).err
    assert printed.splitlines()[-1].startswith(f"asd: {start}")


def test_build_repeats_that_a_fit_with_averaging_ended_at_chance(cli, fit, tiny):
    fit("--trainer.max_epochs", 1, *callback("EMAWeightAveraging"))
    note = (RUN / "not_learned.txt").read_text()
    assert "averaged weights may lag" in note
    build = ["build", checkpoint_in(RUN), tiny / "tonal", "--out"]
    first = cli(*build, "first")
    assert f"no better than chance: {note}." in first.err
    assert "UNUSABLE" in first.out
    (RUN / "not_learned.txt").unlink()
    assert "chance" not in cli(*build, "second").err


def rates(folder=RUN):
    return logged(folder, "step/lr")


EACH_STEP = "--trainer.log_every_n_steps=1"


def test_the_optimizer_and_scheduler_flags(fit):
    finished = fit(
        *("--optimizer", "torch.optim.SGD", "--optimizer.lr", 0.1, EACH_STEP),
        *("--lr_scheduler", "ExponentialLR", "--lr_scheduler.gamma", 0.5),
    )
    assert type(finished.trainer.optimizers[0]) is torch.optim.SGD
    assert rates() == pytest.approx(np.repeat([0.1, 0.05, 0.025, 0.0125], STEPS))


def test_a_scheduler_alone_moves_each_step_or_follows_a_figure(fit):
    fit("--lr_scheduler", "OneCycleLR", "--lr_scheduler.max_lr", 0.1, "--lr_scheduler.total_steps", 20, EACH_STEP)
    assert np.argmax(rates()) == 5
    assert max(rates()) == pytest.approx(0.1)
    plateau = "{class_path: ReduceLROnPlateau, init_args: {monitor: val/loss, patience: 0, threshold: 0.99}}"
    assert fit("--lr_scheduler", plateau).trainer.optimizers[0].param_groups[0]["lr"] == pytest.approx(1e-7)


@pytest.mark.parametrize(
    "options",
    [
        ["--config", "tdnn"],
        ["--config", "autoencoder", "--model.optimizer", "torch.optim.AdamW"],
        ["--config", "autoencoder", "--optimizer", "torch.optim.AdamW"],
    ],
)
def test_adamw_decays_the_weights(tiny, options):
    finished = run(["fit", *options, "--data.root", str(tiny / "tonal"), "--trainer.fast_dev_run=1"])
    assert finished.trainer.optimizers[0].param_groups[0]["weight_decay"] == 0.01


def cosine(step, total, warmup=0):
    return 1e-4 * (1 + np.cos(np.pi * (np.asarray(step) - warmup) / (total - warmup))) / 2


def test_warm_up_and_a_cosine_over_max_steps(fit):
    fit("--trainer.max_epochs", -1, "--trainer.max_steps", 12, "--model.warmup", 0.25, EACH_STEP)
    assert rates() == pytest.approx([0.25e-4, 0.5e-4, 0.75e-4, *cosine(range(3, 12), 12, 3)], rel=1e-5)


def test_a_finished_run_goes_on_along_the_longer_cosine(fit):
    fit("--trainer.max_epochs", 2)
    fit("--ckpt_path", checkpoint_in(RUN), EACH_STEP)
    assert rates(RUN.with_name("version_1")) == pytest.approx(cosine(range(10, 20), 20), rel=1e-5)


def test_parameter_groups(fit):
    groups = '[{match: "network.backbone.*", lr: 0.0}, {match: "*.bias", weight_decay: 0}]'
    finished = fit("--model.parameter_groups", groups, "--trainer.callbacks+", "probes.Heads")
    rest, backbone, biases = finished.trainer.optimizers[0].param_groups
    assert len(backbone["params"]) == len(list(finished.model.network.backbone.parameters()))
    assert [group["initial_lr"] for group in (rest, backbone, biases)] == [1e-4, 0, 1e-4]
    assert [group["weight_decay"] for group in (rest, backbone, biases)] == [0.01, 0.01, 0]
    with pytest.raises(AsdError, match="matches no parameter"):
        fit("--model.parameter_groups", "[{match: bakbone}]")


def test_a_fit_leaves_the_process_as_it_was(tiny):
    def state():
        filters = logging.getLogger("lightning.pytorch.utilities.rank_zero").filters
        return dict(os.environ), list(filters), list(warnings.filters), random.random(), float(torch.rand(()))

    def after(work):
        random.seed(1), torch.manual_seed(1)
        work()
        return state()

    train = partial(asd.train, tiny / "tonal", recipe="baseline-ae", settings={"trainer.max_epochs": 1})
    train()  # importing Lightning adds filters of its own
    assert after(lambda: None) == after(train)


def small_task(**options):
    return training.Classification(frontend=nn.LogMel(n_mels=16), backbone=nn.TDNN(1, 16, 8, 8), **options)


def test_a_task_takes_a_backbone_and_a_dataloader_of_the_users():
    def clips(seeds):
        waveforms = [sound(seed, seconds=0.5, kind=("tonal", "broadband")[seed % 2]) for seed in seeds]
        return DataLoader(TensorDataset(torch.tensor(np.stack(waveforms)), torch.tensor(seeds) % 2), 8)

    torch.manual_seed(0)
    task, trainer = small_task(classes=["tonal", "broadband"], lr=0.01), Trainer(max_epochs=10, **QUIET)
    trainer.fit(task, clips(range(32)), clips(range(100, 116)))
    assert trainer.callback_metrics["val/accuracy"] == 1
    assert trainer.predict(task, clips(range(200, 208)))[0]["logits"].argmax(1).tolist() == [0, 1] * 4
    with pytest.raises(AsdError, match="give it `classes`"):
        Trainer(**QUIET).fit(small_task(), clips(range(8)))


@pytest.mark.parametrize("backbone", [torch.nn.Flatten(), torch.nn.Flatten, lambda channels, bins: torch.nn.Flatten()])
def test_a_plain_module_as_the_backbone_is_refused_with_the_remedy(backbone):
    with pytest.raises(AsdError, match=r"Flatten .* subclass asd\.nn\.Backbone"):
        training.Classification(frontend=nn.LogMel(), backbone=backbone, classes=["a", "b"])


def test_a_trainer_is_used_again_without_a_notice_and_with_other_data(tiny, caplog):
    task, trainer = small_task(), Trainer(max_epochs=1, **QUIET)
    data = training.ClipDataModule(tiny / "tonal", batch_size=8)
    trainer.fit(task, data)
    official = float(trainer.callback_metrics["val/official"])
    logger = logging.getLogger("lightning.pytorch.utilities.rank_zero")
    logger.addHandler(caplog.handler)
    try:
        assert trainer.test(task, data)[0]["test/official"] == pytest.approx(official)
    finally:
        logger.removeHandler(caplog.handler)
    assert "will override" not in caplog.text
    (batch,) = trainer.predict(task, DataLoader(TensorDataset(torch.randn(2, 8000), torch.arange(2)), 2))
    assert set(batch) == {"embedding", "logits"}


def test_the_tuner_finds_a_rate_and_the_fit_uses_it(tiny):
    task, trainer = small_task(), Trainer(max_epochs=10, **QUIET)
    data = training.ClipDataModule(tiny / "tonal", batch_size=8)
    found = (
        Tuner(trainer)
        .lr_find(task, datamodule=data, min_lr=1e-3, num_training=30, early_stop_threshold=None)
        .suggestion()
    )
    trainer.fit(task, data)
    assert trainer.optimizers[0].param_groups[0]["lr"] == found != 1e-4


def test_a_task_opens_from_its_checkpoint_alone_and_predicts_paths_and_scores(cli, tiny):
    options = {"objectives": [training.SubClusterAdaCos(centres=2)], "scorer": scorers.KNN(2), "last_epochs": 2}
    options |= {"target": "condition", "mixup": training.Mixup(1), "optimizer": partial(torch.optim.SGD, lr=0.02)}
    task, data = small_task(**options), training.ClipDataModule(tiny / "tonal", batch_size=8)
    Trainer(max_epochs=3, **QUIET).fit(task, data)

    loaded = training.Classification.load_from_checkpoint(checkpoint_in("."))
    torch.testing.assert_close(loaded.state_dict(), task.state_dict(), rtol=0, atol=0)
    assert (loaded.target, loaded.mixup, loaded.scorer) == ("condition", task.mixup, task.scorer)
    assert loaded.make_optimizer([torch.zeros(1)]).defaults["lr"] == 0.02
    with pytest.raises(AsdError, match="a checkpoint of Classification"):
        training.Reconstruction.load_from_checkpoint(checkpoint_in("."))

    batches = Trainer(**QUIET).predict(loaded, training.ClipDataModule(tiny / "tonal"))
    found = {
        path: score for batch in batches for path, score in zip(batch["path"], batch["score"].tolist(), strict=True)
    }
    cli("build", checkpoint_in("."), tiny / "tonal", "--out", "d")
    cli("score", "d", tiny / "tonal/test", "--out", "s.csv")
    assert found == pytest.approx({row["path"]: float(row["score"]) for row in rows("s.csv")}, rel=1e-4)


def test_the_command_line_takes_a_module_of_the_users(tiny):
    options = ["--model", "probes.Own", "--data.root", str(tiny), "--trainer.max_steps=2", "--optimizer=SGD"]
    assert type(run(["fit", *options]).trainer.optimizers[0]) is torch.optim.SGD


def test_a_shipped_config_is_listed_and_its_copy_stands_alone(cli, capsys):
    def printed(config):
        with pytest.raises(SystemExit):
            cli("fit", "--config", config, "--print_config")
        return yaml.safe_load(capsys.readouterr().out) | {"include": None}

    assert "resnet34" in cli("configs").out
    cli("configs", "resnet34", "--out", "mine.yaml")
    assert "include" not in Path("mine.yaml").read_text()
    assert printed("mine.yaml") == printed("resnet34") == printed("configs/models/resnet34.yaml")
    assert printed("mine.yaml")["data"]["init_args"]["sampler"]["class_path"] == "asd.training.PK"
    assert "left alone" in cli("configs", "tdnn", "--out", "mine.yaml", status=1).err
    assert "unknown config 'resnet43' (known: " in cli("fit", "--config", "resnet43", status=1).err
