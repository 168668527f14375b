"""The everyday commands: train, score and evaluate."""

import logging
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from asd.cli import options as shared
from asd.cli import tables
from asd.errors import AsdError
from asd.files import check_output, write_csv, write_json

if TYPE_CHECKING:
    from asd.detector import Detector
    from asd.evaluation import Outcome
    from asd.recipes.plan import Plan

log = logging.getLogger(__name__)

SCORE_COLUMNS = ("path", "machine", "section", "score", "threshold", "anomalous", "start", "end", "error")


def register(commands: shared.Commands) -> None:
    parser = shared.command(commands, demo)
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep the recordings and the detector in a new folder")
    parser.add_argument("--size", choices=["small", "medium", "full"], default="small", help="full is DCASE's size")
    shared.add_seed(parser)

    parser = shared.command(commands, train)
    shared.add_data(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the detector's folder")
    parser.add_argument("--recipe", default="default", metavar="NAME|FILE", help="see `asd recipes`")
    shared.add_rate(parser)
    shared.add_seed(parser)
    parser.add_argument("--dry-run", action="store_true", help="list the fits and their disk space, and stop")
    shared.add_training(parser)

    parser = shared.command(commands, score)
    shared.add_detector(parser)
    shared.add_data(parser, "AUDIO")
    parser.add_argument("--channel", type=int, help="the audio channel (default: the one it was trained on)")
    parser.add_argument("--out", type=Path, metavar="FILE.csv", help="write the verdicts here instead of printing them")

    parser = shared.command(commands, evaluate)
    parser.add_argument("detector", type=Path, nargs="?", metavar="DETECTOR")
    parser.add_argument("data", type=Path, nargs="*", metavar="DATA", help="labelled recordings")
    shared.add_unit(parser)
    parser.add_argument("--scores", type=Path, metavar="DIR", help="evaluate the challenge's score files instead")
    parser.add_argument("--truth", type=Path, metavar="DIR", help="the folder that holds ground_truth_data/")
    parser.add_argument("--year", type=int, choices=range(2020, 2027), help="whose rules (default: from the layout)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every figure, as fractions")


def demo(options: Namespace) -> None:
    """Make synthetic machines, train, score and print the result."""
    import asd
    from asd.synthetic.dataset import SIZES, generate

    if options.out and options.out.exists() and (options.out.is_file() or any(options.out.iterdir())):
        raise AsdError(f"{options.out}: it is not empty, so it is left alone; choose a new folder")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.out or Path(scratch)
        log.info(
            "Making three synthetic machines, learning their normal sound, and scoring clips with and without faults."
        )
        data = generate(folder / "data", SIZES[options.size], options.seed)
        detector = asd.train(data, folder / "detector")
        print("Synthetic data; half of the faults are faint on purpose.\n")
        _evaluate_detector(detector, Namespace(data=[data], machine=None, section=None, year=None, json=None))


def train(options: Namespace) -> None:
    """Learn the normal sound of each machine and section, and save a detector."""
    from asd.clips import read_training_clips
    from asd.recipes import training

    recipe, work = shared.recipe_from(options, options.recipe), options.work or training.work_beside(options.out)
    if options.dry_run:
        clips = read_training_clips(options.data, options.machine)
        _print_plan(training.make_plan(clips, recipe, work, options.seed, options.channel))
        return
    detector = training.train(
        options.data,
        options.out,
        recipe=recipe,
        machine=options.machine,
        false_alarm_rate=options.false_alarm_rate,
        channel=options.channel,
        seed=options.seed,
        work=work,
        execution=shared.execution_from(options),
    )
    print(tables.saved(detector, options.out))


def score(options: Namespace) -> int:
    """Give each recording a score and a verdict.

    The exit status is 1 if any file could not be judged; an anomaly alone does not change it.
    """

    check_output(options.out, ",".join(SCORE_COLUMNS).encode())
    detector = shared.detector_from(options)
    clips = shared.clips_from(options)
    results = detector.score_clips(clips, options.machine, options.section, options.channel)
    rows: list[list[object]] = []
    shown: list[list[object]] = []
    for clip, result in zip(clips, results, strict=True):
        if isinstance(result, AsdError):
            log.error("asd: %s", result)
            rows.append([str(clip.path), *[None] * 7, str(result).removeprefix(f"{clip.path}: ")])
            shown.append([clip.path, *[None] * 4, "ERROR", None])
        else:
            unit, span = (result.machine, result.section), (round(result.start, 3), round(result.end, 3))
            rows.append([str(clip.path), *unit, result.score, result.threshold, int(result.anomalous), *span, None])
            figures = f"{result.score:.4g}", f"{result.threshold:.4g}"
            verdict = "ANOMALOUS" if result.anomalous else "normal"
            shown.append([clip.path, *unit, *figures, verdict, "{:.1f}-{:.1f} s".format(*span)])
    if options.out:
        write_csv(options.out, [SCORE_COLUMNS, *rows])
    else:
        print(tables.table([*SCORE_COLUMNS[:5], "verdict", "worst window"], shown))
    errors = sum(isinstance(result, AsdError) for result in results)
    flagged = sum(row[5] == 1 for row in rows)
    log.info("%d of %d anomalous%s", flagged, len(rows) - errors, f"; {errors} could not be judged" if errors else "")
    return int(errors > 0)


def evaluate(options: Namespace) -> None:
    """Measure a detector on labelled recordings, or a folder of score files, by the official metrics."""
    check_output(options.json, rb'\A\{\n "rules": 20\d\d,')
    if options.scores and not options.detector:
        from asd.evaluation.submission import read_submission

        _report(read_submission(options.scores, options.truth), options)
    elif options.data and not (options.scores or options.truth):
        _evaluate_detector(shared.detector_from(options), options)
    else:
        raise AsdError("give either DETECTOR and DATA, or --scores DIR")


def _evaluate_detector(detector: "Detector", options: Namespace) -> None:
    from asd.detector.assessment import honest_verdicts, outcomes, testable

    verdicts = honest_verdicts(detector, testable(shared.clips_from(options)), options.machine, options.section)
    _report(outcomes(detector, verdicts), options)


def _report(outcomes: "list[Outcome]", options: Namespace) -> None:
    from asd import evaluation

    figures = evaluation.evaluate(outcomes, options.year)
    if options.json:
        write_json(options.json, figures)
    print(tables.evaluation(figures))


def _print_plan(plan: "Plan") -> None:
    rows = [
        [
            fit.name,
            len(fit.data.examples.windows),
            fit.config["trainer"].get("max_epochs"),
            f"{fit.size[0] / 1e6:.1f} M",
            f"{fit.size[1] / 1e9:.2f} GB",
            "done" if fit.done else "to do",
        ]
        for fit in plan.fits
    ]
    if rows:
        print(tables.table(["fit", "clips", "epochs", "weights", "disk", "state"], rows), end="\n\n")
    missing = sum(not fit.done for fit in plan.fits)
    print(
        f"{missing} of {len(rows)} fits to do; they need {plan.bytes_needed() / 1e9:.1f} GB, "
        f"and {plan.bytes_free() / 1e9:.1f} GB are free."
    )
