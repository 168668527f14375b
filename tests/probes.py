"""Callbacks that the tests hand to `asd fit` in other processes."""

import json
import os
import signal

from lightning import Callback


class Witness(Callback):
    """Writes down what each rank trained on and scored."""

    def note(self, trainer, **facts):
        with open(f"rank{trainer.global_rank}.jsonl", "a") as file:
            print(json.dumps({"epoch": trainer.current_epoch, **facts}), file=file)

    def on_train_batch_start(self, trainer, task, batch, index):
        self.note(trainer, **{key: batch[key].tolist() for key in ("index", "target", "seed")})

    def on_validation_batch_start(self, trainer, task, batch, *_):
        self.note(trainer, scored=batch["index"])


class Kill(Callback):
    def __init__(self, name: str = "SIGKILL"):
        self.signal = signal.Signals[name]

    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step == 7:
            os.kill(os.getpid(), self.signal)
