"""The plain loops that asd's speed is measured against: what the papers describe, written the obvious way.

python benchmarks/plain.py autoencoder MACHINE_FOLDER EPOCHS
python benchmarks/plain.py pyod MACHINE_FOLDER
"""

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


def loop(paths, network, batch_size, augment, device, workers):
    """Yields after each batch. Without a network it stops at the log-mel."""
    import torch
    import torchaudio

    mel = torchaudio.transforms.MelSpectrogram(16000, 1024, hop_length=512, n_mels=128).to(device)
    optimizer = network and torch.optim.Adam(network.to(device).parameters(), 1e-4)
    for waveforms, labels in torch.utils.data.DataLoader(Clips(paths, augment), batch_size, True, num_workers=workers):
        features = 10 * torch.log10(mel(waveforms.to(device))[:, None] + 1e-10)
        if network:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(features), labels.to(device)).backward()
            optimizer.step()
        yield


if __name__ == "__main__":
    {"autoencoder": autoencoder, "pyod": pyod}[sys.argv[1]](Path(sys.argv[2]), *map(int, sys.argv[3:]))
