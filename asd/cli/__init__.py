"""The command line: arguments and messages. A command imports what it needs when it runs."""

import argparse
import atexit
import gc
import importlib
import io
import logging
import sys
from collections.abc import Sequence
from functools import partial

import asd
from asd.cli import fit
from asd.errors import AsdError, can_train, from_os_error, needs_full_install

_MODULES = (
    *("demo", "train", "score", "evaluate", "inspect", "download"),
    *("report", "export", "monitor", "serve", "update"),
    *("recipes", "benchmark", "tune", "submit", "build"),
)
_COLLECTION_THRESHOLDS = 20_000, 10, 35  # at Python's own, collecting garbage is a fifth of importing torch


def parser() -> argparse.ArgumentParser:
    """Build the argument parser of `asd`.

    Returns:
        A parser with every command. Lightning's four commands are only listed, since they have their own parser.
    """
    root = argparse.ArgumentParser(prog="asd", description=asd.__doc__)
    root.add_argument("--version", action="version", version=f"asd {asd.__version__}")
    commands = root.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in _MODULES:
        importlib.import_module(f"{__name__}.{module}").register(commands)
    for name, summary in fit.SUMMARIES.items():
        commands.add_parser(name, help=summary)
    for command in commands.choices.values():
        command.set_defaults(refuse=command.error)
    return root


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command.

    Args:
        arguments: The command and its options. By default they come from `sys.argv`.

    Returns:
        The exit status, which is 0 for success, 1 for a problem with the input and 130 after an interrupt. For a
            mistyped command, argparse exits with status 2.
    """
    if arguments is None:  # the process ends with the command, and need not search torch's objects for garbage then
        atexit.register(gc.freeze)
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # a file's name need not fit the terminal's encoding
            stream.reconfigure(errors="backslashreplace")
    log, handler = logging.getLogger("asd"), logging.StreamHandler()
    handler.addFilter(partial(_is_news, set()))
    log.addHandler(handler)
    level = log.level
    log.setLevel(logging.INFO)
    thresholds = gc.get_threshold()
    gc.set_threshold(*_COLLECTION_THRESHOLDS)
    try:
        if arguments and arguments[0] in fit.SUMMARIES:
            fit.run(arguments)
            return 0
        options, unknown = parser().parse_known_args(arguments or ["--help"])
        if unknown:  # argparse would show the usage of `asd`, and not that of the command
            options.refuse(f"unrecognized arguments: {' '.join(unknown)}")
        return options.run(options) or 0
    except BrokenPipeError:
        return 1
    except AsdError as error:
        print(f"asd: {error}", file=sys.stderr)
        return 1
    except ModuleNotFoundError:
        if can_train():
            raise
        print(f"asd: {needs_full_install(f'`asd {arguments[0]}`')}", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"asd: {from_os_error(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        gc.set_threshold(*thresholds)


def _is_news(said: set[str], record: logging.LogRecord) -> bool:
    """A command may list a folder several times, and a note that is marked `once` is then not repeated."""
    if not getattr(record, "once", False):
        return True
    is_new = record.getMessage() not in said
    said.add(record.getMessage())
    return is_new
