"""The command `asd evaluate`."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from asd.cli import options as shared
from asd.cli import tables
from asd.errors import AsdError
from asd.files import check_output, write_json

if TYPE_CHECKING:
    from asd.detector import Detector
    from asd.evaluation import Outcome


def register(commands: shared.Commands) -> None:
    """Add the arguments to the list of `commands`."""
    parser = shared.command(commands, evaluate)
    parser.add_argument("detector", type=Path, nargs="?", metavar="DETECTOR")
    parser.add_argument("data", type=Path, nargs="*", metavar="DATA", help="labelled recordings")
    shared.add_unit(parser)
    shared.add_device(parser)
    parser.add_argument("--scores", type=Path, metavar="DIR", help="evaluate the challenge's score files instead")
    parser.add_argument("--truth", type=Path, metavar="DIR", help="the folder that holds ground_truth_data/")
    parser.add_argument("--year", type=int, choices=range(2020, 2027), help="whose rules (default: from the layout)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every figure, as fractions")


def evaluate(options: Namespace) -> None:
    """Measure a detector on labelled recordings, or a folder of score files, by the official metrics."""
    check_output(options.json, rb'\A\{\n "rules": 20\d\d,')
    if options.scores and not options.detector:
        from asd.evaluation.submission import read_submission

        _report(read_submission(options.scores, options.truth), options)
    elif options.data and not (options.scores or options.truth):
        evaluate_detector(shared.trained_detector_from(options), options)
    else:
        raise AsdError("give either DETECTOR and DATA, or --scores DIR")


def evaluate_detector(detector: "Detector", options: Namespace) -> None:
    """Score labelled clips, and print the official metrics.

    Args:
        detector: The detector.
        options: A command's `data`, `machine`, `section`, `year` and `json`.
    """
    from asd.clips import labelled_test_clips
    from asd.detector.assessment import held_out_verdicts, outcomes

    verdicts = held_out_verdicts(
        detector, labelled_test_clips(shared.clips_from(options, detector)), options.machine, options.section
    )
    _report(outcomes(detector, verdicts), options)


def _report(outcomes: "list[Outcome]", options: Namespace) -> None:
    from asd import evaluation

    figures = evaluation.evaluate(outcomes, options.year)
    if options.json:
        write_json(options.json, figures)
    print(tables.evaluation(figures))
