"""Where the time goes on a CPU: an ACIC step, and the default recipe on 1,000 clips of 10 s.

python benchmarks/breakdown.py
"""

import cProfile
import pstats
import tempfile
from collections import Counter
from pathlib import Path

import torch
from common import record, write_clips
from torch.profiler import profile, record_function

import asd
from asd import nn, training
from asd.training.winograd import Winograd

OPERATIONS = {
    "Winograd convolutions": ("_Convolution",),
    "strided and first convolutions": ("conv2d", "ConvolutionBackward"),
    "BatchNorm": ("batch_norm", "BatchNorm"),
    "log-mel and RDT": ("features",),
    "Adam": ("Optimizer",),
    "ReLU, pooling and sums": ("",),
}
STAGES = {
    "checking and hashing the files": ("recordings.py", "examine_all"),
    "reading the windows": ("windows.py", "read_windows"),
    "the views": ("robust_views.py", "forward"),
    "neighbours and calibration": ("calibration.py", "calibrate"),
    "saving": ("store.py", "save"),
}


def acic():
    network = nn.Network(nn.LogMel(), nn.Timm(1, 128, "resnet18"), ["a", "b"]).to(memory_format=torch.channels_last)
    optimizer, waveforms = torch.optim.Adam(network.parameters(), fused=True), torch.randn(128, 160000)
    for _ in range(3):
        with profile() as profiler:
            with record_function("features"):
                features = training.FastRDT().features(network.frontend, waveforms, range(128))
            with Winograd():
                outputs = network.from_features(features, waveforms)
            outputs["logits"].sum().backward()
            optimizer.step()
    times = Counter()
    for event in profiler.events():
        if event.cpu_parent is None:
            kind = next(kind for kind, words in OPERATIONS.items() if any(word in event.name for word in words))
            times[kind] += event.cpu_time_total
    return {kind: time / times.total() for kind, time in times.most_common()}


def default():
    train = asd.train  # imports torch and the rest
    torch.set_num_threads(1)  # cProfile sees only this thread
    with tempfile.TemporaryDirectory() as scratch:
        write_clips(Path(scratch, "data"), 1000)
        with cProfile.Profile() as profiler:
            train(Path(scratch, "data"), Path(scratch, "detector"))
    stats = pstats.Stats(profiler)

    def seconds(file, name):
        return max(row[3] for (path, _, own), row in stats.stats.items() if (Path(path).name, own) == (file, name))

    return {stage: seconds(*function) / stats.total_tt for stage, function in STAGES.items()}


if __name__ == "__main__":
    for part in acic, default:
        record(f"breakdown {part.__name__}", shares := part())
        print(part.__name__, *(f"  {name}: {share:.0%}" for name, share in shares.items()), sep="\n")
