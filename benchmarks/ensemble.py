"""Scoring with Wang's ensemble at full size, against release 0.1.0, on synthetic clips of 10 s.

    python benchmarks/ensemble.py [--work DIR] [--prepare]

Each epoch of the fits is one step, since the weights do not affect the speed. Both versions score the release's
detector, and the present one also its own compact variant. It needs the repository's history.
"""

import argparse
import tempfile
from pathlib import Path

from common import ROOT, process, record, release_in

from asd.synthetic import Size, generate

SHORT = ["trainer.limit_train_batches=1", "data.batch_size=4", "members.[cs]*.trainer.max_epochs=1"]
VARIANTS = {"full": ["--set", "members.binary-*.trainer.max_epochs=10"], "compact": ["--variant", "compact"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--work", type=Path, help="keep the data and the detectors here")
    parser.add_argument("--prepare", action="store_true", help="only train the detectors")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).absolute()
        data, old = generate(work / "data", Size(5, 8, 2, 10), 3, ["tonal"]), release_in(work)
        for name, code in ("full", old), ("compact", ROOT):
            if not (work / name / "detector.json").exists():
                changes = [*(f"--set={setting}" for setting in SHORT), *VARIANTS[name]]
                process("-m", "asd", "train", data, "--recipe", "wang2022", *changes, "--out", work / name, code=code)
        if not options.prepare:
            clips, runs = sorted(data.glob("*/test/section_00*")), (("full", old), ("full", ROOT), ("compact", ROOT))
            then, now, compact = (
                process("-m", "asd", "score", work / n, *clips, code=code).seconds for n, code in runs
            )
            figures = {"seconds per clip": now / len(clips), "times the release": then / now}
            record("ensemble", figures := figures | {"compact, times the release": then / compact})
            print(figures)


if __name__ == "__main__":
    main()
