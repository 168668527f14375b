"""Commands for comparing, combining and submitting systems."""

import logging
import tempfile
from argparse import Namespace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from asd.cli import options as shared
from asd.cli import tables
from asd.errors import AsdError
from asd.evaluation.metrics import FIGURES
from asd.files import check_output, exclusive, write_csv, write_text

if TYPE_CHECKING:
    from asd.recipes.benchmark import Result

log = logging.getLogger(__name__)

_TUNED = "# Written by asd tune"


def register(commands: shared.Commands) -> None:
    shared.command(commands, recipes)

    parser = shared.command(commands, benchmark)
    shared.add_data(parser)
    parser.add_argument("--recipe", action="append", metavar="NAME|FILE", help="may be repeated (default: default)")
    parser.add_argument("--seeds", type=shared.positive, default=1, metavar="N")
    parser.add_argument("--folds", type=int, default=5, metavar="K", help="for data without a split (default: 5)")
    parser.add_argument("--sweep", action="append", default=[], metavar="KEY=A,B", help="try each value of a setting")
    parser.add_argument("--out", type=Path, metavar="DIR", help="also write benchmark.txt, .csv and .md here")
    shared.add_training(parser)

    parser = shared.command(commands, tune)
    shared.add_data(parser)
    parser.add_argument("--recipe", required=True, metavar="NAME|FILE", help="one that ends in a weighted mean")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.yaml", help="the tuned recipe")
    parser.add_argument("--choose", action="store_true", help="choose one member per machine instead of weights")
    parser.add_argument(
        "--steps", type=shared.positive, default=10, metavar="N", help="weights move by 1/N (default: 10)"
    )
    parser.add_argument("--folds", type=int, default=5, metavar="K", help="for data without a split (default: 5)")
    shared.add_seed(parser)
    shared.add_training(parser)

    parser = shared.command(commands, submit)
    shared.add_detector(parser)
    shared.add_data(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")

    parser = shared.command(commands, build)
    parser.add_argument("checkpoint", type=Path, metavar="CHECKPOINT")
    shared.add_data(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the detector's folder")
    parser.add_argument("--scorer", metavar="CLASS|YAML", help="such as asd.scorers.Cosine (default: the fit's)")
    parser.add_argument("--machine", help="this machine only")
    shared.add_rate(parser)

    parser = shared.command(commands, embed)
    shared.add_detector(parser)
    shared.add_data(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.npz")


def recipes(options: Namespace) -> None:
    """List the shipped recipes and what each needs."""
    from asd.recipes.recipe import shipped, summary

    print(tables.table(["recipe", "what it is", "needs", "variants"], [(name, *summary(name)) for name in shipped()]))


def benchmark(options: Namespace) -> None:
    """Train and evaluate recipes side by side."""
    from asd.evaluation.published import published
    from asd.recipes import benchmark as runner
    from asd.recipes.training import work_beside
    from asd.recipes.trials import splits

    sweeps = shared.assignments([text.replace("=", "=[", 1) + "]" * ("=" in text) for text in options.sweep])
    chosen = {}
    for name, values in product(options.recipe or ["default"], product(*sweeps.values())):
        changes = dict(zip(sweeps, values, strict=True))
        title = " ".join(
            [name, *(f"{key}={value}" for key, value in changes.items()), *["(quick trial)"] * options.quick]
        )
        chosen[title] = shared.recipe_from(options, name, changes)
    files = {suffix: options.out / f"benchmark.{suffix}" for suffix in ("txt", "csv", "md")} if options.out else {}
    for path in files.values():
        check_output(path, rb"\A[| ]*machine[ ,|]+figure[ ,|]")
    folds = list(splits(options.data, options.machine, options.folds))
    with tempfile.TemporaryDirectory() as scratch:
        work = options.work or (work_beside(options.out) if options.out else Path(scratch) / "fits")
        results = runner.benchmark(chosen, folds, work, options.seeds, options.channel, shared.execution_from(options))

    header, rows = ["machine", "figure", *chosen], _benchmark_rows(results)
    if known := published(*folds[0]):
        rows += [
            [f"published, {known[0]}", name, f"{score:.2f}"] + [""] * (len(chosen) - 1)
            for name, score in known[1].items()
        ]
    print(tables.table(header, rows))
    if files:
        write_text(files["txt"], tables.table(header, rows) + "\n")
        write_text(files["md"], tables.table(header, rows, markdown=True) + "\n")
        write_csv(files["csv"], [header, *rows])


def tune(options: Namespace) -> None:
    """Search a recipe's fusion weights per machine on labelled data, and write the tuned recipe."""
    import yaml

    from asd.recipes import tuning
    from asd.recipes.training import work_beside
    from asd.recipes.trials import splits

    check_output(options.out, _TUNED.encode())
    work = options.work or work_beside(options.out.with_suffix(""))
    result = tuning.tune(
        shared.recipe_from(options, options.recipe),
        list(splits(options.data, options.machine, options.folds)),
        work,
        1 if options.choose else options.steps,
        options.seed,
        options.channel,
        shared.execution_from(options),
    )
    write_text(options.out, f"{_TUNED}\n{yaml.safe_dump(result.recipe, sort_keys=False)}")
    names = list(next(iter(result.weights.values())))
    print(tables.table(["machine", *names], [[machine, *own.values()] for machine, own in result.weights.items()]))
    print(f"\nOfficial score with equal weights: {100 * result.equal:.2f}")
    print(f"Tuned, on the clips that chose the weights: {100 * result.tuned:.2f}")
    print(f"Cross-validated: {100 * result.cross_validated:.2f}")
    print(f"\nWrote {options.out}. Train it with --work {work} to reuse the fits.")


def submit(options: Namespace) -> None:
    """Write the challenge's score and decision files for the test clips."""
    from asd.detector.assessment import comparable_score, honest_verdicts
    from asd.evaluation.submission import write_submission

    detector = shared.detector_from(options)
    clips = [clip for clip in shared.clips_from(options) if clip.split in (None, "test")]
    if not clips:
        raise AsdError(f"{options.data[0]}: no test clips")
    verdicts = honest_verdicts(detector, clips, options.machine, options.section)
    rows = [(clip, comparable_score(detector, verdict), verdict.anomalous) for clip, verdict in verdicts]
    with exclusive(options.out):
        print(f"Wrote {len(write_submission(options.out, rows))} files for {len(rows)} clips to {options.out}")


def build(options: Namespace) -> None:
    """Turn a fit's checkpoint and normal clips into a detector."""
    from asd.recipes import building, settings

    scorer = options.scorer and settings.parse(options.scorer, "--scorer")
    scorer = {"class_path": scorer} if isinstance(scorer, str) else scorer
    detector = building.build(
        options.checkpoint, options.data, options.out, scorer, options.machine, options.false_alarm_rate
    )
    print(tables.saved(detector, options.out))


def embed(options: Namespace) -> None:
    """Write a detector's embeddings and each member's scores as a NumPy archive."""
    from asd.detector.inspection import write_embeddings

    check_output(options.out, b"/path.npy")
    clips = shared.clips_from(options)
    write_embeddings(options.out, shared.detector_from(options), clips, options.machine, options.section)
    print(f"Wrote {len(clips)} clips to {options.out}")


def _benchmark_rows(results: "list[Result]") -> list[list[str]]:
    figures = [result.figures() for result in results]
    rows = []
    for machine, first in figures[0]["machines"].items():
        keys = [key for key in ("auc_source", "auc_target") if key in first] or ["auc"]
        rows += [
            [machine, FIGURES[key], *(tables.percent(own["machines"][machine][key]) for own in figures)]
            for key in [*keys, "pauc"]
        ]
    rows += [
        ["all", FIGURES[key], *(tables.percent(own[key]) for own in figures)] for key in ("recall", "false_alarm_rate")
    ]
    rows.append(["all", "official score", *(tables.percent(own["official"]) for own in figures)])
    rows.append(["all", "95% interval", *(" to ".join(map(tables.percent, result.interval())) for result in results)])
    rows.append(["all", "seconds per run", *(f"{result.seconds:.1f}" for result in results)])
    return rows
