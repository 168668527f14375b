"""Every command, and Python and ONNX Runtime, against release 0.1.0, on a small and a large synthetic input.

    python benchmarks/commands.py [--size small|large]... [NAME...]

Each version trains its own default detector, and each command is a process. It needs the repository's history.
"""

import argparse
import tempfile
from pathlib import Path

from common import ROOT, process, record, release_in

from asd.synthetic import Size, generate

SIZES = {"small": Size(10, 2, 1, 10), "large": Size(300, 100, 1, 10)}
COMMANDS = {
    "train": "train DATA --out OUT/detector",
    "export": "export OUT/detector --out OUT/model.onnx",
    "inspect": "inspect DATA",
    "score": "score OUT/detector DATA/test",
    "evaluate": "evaluate OUT/detector DATA",
    "monitor": "monitor OUT/detector DATA/test --once --settle 0",
    "explain": "explain OUT/detector CLIP --out OUT/picture.png",
    "report": "report OUT/detector DATA/test --out OUT/report.html",
    "embed": "embed OUT/detector DATA/test --out OUT/embeddings.npz",
    "submit": "submit OUT/detector DATA --out OUT/submission",
    "benchmark": "benchmark DATA --recipe default --out OUT/results",
    "help": "fit --help",
    "dry-run": "train DATA --recipe baseline-ae --out OUT/planned --dry-run",
    "update": "update OUT/detector HEALTHY",
}
PER_CLIP = """
import statistics, sys, time, soundfile
samples = soundfile.read(sys.argv[1], dtype="float32")[0]
{}
def once():
    start = time.perf_counter()
    score()
    return time.perf_counter() - start
print(statistics.median(once() for _ in range(60)))
"""
LIBRARIES = {
    "python": "import asd; own = asd.Detector.load(sys.argv[2] + '/detector'); "
    "score = lambda: own.score(samples, 16000)",
    "onnx": "import onnxruntime; own = onnxruntime.InferenceSession(sys.argv[2] + '/model.onnx'); "
    "score = lambda: own.run(None, {'waveform': samples[None]})",
}
"""How each scores one clip that is in memory."""


def seconds(name, code, data, out):
    clip, healthy = (min(data.glob(f"test/*_{label}_*")) for label in ("anomaly", "normal"))
    if name in LIBRARIES:
        return float(process("-c", PER_CLIP.format(LIBRARIES[name]), clip, out, code=code).output)
    places = {"DATA": data, "OUT": out, "CLIP": clip, "HEALTHY": healthy}
    words = [word.partition("/") for word in COMMANDS[name].split()]
    arguments = [places[first] / rest if first in places else first for first, _, rest in words]
    return process("-m", "asd", *arguments, code=code).seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=[*COMMANDS, *LIBRARIES])
    parser.add_argument("--size", action="append", choices=SIZES)
    options = parser.parse_args()
    names = dict.fromkeys(["train", *["export"] * ("onnx" in options.names), *options.names])
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        old = release_in(work)
        for size in options.size or SIZES:
            data, figures = generate(work / size, SIZES[size], 11, ["impulsive"]) / "impulsive", {}
            for name in names:
                then, now = (seconds(name, code, data, work / f"{size}-{code == old}") for code in (old, ROOT))
                figures[name] = {"seconds": now, "times the release": then / now}
                print(f"{size} | {name} | {now:.3g} s | {then / now:.2f} times the release's speed", flush=True)
            record(f"commands {size}", figures)


if __name__ == "__main__":
    main()
