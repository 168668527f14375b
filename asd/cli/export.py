"""The command `asd export`."""

import logging
import tempfile
from argparse import Namespace
from pathlib import Path

from asd.audio import FeatureSettings
from asd.cli import options as shared
from asd.errors import AsdError, can_train, missing_extra, needs_full_install
from asd.files import check_output

log = logging.getLogger(__name__)

_MOST_CHECKED = 20


def register(commands: shared.Commands) -> None:
    """Add the arguments to the list of `commands`."""
    parser = shared.command(commands, export)
    parser.add_argument("detector", type=Path, metavar="DETECTOR|CHECKPOINT")
    shared.add_unit(parser)
    parser.add_argument("--status", action="store_true", help="add a third output that tells stops and interference")
    parser.set_defaults(device="cpu")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help=".onnx, or for a checkpoint .safetensors"
    )
    parser.add_argument("--check", dest="data", type=Path, nargs="+", metavar="AUDIO", help="also check on these clips")


def export(options: Namespace) -> None:
    """Write a detector as one ONNX file from waveform to verdict, or a checkpoint's network."""
    if not can_train():
        raise needs_full_install("`asd export`")
    try:
        (_export_checkpoint if options.detector.is_file() else _export_detector)(options)
    except ModuleNotFoundError as error:
        raise missing_extra(f"ONNX export, which imports {error.name},", "export") from None


def _export_detector(options: Namespace) -> None:
    from asd.deploy.export import TOLERANCE
    from asd.deploy.export import export as write

    if options.out.suffix == ".safetensors":
        raise AsdError("a detector's folder already is safetensors with a config; export it as .onnx")
    check_output(options.out, shared.OUR_ONNX)
    detector = shared.trained_detector_from(options)
    section = detector.profile(options.machine, options.section)
    paths = [clip.path for clip in shared.clips_from(options, detector)] if options.data else []
    paths = paths[:: -(-len(paths) // _MOST_CHECKED) or 1]
    log.info("Exporting %s and checking the result; this takes seconds to minutes per network.", section.unit)
    others = [unit for unit in detector.units if unit != section.unit]
    difference = write(section, options.out, paths, options.status, bool(detector.recipe.get("quick")), others)
    takes = "features" if isinstance(section.audio, FeatureSettings) else f"{section.sample_rate} Hz"
    print(f"Wrote {options.out}, which takes {takes}.")
    checked = f" and {len(paths)} of your clips (--check)" * bool(paths)
    print(f"On test signals{checked} it gives the detector's verdicts.")
    print(f"Scores differ by at most {difference:.1g} deviations of the normal scores; the limit is {TOLERANCE:g}.")


def _export_checkpoint(options: Namespace) -> None:
    from asd.deploy import checkpoint
    from asd.training.checkpoints import read_checkpoint

    with tempfile.TemporaryDirectory() as scratch:
        network = read_checkpoint(options.detector, Path(scratch)).networks[-1]
        if options.out.suffix == ".safetensors":
            check_output(options.out, b'"backbone.')
            check_output(options.out.with_suffix(".json"), b'"asd.nn.Network"')
            print(f"Wrote {options.out} and {checkpoint.export_safetensors(network, options.out)}")
        else:
            check_output(options.out, shared.OUR_ONNX)
            checkpoint.export_onnx(network, options.out)
            print(f"Wrote {options.out}")
