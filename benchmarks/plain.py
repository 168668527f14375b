"""The plain loops that asd's speed is measured against: what the papers describe, written the obvious way.

python benchmarks/plain.py autoencoder MACHINE_FOLDER EPOCHS
python benchmarks/plain.py pyod MACHINE_FOLDER
python benchmarks/plain.py train MACHINE_FOLDER BATCH_SIZE AUGMENT BACKBONE

The arguments after the folder are JSON.
"""

import json
import os
import sys
import time
from itertools import pairwise
from pathlib import Path

import soundfile


def autoencoder(folder, epochs):
    """The official baseline, from files to test scores. Prints the seconds that one epoch took."""
    import torch
    import torchaudio
    from torch import nn

    mel = torchaudio.transforms.MelSpectrogram(16000, 1024, hop_length=512, n_mels=128)

    def vectors(path):
        features = 10 * torch.log10(mel(torch.tensor(soundfile.read(path, dtype="float32")[0])) + 1e-10)
        return features.unfold(1, 5, 1).permute(1, 2, 0).flatten(1)

    widths = [640, *[128] * 4, 8, *[128] * 4]
    layers = [nn.Sequential(nn.Linear(a, b), nn.BatchNorm1d(b), nn.ReLU()) for a, b in pairwise(widths)]
    model = nn.Sequential(*layers, nn.Linear(128, 640))
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    data = torch.cat([vectors(path) for path in folder.glob("train/*")])
    start = time.perf_counter()
    for _ in range(epochs):
        for rows in torch.randperm(len(data)).split(256):
            optimizer.zero_grad()
            nn.functional.mse_loss(model(data[rows]), data[rows]).backward()
            optimizer.step()
    print((time.perf_counter() - start) / epochs)
    with torch.no_grad():
        return [nn.functional.mse_loss(model.eval()(x), x) for x in map(vectors, folder.glob("test/*"))]


def pyod(folder):
    from pyod.models.embedding import EmbeddingOD

    train, test = ([str(path) for path in folder.glob(f"{split}/*")] for split in ("train", "test"))
    return EmbeddingOD.for_audio().fit(train).decision_function(test)


class Clips:
    """soundfile, then audiomentations for each clip."""

    def __init__(self, paths, augment):
        import audiomentations as am

        self.paths = paths
        transforms = [am.AddGaussianNoise(), am.TimeStretch(), am.PitchShift(), am.Shift()]
        self.transform = am.Compose(transforms if augment else [])

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        samples, rate = soundfile.read(self.paths[index], dtype="float32")
        return self.transform(samples, rate), index % 2


def train(folder, batch_size, augment, backbone):
    """Prints the seconds per batch of one epoch. Without a backbone it stops at the log-mel.

    The whole epoch is timed, after a step to warm up, since workers prepare later batches during earlier ones.
    """
    os.environ["THP_MEM_ALLOC_ENABLE"] = "0"  # torch's default, which importing asd for the network would change
    import torch
    import torchaudio

    from asd.parts import rebuild

    device = "cuda" if torch.cuda.is_available() else "cpu"
    mel = torchaudio.transforms.MelSpectrogram(16000, 1024, hop_length=512, n_mels=128).to(device)
    if backbone:
        backbone = rebuild(backbone | {"init_args": backbone.get("init_args", {}) | {"channels": 1, "bins": 128}})
        network = torch.nn.Sequential(backbone, torch.nn.Linear(backbone.size, 2)).to(device)
        optimizer = torch.optim.Adam(network.parameters(), 1e-4)

    def step(waveforms, labels):
        features = 10 * torch.log10(mel(waveforms.to(device))[:, None] + 1e-10)
        if backbone:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(features), labels.to(device)).backward()
            optimizer.step()
        return features

    clips = Clips(sorted(folder.glob("train/*")), augment)
    for index in range(8):  # each transform's first call is slow
        clips[index]
    step(torch.randn(batch_size, 160000), torch.zeros(batch_size, dtype=torch.long)).cpu()
    loader = torch.utils.data.DataLoader(clips, batch_size, True, num_workers=min(os.cpu_count(), 16))
    batches, start = iter(loader), time.perf_counter()
    for batch in batches:
        features = step(*batch)
    features[0].cpu()  # waits for a GPU
    print((time.perf_counter() - start) / len(loader))


if __name__ == "__main__":
    loops = {"autoencoder": autoencoder, "pyod": pyod, "train": train}
    loops[sys.argv[1]](Path(sys.argv[2]), *map(json.loads, sys.argv[3:]))
