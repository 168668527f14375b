"""The command `asd serve`."""

import os
from argparse import Namespace

from asd.cli import options as shared
from asd.errors import AsdError, missing_extra


def register(commands: shared.Commands) -> None:
    """Add the arguments to the list of `commands`."""
    parser = shared.command(commands, serve)
    shared.add_detector(parser)
    parser.add_argument("--host", default="127.0.0.1", help="any but a loopback address needs a token")
    parser.add_argument("--port", type=shared.number(int, 0, 65535), default=8000)
    parser.add_argument("--token", default=os.environ.get("ASD_TOKEN"), help="or set ASD_TOKEN, which ps does not show")
    parser.add_argument(
        "--max-mb", type=shared.number(float, 0.001), default=100, help="the largest upload (default: 100)"
    )


def serve(options: Namespace) -> None:
    """Score recordings over HTTP, with a page to drop them on."""
    try:
        from asd.deploy import server
    except ModuleNotFoundError:
        raise missing_extra("asd serve", "serve") from None
    if not options.token and not server.is_loopback(options.host):
        raise AsdError(f"{options.host} can be reached from other computers: set ASD_TOKEN or give --token")
    app = server.create_app(
        shared.detector_from(options), options.machine, options.section, options.token, int(options.max_mb * 1e6)
    )
    server.serve(app, options.host, options.port)
