"""Commands about recordings: inspect and download."""

import logging
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from asd.cli import options as shared
from asd.cli import tables
from asd.errors import AsdError

log = logging.getLogger(__name__)


def register(commands: shared.Commands) -> None:
    parser = shared.command(commands, inspect)
    shared.add_data(parser)
    parser.add_argument("--machine", help="this machine only")
    parser.add_argument("--channel", type=int, default=0, help="the channel to check (default: 0)")

    parser = shared.command(commands, download)
    parser.add_argument("dataset", metavar="SET", help="dcase2020 to dcase2026, or mimii")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: data/SET")
    parser.add_argument("--machine", action="append", default=[], help="this machine only; may be repeated")
    parser.add_argument(
        "--part", action="append", choices=["development", "additional", "evaluation"], help="default: all"
    )
    parser.add_argument("--server", default="https://zenodo.org", metavar="URL", help="a mirror of Zenodo")


def inspect(options: Namespace) -> int:
    """Show what a data set holds, and which files are bad."""
    from asd.clips import read_clips
    from asd.recordings.survey import examine_all

    clips = read_clips(options.data, options.machine)
    audio, problems = defaultdict(list), []
    for found in examine_all(clips, options.channel):
        if isinstance(found, AsdError):
            problems.append(found)
        else:
            audio[found.clip.unit].append((found.rate, found.channels, found.seconds))

    kinds = Counter((*c.unit, c.split or "-", c.domain or "-", c.label or "-") for c in clips)
    header = ["machine", "section", "split", "domain", "label", "clips"]
    print(tables.table(header, [(*kind, count) for kind, count in sorted(kinds.items())]))
    rows = []
    for unit, facts in sorted(audio.items()):
        rates, channels, seconds = zip(*facts, strict=True)
        rows.append([*unit, _counts(rates), _counts(channels), f"{min(seconds):.1f} to {max(seconds):.1f}"])
    print("\n" + tables.table(["machine", "section", "rate in Hz (clips)", "channels (clips)", "seconds"], rows))
    values = defaultdict(list)
    for clip in clips:
        for name, value in clip.attributes.items():
            values[clip.machine, clip.split or "-", name].append(value)
    if values:
        rows = [[*key, _counts(found)] for key, found in sorted(values.items())]
        print("\n" + tables.table(["machine", "split", "attribute", "values (clips)"], rows))
    print(f"\n{len(clips)} recordings, {len(problems)} bad", *problems, sep="\n  ")
    return int(bool(problems))


def download(options: Namespace) -> None:
    """Fetch a DCASE Task 2 data set or MIMII from Zenodo."""
    from asd.clips import download as zenodo

    out = options.out or Path("data") / options.dataset
    zenodo.download(options.dataset, out, options.machine, options.part or zenodo.PARTS, options.server)
    print(f"{options.dataset} is in {out}")


def _counts(values: Iterable[object], most: int = 12) -> str:
    counts = Counter(values)
    listed = ", ".join(f"{value} ({count})" for value, count in counts.most_common(most))
    return listed + (f" and {len(counts) - most} more" if len(counts) > most else "")
