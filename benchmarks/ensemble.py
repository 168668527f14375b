"""Scoring with Wang's ensemble at full size, against release 0.1.0, on eight synthetic clips of 10 s.

    python benchmarks/ensemble.py [--work DIR]

Each epoch of the fits is one step, since the weights do not affect the speed. Both versions score the release's
detector. It needs the repository's history.
"""

import argparse
import tempfile
from pathlib import Path

from common import ROOT, process, record, release_in

from asd.synthetic import Size, generate

SHORT = ["trainer.limit_train_batches=1", "data.batch_size=4", "members.[cs]*.trainer.max_epochs=1"]
SHORT += ["members.binary-*.trainer.max_epochs=10"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--work", type=Path, help="keep the data and the detector here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).absolute()
        data, old = generate(work / "data", Size(5, 8, 2, 10), 3, ["tonal"]), release_in(work)
        if not (work / "full").exists():
            changes = [f"--set={setting}" for setting in SHORT]
            process("-m", "asd", "train", data, "--recipe", "wang2022", *changes, "--out", work / "full", code=old)
        clips = sorted(data.glob("*/test/section_00*"))[:8]
        then, now = (process("-m", "asd", "score", work / "full", *clips, code=code).seconds for code in (old, ROOT))
        record("ensemble", figures := {"seconds per clip": now / len(clips), "times the release": then / now})
        print(figures)


if __name__ == "__main__":
    main()
