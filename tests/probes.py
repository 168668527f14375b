"""Classes that the tests name on the command line of `asd fit`."""

import json
import os
import signal
import time
from pathlib import Path

import torch
from lightning import Callback, LightningModule


class Witness(Callback):
    """Writes down what each rank trained on and scored."""

    def note(self, trainer, **facts):
        with open(f"rank{trainer.global_rank}.jsonl", "a") as file:
            print(json.dumps({"epoch": trainer.current_epoch, **facts}), file=file)

    def on_train_batch_start(self, trainer, task, batch, index):
        self.note(trainer, seed=batch["seed"], **{key: batch[key].tolist() for key in ("index", "target")})

    def on_validation_batch_start(self, trainer, task, batch, *_):
        self.note(trainer, scored=batch["path"])


class Crash(Callback):
    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step == 8:
            raise OSError("killed")


class Kill(Callback):
    def __init__(self, name: str = "SIGKILL"):
        self.signal = signal.Signals[name]

    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step == 7:
            os.kill(os.getpid(), self.signal)


class Heads(Callback):
    """Keeps the classifier's weights after each step."""

    def __init__(self):
        self.heads = []

    def on_train_batch_end(self, trainer, task, *_):
        self.heads.append(task.network.head.weight.detach().clone())


class Own(LightningModule):
    """A module that knows nothing of asd."""

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 4)

    def training_step(self, batch):
        return torch.nn.functional.cross_entropy(self.layer(batch["waveform"].std(1, keepdim=True)), batch["target"])


def batch_size(batch):
    return len(batch["waveform"])


class Linger(Callback):
    """Notes each epoch, and on a job's first start stays in the third until it is interrupted."""

    def on_train_epoch_start(self, trainer, task):
        with open("epochs.txt", "a") as file:
            print(os.environ.get("SLURM_RESTART_COUNT", 0), trainer.current_epoch, file=file)

    def on_train_batch_end(self, trainer, *_):
        if trainer.current_epoch == 2 and "SLURM_RESTART_COUNT" not in os.environ:
            Path("lingering").touch()
            while not (trainer.received_sigterm or Path("go on").exists()):
                time.sleep(0.1)


class NoWaiting(Callback):
    """Makes it an error to wait for the GPU, from the end of a run's second step to the end of its last."""

    def on_train_batch_end(self, trainer, task, outputs, batch, index):
        torch.cuda.set_sync_debug_mode("error" if 0 < index < trainer.num_training_batches - 1 else "default")

    def on_exception(self, *_):
        torch.cuda.set_sync_debug_mode("default")
