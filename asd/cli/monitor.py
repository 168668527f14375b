"""The command `asd monitor`."""

import errno
import json
import logging
import os
import signal
import socket
import sys
import threading
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from asd.audio import MAX_CHANNELS, MAX_RATE, MIN_RATE
from asd.cli import options as shared
from asd.cli.serve import add_metrics
from asd.errors import AsdError
from asd.files import exclusive, legible

if TYPE_CHECKING:
    from asd.deploy.delivery.courier import Destination
    from asd.deploy.monitor import Event, Monitor

log = logging.getLogger(__name__)


def register(commands: shared.Commands) -> None:
    """Add the arguments to the list of `commands`."""
    parser = shared.command(commands, monitor)
    shared.add_detector(parser, exported=True)
    parser.add_argument("source", metavar="SOURCE", help="a folder to follow, or - for raw audio on standard input")
    parser.add_argument(
        "--alarm",
        type=shared.positive,
        nargs=2,
        default=[3, 5],
        metavar=("K", "N"),
        help="K windows of the last N (default: 3 5)",
    )
    parser.add_argument(
        "--timeout",
        type=shared.number(float, 0.01, 1e6),
        metavar="S",
        help="report 'no data' after this long without audio",
    )
    parser.add_argument(
        "--settle",
        type=shared.number(float, 0),
        default=2,
        metavar="S",
        help="how long a file must be unchanged (default: 2)",
    )
    parser.add_argument(
        "--channel", type=shared.number(int, 0), help="the audio channel (default: the one it was trained on)"
    )
    parser.add_argument("--once", action="store_true", help="stop when the folder's files or the stream are done")
    parser.add_argument("--alarm-on-stop", action="store_true", help="count a stopped machine towards the alarm")
    parser.add_argument("--history", type=Path, metavar="FILE", help="keep every window here, and go on from it")
    parser.add_argument(
        "--rate", type=shared.number(int, MIN_RATE, MAX_RATE), metavar="HZ", help="of raw audio; required with -"
    )
    parser.add_argument(
        "--channels", type=shared.number(int, 1, MAX_CHANNELS), default=1, help="of raw audio (default: 1)"
    )
    parser.add_argument("--format", choices=["s16le", "s32le", "f32le"], default="s16le", help="of raw audio")
    _add_delivery(parser)


def _add_delivery(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("delivery", "Nothing is sent or saved unless it is asked for here.")
    summary = "mqtt[s]://[USER@]HOST[:PORT][/PREFIX], or set ASD_MQTT; the password is ASD_MQTT_PASSWORD"
    group.add_argument("--mqtt", default=os.environ.get("ASD_MQTT"), metavar="URL", help=summary)
    summary = "for this long after connecting, hold messages that have no subscriber (default: 60)"
    group.add_argument("--mqtt-patience", type=shared.number(float, 0), default=60, metavar="S", help=summary)
    summary = "post each change here, or set ASD_WEBHOOK; a bearer token is ASD_WEBHOOK_TOKEN"
    group.add_argument("--webhook", default=os.environ.get("ASD_WEBHOOK"), metavar="URL", help=summary)
    group.add_argument("--name", help="of this monitor, in topics and messages (default: HOST-DETECTOR)")
    group.add_argument("--ca-file", type=Path, metavar="PEM", help="for TLS, trust these in place of the system's")
    group.add_argument("--cert-file", type=Path, metavar="PEM", help="for TLS, this client's certificate and key")
    summary = "at the end, wait this long for undelivered messages (default: 10)"
    group.add_argument("--drain", type=shared.number(float, 0, 1e6), default=10, metavar="S", help=summary)
    group.add_argument("--alarm-audio", type=Path, metavar="DIR", help="save the audio around each alarm here")
    summary = "the oldest of those files are deleted beyond this size (default: 500)"
    group.add_argument("--alarm-audio-mb", type=shared.number(float, 0.01), default=500, metavar="MB", help=summary)
    group.add_argument("--send-audio", action="store_true", help="send that audio to the broker or webhook too")
    add_metrics(group)


def monitor(options: Namespace) -> int:
    """Follow a folder or a stream, and write a JSON line per window."""
    from asd.deploy.alarm_audio import AlarmAudio
    from asd.deploy.alarms import AlarmRule
    from asd.deploy.delivery.courier import delivering
    from asd.deploy.messages import Mailing
    from asd.deploy.monitor import Monitor
    from asd.deploy.trouble import Trouble

    _check(options)
    needed, among = options.alarm
    rule, name = AlarmRule(needed, among, options.alarm_on_stop), _name(options)
    destinations = _destinations(options, name)
    mailing = Mailing(name, tuple(destination.kind for destination in destinations), options.send_audio)
    detector = shared.detector_from(options)
    for section in detector.sections.values() if options.channel is not None else ():
        section.audio = replace(section.audio_settings, channel=options.channel)
    with _orderly_termination(), ExitStack() as stack:
        if options.history:
            stack.enter_context(exclusive(options.history))
        audio = options.alarm_audio and AlarmAudio(options.alarm_audio, int(options.alarm_audio_mb * 1e6))
        watcher = Monitor(detector, options.machine, options.section, rule, options.history, audio, mailing)
        stack.enter_context(closing(watcher.journal))
        couriers, metrics = stack.enter_context(delivering(watcher.journal, destinations, options.drain)), None
        if options.metrics:
            from asd.deploy.metrics import MonitorMetrics

            units = [own.unit for own in detector.select(options.machine, options.section)]
            metrics = MonitorMetrics(units, watcher.journal, couriers)
            stack.enter_context(metrics.exposed(*options.metrics))
        output = Trouble("standard output", "Its lines are left out.")
        for event in _of_stream(options, watcher) if options.source == "-" else _of_folder(options, watcher):
            if metrics:
                metrics.observe(event)
            if "error" in event and event["changes"]:  # a service discards the lines
                log.warning("%s", event["error"])
            try:
                print(json.dumps(event), flush=True)
                output.clear()
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                    raise
                output.report(error)
    return int(any(watcher.journal.waiting(kind) for kind in mailing.destinations))


def _check(options: Namespace) -> None:
    source, audio = options.source, options.alarm_audio
    if source != "-" and not Path(source).is_dir():
        raise AsdError(f"{source}: not a folder; give a folder, or - for standard input")
    if source == "-" and options.rate is None:
        raise AsdError("raw audio does not say its sample rate: give --rate")
    if audio and source != "-" and audio.resolve().is_relative_to(Path(source).resolve()):
        raise AsdError(f"{audio}: the alarms' audio would be scored again there; choose a folder outside {source}")
    if audio and audio.exists() and not audio.is_dir():
        raise AsdError(f"{audio}: not a folder; --alarm-audio takes a folder")
    if options.send_audio and not (audio and (options.mqtt or options.webhook)):
        raise AsdError("--send-audio needs --alarm-audio, and --mqtt or --webhook")


def _name(options: Namespace) -> str:
    detector = Path(os.path.abspath(options.detector)).name.removesuffix(".onnx")
    parts = socket.gethostname(), detector, options.machine, options.section
    return legible(options.name or "-".join(part for part in parts if part))


def _destinations(options: Namespace, name: str) -> "list[Destination]":
    if not (options.mqtt or options.webhook):
        return []
    from asd.deploy.addresses import Endpoint, tls_context

    broker = Endpoint.parse(options.mqtt, "mqtt") if options.mqtt else None
    webhook = Endpoint.parse(options.webhook, "http") if options.webhook else None
    is_encrypted = any(endpoint and endpoint.is_encrypted for endpoint in (broker, webhook))
    if (options.ca_file or options.cert_file) and not is_encrypted:
        raise AsdError("--ca-file and --cert-file are for TLS: give an mqtts:// or https:// address")
    tls = tls_context(options.ca_file, options.cert_file) if is_encrypted else None
    destinations: list[Destination] = []
    if broker:
        from asd.deploy.delivery.mqtt import Broker

        destinations.append(
            mqtt := Broker(broker, name, os.environ.get("ASD_MQTT_PASSWORD"), tls, options.mqtt_patience)
        )
        log.info("Changes go to %s, under the topic %s/events", broker, mqtt.root)
    if webhook:
        from asd.deploy.delivery.webhook import Webhook

        destinations.append(Webhook(webhook, os.environ.get("ASD_WEBHOOK_TOKEN"), tls))
        log.info("Changes go to %s", webhook)
    if not options.history and not options.once:
        log.warning("Without --history, a restart loses undelivered alarms and raises a lasting one again.")
    return destinations


def _of_folder(options: Namespace, watcher: "Monitor") -> "Iterator[Event]":
    from asd.data import Clip
    from asd.deploy.feeds import new_files

    detector, folder = watcher.detector, Path(options.source)
    channel = detector.select(options.machine, options.section)[0].audio.channel
    is_their_folder = detector.is_for_another(Clip(folder / "clip", machine_is_guess=True), options.machine)

    def own(clip: Clip | None) -> Clip | None:
        if clip and not is_their_folder and detector.is_for_another(clip, options.machine):
            log.info("The files of other machines or sections are passed over.", extra={"once": True})
            return None
        return clip

    clips = new_files(folder, options.settle, not options.once, channel)
    return watcher.files(map(own, clips), options.timeout or float("inf"))


def _of_stream(options: Namespace, watcher: "Monitor") -> "Iterator[Event]":
    from asd.deploy.feeds import raw_blocks

    section = watcher.detector.profile(options.machine, options.section)
    audio = section.audio_settings
    if (highest := max(own.channel for own in audio.microphones())) >= options.channels:
        raise AsdError(f"the detector reads channel {highest}, counted from 0: give the stream's --channels")
    audio.check_rate(options.rate, section.sample_rate, "the stream")
    size, timeout = round(audio.window * options.rate), audio.window + (options.timeout or 10)
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as stream:
        yield from watcher.stream(raw_blocks(stream, options.format, options.channels, size, timeout), options.rate)
    if not options.once:
        yield watcher.no_data()
        raise AsdError("the stream has ended; add --once if it is meant to")


class _Terminated(BaseException):
    """SIGTERM has arrived."""


@contextmanager
def _orderly_termination() -> Iterator[None]:
    """Let SIGTERM unwind the block, which drains the outbox, and then end the process. A second one ends it at once."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def unwind(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        raise _Terminated

    earlier = signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    except _Terminated:
        signal.raise_signal(signal.SIGTERM)
        raise SystemExit(128 + signal.SIGTERM) from None  # the first process of a container is not ended by it
    finally:
        signal.signal(signal.SIGTERM, earlier)
