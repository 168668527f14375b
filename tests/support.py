"""Synthetic recordings and small helpers for the tests."""

import contextlib
import csv
import socket
import sys
import threading
from pathlib import Path

import httpx
import numpy as np
import soundfile
import torch

from asd.synthetic import Fault, Machine

ROOT = Path(__file__).parents[1]
MODELS = ROOT / "configs" / "models"
ASD = [sys.executable, "-m", "asd"]
RUN = Path("runs/lightning_logs/version_0")
RATE = 16000
SMALL_TDNN = ["--config", MODELS / "tdnn.yaml", "--model.backbone.width", 16, "--model.backbone.last_width", 16]
SMALL_TDNN += ["--model.frontend.spectrogram.n_mels", 16, "--data.batch_size", 8, "--trainer.precision", "32-true"]
SMALL_TDNN += ["--data.min_batches", 1]
SMALL_TDNN += ["--trainer.enable_progress_bar", "false", "--trainer.accelerator", "cpu"]
SMALL_TIMM = ["--model.backbone.name", "test_resnet"]
SHRUNK = {
    "acic": [*SMALL_TIMM, "--model.attribute", "speed", "--data.augmentation", "asd.training.RDT"],
    "autoencoder": [],
    "binary": [*SMALL_TIMM, "--data.section", "01"],
    "classifier": ["--model.backbone", "asd.nn.MLP"],
    "conformer": ["--model.backbone.stages", "[4,4]", "--model.backbone.blocks", 1, "--model.backbone.width", 16],
    "conv-autoencoder": ["--model.backbone.widths", "[4,4]"],
    "fcnn": ["--model.backbone.width", 4, "--model.encoder", "ast"],
    "lora": ["--model.backbone.encoder.name", "ast", "--model.backbone.lora_rank", 2],
    "mlp": ["--model.backbone.width", 8],
    "mobilenet": [],
    "multiresolution": ["--model.backbone.width", 4],
    "resnet34": [*SMALL_TIMM, "--model.objectives+", "asd.training.SquaredError", "--model.mixup.alpha", 1],
    "ssast": ["--model.width", 16, "--model.layers", 1, "--model.heads", 2],
    "tdnn": ["--model.backbone.width", 16, "--data.num_workers", 1],
}
"""By each shipped config's name, the options that make it small and complete."""
QUIET = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}


def sound(seed, fault=None, seconds=2, rate=RATE, kind="tonal"):
    samples = Machine(kind).record(np.random.default_rng(seed), seconds, rate, fault=fault and Fault(fault))
    return samples.astype(np.float32)


def write(path, samples, rate=RATE, **options):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def record_folder(folder, seeds, **options):
    for seed in seeds:
        write(Path(folder) / f"{seed:04d}.wav", sound(seed, **options), options.get("rate", RATE))
    return Path(folder)


def rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def checkpoint_in(folder):
    return max(Path(folder).rglob("*.ckpt"), key=lambda path: path.stat().st_mtime_ns)


def small_ast(folder):
    """A random AST model of the published layout, saved as `transformers` saves it."""
    from transformers import ASTConfig, ASTModel

    config = ASTConfig(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32, max_length=128)
    model = ASTModel(config).eval()
    model.save_pretrained(folder)
    return model


def logged(folder, key):
    """The values of one figure in a run's metrics.csv. There is at least one."""
    values = [float(row[key]) for row in rows(Path(folder) / "metrics.csv") if row.get(key)]
    assert values, f"{key} was never logged"
    return values


def weights(folder):
    return torch.load(checkpoint_in(folder))["state_dict"]


@contextlib.contextmanager
def running(app):
    """A client of the app, which is served on a loopback port."""
    import uvicorn

    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            with httpx.Client(
                base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=120, trust_env=False
            ) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()
