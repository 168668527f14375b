"""Delivery through Debian's mosquitto on loopback."""

import io
import json
import signal
import socket
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
import soundfile
from receivers import free_port, program, self_signed, subscribed, until
from support import ASD, RATE, sound

from asd.data import Unit
from asd.deploy.addresses import Endpoint, tls_context
from asd.deploy.alarms import AlarmState
from asd.deploy.delivery.courier import DeliveryError, delivering
from asd.deploy.delivery.mqtt import Broker
from asd.deploy.journal import Journal
from asd.deploy.messages import Message


def client_of(url, name="box", **options):
    return Broker(Endpoint.parse(url, "mqtt"), name, **options)


@contextmanager
def streaming(saved, *options):
    command = [*ASD, "monitor", saved, "-", "--rate", str(RATE), "--format", "f32le", "--history", "h.sqlite"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with open("errors", "w") as errors, subprocess.Popen([*command, *options], stderr=errors, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def play(process, windows):
    process.stdin.write(np.concatenate(windows).tobytes())
    process.stdin.flush()
    return [json.loads(process.stdout.readline()) for _ in windows]


def outbox_is_empty():
    with closing(sqlite3.connect("h.sqlite")) as history:
        return not history.execute("SELECT 1 FROM outbox").fetchall()


@pytest.mark.slow
def test_one_alarm_arrives_with_its_audio_although_the_monitor_and_the_broker_are_killed(saved, broker):
    options = ["--mqtt", broker.url, "--name", "box", "--alarm-audio", "alarms", "--send-audio", "--timeout", "600"]
    healthy, faulty = [sound(100), sound(101)], [sound(seed, "impacts") for seed in range(3)]
    broker.start()
    with streaming(saved, *options) as monitor:
        with subscribed(broker.port) as first:
            play(monitor, healthy)
            until(lambda: first.status() == ["online"])
        broker.kill()
        line = play(monitor, faulty)[-1]

    with streaming(saved, *options) as monitor:
        until(lambda: "refused" in Path("errors").read_text())
        broker.start()
        until(lambda: "nobody is subscribed" in Path("errors").read_text())
        with subscribed(broker.port) as second:
            until(outbox_is_empty)
            assert [event["changes"] for event in play(monitor, faulty)] == [[]] * 3
            monitor.kill()
            until(lambda: second.status() == ["offline"])  # the last will

    with streaming(saved, *options) as monitor, subscribed(broker.port) as third:
        until(lambda: third.status() == ["online"])
        assert all(event["alarm"] for event in play(monitor, faulty))
        monitor.terminate()
        assert monitor.wait() == -signal.SIGTERM
        until(lambda: third.status() == ["offline"])

    (alarm,) = first.changes() + second.changes() + third.changes()
    assert (alarm["change"], [alarm["id"]]) == ("alarm raised", line["ids"])
    (audio,) = second.below("audio") + third.below("audio")
    assert audio.topic == f"asd/box/audio/{alarm['id']}"
    np.testing.assert_allclose(
        soundfile.read(io.BytesIO(audio.payload))[0], np.concatenate(healthy + faulty), atol=1e-6
    )
    assert json.loads(third.below("state")[0].payload).items() >= {"alarm": True, "alarm_id": alarm["id"]}.items()


@pytest.mark.slow
def test_a_lost_connection_is_made_again_and_the_states_return(broker):
    outbox, unit = Journal(), Unit("Kühl/pumpe #1+", "\0$")
    outbox.add({}, {unit: AlarmState(stopped=True)})
    with delivering(outbox, [client_of(f"{broker.url}/hall/2", "a/b")], drain=120):
        for _ in range(2):
            broker.kill()
            broker.start()
            with subscribed(broker.port) as subscriber:
                until(lambda: len(subscriber.messages) >= 3)
            assert {message.topic for message in subscriber.messages} == {
                f"hall/2/a%2Fb/{topic}" for topic in ("input", "status", "state/Kühl%2Fpumpe %231%2B/%00%24")
            }
            assert json.loads(subscriber.below("state")[0].payload)["machine"] == unit.machine


@pytest.mark.slow
def test_tls_checks_the_broker_and_gives_it_the_certificate_and_the_password(watch, broker, monkeypatch):
    server, box, port = self_signed("broker"), self_signed("box"), free_port()
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", "users", "me", "secret"], check=True)
    secure = [f"listener {port} 127.0.0.1", f"certfile {server}", f"keyfile {server}", f"cafile {box}"]
    broker.start("password_file users", *secure, "require_certificate true")
    url = f"mqtts://me@127.0.0.1:{port}"
    with pytest.raises(OSError, match="CERTIFICATE_VERIFY_FAILED"):
        client_of(url, password="secret", tls=tls_context(None, box)).attend({})
    with pytest.raises(DeliveryError, match="Not authorized"):
        client_of(url, password="wrong", tls=tls_context(server, box)).attend({})
    monkeypatch.setenv("ASD_MQTT", url)
    monkeypatch.setenv("ASD_MQTT_PASSWORD", "secret")
    with subscribed(broker.port) as subscriber:
        run = watch("--ca-file", server, "--cert-file", box, "--history", "h", "--alarm-audio", "a", "--send-audio")
        until(lambda: subscriber.status() == ["offline"])
    (alarm,) = subscriber.changes()
    assert subscriber.below("audio")[0].payload == Path("a", alarm["audio"]).read_bytes()
    assert b"secret" not in Path("h").read_bytes() + (run.out + run.err).encode()


@pytest.mark.slow
def test_an_alarm_that_the_broker_may_not_pass_on_stays_in_the_outbox(broker, caplog):
    Path("rules").write_text("topic read #\n")
    broker.start("acl_file rules")
    (outbox := Journal()).add({}, {}, messages=[message := Message("mqtt", "a", "{}")])
    with delivering(outbox, [client_of(broker.url)], drain=0):
        until(lambda: "it refuses asd/box/events (Not authorized)" in caplog.text)
    assert outbox.waiting("mqtt") == [message]


@pytest.mark.slow
@pytest.mark.parametrize("limit", ["max_packet_size", "message_size_limit"])
def test_audio_that_is_too_large_for_the_broker_holds_up_no_alarm(broker, limit):
    broker.start(f"{limit} 1000")
    Path("a.flac").write_bytes(bytes(500_000))
    messages = [Message("mqtt", "a", audio=Path("a.flac")), Message("mqtt", "b", '"b"')]
    (outbox := Journal()).add({}, {}, messages=messages)
    with subscribed(broker.port) as subscriber:
        with delivering(outbox, [client_of(broker.url)], drain=120):
            pass
        assert until(subscriber.changes) == ["b"]
    assert (outbox.waiting("mqtt"), outbox.dropped["mqtt"]) == ([], 1)


@pytest.mark.slow
def test_a_monitor_that_ends_keeps_an_alarm_without_subscribers_unless_told_otherwise(watch, broker):
    broker.start()
    options = "--mqtt", broker.url, "--history", "h.sqlite"
    watch(*options, "--mqtt-patience", 600, "--drain", 2, status=1)
    assert not outbox_is_empty()
    assert "but nobody is subscribed" in watch(*options, "--mqtt-patience", 0).err
    assert outbox_is_empty()


def test_a_broker_that_declines_version_5_is_asked_in_version_3():
    def refuse(listener, code):
        """Give the protocol level of a CONNECT packet, and answer as MQTT 3.1.1 prescribes."""
        with listener.accept()[0] as connection:
            level = connection.recv(4096).partition(b"MQTT")[2][0]
            connection.sendall(bytes([0x20, 2, 0, code]))
        return level

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        listener.settimeout(60)
        levels = [pool.submit(refuse, listener, code) for code in (1, 5)]
        with pytest.raises(DeliveryError, match="Not authorized"):
            client_of(f"mqtt://127.0.0.1:{listener.getsockname()[1]}").attend({})
    assert [level.result() for level in levels] == [5, 4]
