"""The command `asd serve`."""

import os
from argparse import ArgumentTypeError, Namespace, _ActionsContainer
from contextlib import nullcontext

from asd.cli import options as shared
from asd.errors import AsdError, missing_extra

_MOST_WORKERS = 4  # by default, since each holds a batch in memory


def register(commands: shared.Commands) -> None:
    """Add the arguments to the list of `commands`."""
    parser = shared.command(commands, serve)
    shared.add_detector(parser, exported=True)
    parser.add_argument("--host", default="127.0.0.1", help="any but a loopback address needs a token")
    parser.add_argument("--port", type=shared.number(int, 0, 65535), default=8000)
    parser.add_argument("--token", default=os.environ.get("ASD_TOKEN"), help="or set ASD_TOKEN, which ps does not show")
    parser.add_argument(
        "--max-mb", type=shared.number(float, 0.001), default=100, help="the largest upload (default: 100)"
    )
    summary = f"clips that are scored at once (default: one per core, up to {_MOST_WORKERS})"
    parser.add_argument("--workers", type=shared.number(int, 1, 32), metavar="N", help=summary)
    add_metrics(parser)


def add_metrics(parser: _ActionsContainer) -> None:
    """Add `--metrics`, whose value is a host and a port.

    Args:
        parser: A command's parser, or a group of its arguments.
    """

    def address(text: str) -> tuple[str, int]:
        host, _, port = text.rpartition(":")
        if not port.isdecimal() or int(port) > 65535:
            raise ArgumentTypeError(f"expected PORT or HOST:PORT, not '{text}'")
        return host.strip("[]") or "127.0.0.1", int(port)

    summary = "serve Prometheus metrics there (default host: 127.0.0.1)"
    parser.add_argument("--metrics", type=address, metavar="[HOST:]PORT", help=summary)


def serve(options: Namespace) -> None:
    """Score recordings over HTTP, with a page to drop them on."""
    from asd.deploy.addresses import is_loopback

    if not options.token and not is_loopback(options.host):
        raise AsdError(f"{options.host} can be reached from other computers: set ASD_TOKEN or give --token")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = options.workers or min(cores, _MOST_WORKERS)
    if workers > 1:  # they share the cores; torch and ONNX Runtime read this when they are loaded
        os.environ.setdefault("OMP_NUM_THREADS", str(max(cores // workers, 1)))
    try:
        from asd.deploy import server
    except ModuleNotFoundError:
        raise missing_extra("asd serve", "serve") from None
    detector, metrics = shared.detector_from(options), None
    if options.metrics:
        from asd.deploy.metrics import ServerMetrics

        metrics = ServerMetrics(own.unit for own in detector.select(options.machine, options.section))
    limit = int(options.max_mb * 1e6)
    app = server.create_app(detector, options.machine, options.section, options.token, limit, workers, metrics)
    with metrics.exposed(*options.metrics) if metrics else nullcontext():
        server.serve(app, options.host, options.port)
