"""Training the default on 100,000 synthetic clips of one section against 10,000, and what its sample costs in AUC.

    python benchmarks/scale.py [--work DIR]

The clips have 1 s. The exact search gets all of them as references, and is calibrated on 1,000.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import torch
from common import auc_by, process, record, scores_of

import asd
from asd.clips import read_clips, read_training_clips
from asd.data import cut_windows
from asd.detector.calibration_set import references_of
from asd.detector.collection import Crop, extract_crops
from asd.detector.cross_fitting import CrossFit
from asd.detector.perturbations import Kind
from asd.synthetic import Size, generate

SIZE = Size(train=100_000, test=1600, sections=1, seconds=1)


def a_tenth(data, folder):
    """Link every tenth clip of the source domain, and all ten of the target domain."""
    (folder / "train").mkdir(parents=True)
    for number, path in enumerate(sorted(data.glob("train/*"))):
        if number % 10 == 0 or "_target_" in path.name:
            (folder / "train" / path.name).symlink_to(path.resolve())
    return folder


def search_everything(section, data):
    """Fit the section's scorers and fusion again, with every training clip among the references."""
    (windows,) = cut_windows(read_training_clips(data)).values()
    collected, (name,) = section.load_calibration_set(), section.networks
    columns = {
        key: value.new_empty(len(windows), *value.shape[1:])
        for key, value in collected.references[name].outputs.items()
    }
    for rows, outputs in extract_crops(section.networks, [Crop(window) for window in windows], section.device):
        for key, column in columns.items():
            column[rows] = outputs[name][key][:, 0]
    copied = torch.isin(collected.windows, collected.windows[collected.kinds == Kind.HARMLESS])
    fewer = collected.with_queries(copied | (torch.arange(len(copied)) % 10 == 0))
    CrossFit(replace(fewer, references={name: references_of(windows, columns)}), fewer.stopped).scores(section.tree)


def aucs(detector, clips):
    """The AUC by the faults' strength, over all test clips and within each domain."""
    scores = scores_of(detector, clips)
    within = {d: {clip: scores[clip] for clip in clips if clip.domain == d} for d in ("source", "target")}
    return {name: auc_by(own, "strength") for name, own in {"all": scores, **within}.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--work", type=Path, help="keep the data here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work, scratch = options.work or Path(scratch), Path(scratch)
        data = (work / "data" if (work / "data").exists() else generate(work / "data", SIZE, 2, ["tonal"])) / "tonal"
        folders = {"small": a_tenth(data, scratch / "tonal"), "large": data}
        small, large = (process("-m", "asd", "train", d / "train", "--out", scratch / n) for n, d in folders.items())
        figures = {"ten times the clips, time": large.seconds / small.seconds, "seconds": large.seconds}
        figures |= {"10,000 clips, MB": small.megabytes, "100,000 clips, MB": large.megabytes}
        print(figures, flush=True)
        detector, clips = asd.Detector.load(scratch / "large"), [clip for clip in read_clips(data) if clip.testable]
        figures["AUC, sampled"] = aucs(detector, clips)
        print(figures, flush=True)
        search_everything(detector.profile(), data)
        figures["AUC, exact"] = aucs(detector, clips)
        record("scale", figures)
        print(figures)


if __name__ == "__main__":
    main()
