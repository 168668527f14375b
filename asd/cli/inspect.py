"""The command `asd inspect`."""

from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterable

from asd.cli import options as shared
from asd.cli import tables
from asd.errors import AsdError


def register(commands: shared.Commands) -> None:
    """Add the arguments to the list of `commands`."""
    parser = shared.command(commands, inspect)
    shared.add_data(parser)
    parser.add_argument("--machine", help="this machine only")
    parser.add_argument("--channel", type=int, default=0, help="the channel to check (default: 0)")


def inspect(options: Namespace) -> int:
    """Show what a data set holds, and which files are bad."""
    from asd.audio import holds_features
    from asd.clips import read_clips
    from asd.data.feature_checks import of_another_shape, of_the_rarer_kind
    from asd.data.recordings import examine_all

    clips = read_clips(options.data, options.machine)
    audio, arrays, problems = defaultdict(list), defaultdict(list), []
    for found in examine_all(clips, options.channel):
        if isinstance(found, AsdError):
            problems.append(found)
        elif holds_features(found.clip.path):
            arrays[found.clip.unit].append(found)
        else:
            audio[found.clip.unit].append((found.rate, found.channels, found.seconds))

    kinds = Counter((*c.unit, c.split or "-", c.domain or "-", c.label or "-") for c in clips)
    header = ["machine", "section", "split", "domain", "label", "clips"]
    print(tables.table(header, [(*kind, count) for kind, count in sorted(kinds.items())]))
    rows = []
    for unit, facts in sorted(audio.items()):
        rates, channels, seconds = zip(*facts, strict=True)
        rows.append([*unit, _counts(rates), _counts(channels), f"{min(seconds):.1f} to {max(seconds):.1f}"])
    if rows:
        print("\n" + tables.table(["machine", "section", "rate in Hz (clips)", "channels (clips)", "seconds"], rows))
    if arrays:
        rows = [
            [*unit, _counts(f"{r.channels} by {r.seconds:.0f}" for r in own)] for unit, own in sorted(arrays.items())
        ]
        print("\n" + tables.table(["machine", "section", "bins by frames (clips)"], rows))
    problems += of_the_rarer_kind(clips) + [error for own in arrays.values() for error in of_another_shape(own)]
    values = defaultdict(list)
    for clip in clips:
        for name, value in clip.attributes.items():
            values[clip.machine, clip.split or "-", name].append(value)
    if values:
        rows = [[*key, _counts(found)] for key, found in sorted(values.items())]
        print("\n" + tables.table(["machine", "split", "attribute", "values (clips)"], rows))
    print(f"\n{len(clips)} recordings, {len(problems)} bad", *problems, sep="\n  ")
    return int(bool(problems))


def _counts(values: Iterable[object], most: int = 12) -> str:
    counts = Counter(values)
    listed = ", ".join(f"{value} ({count})" for value, count in counts.most_common(most))
    return listed + (f" and {len(counts) - most} more" if len(counts) > most else "")
