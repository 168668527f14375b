"""The outbox and the webhook."""

import base64
import json
import sqlite3
import ssl
import threading
from pathlib import Path

import numpy as np
import pytest
from receivers import receiving, self_signed, until
from support import RATE, sound, write

from asd.data import Clip
from asd.deploy import journal
from asd.deploy.addresses import Endpoint
from asd.deploy.alarms import AlarmRule
from asd.deploy.delivery.courier import delivering
from asd.deploy.delivery.webhook import Webhook
from asd.deploy.journal import Journal
from asd.deploy.messages import Mailing, Message
from asd.deploy.monitor import Monitor

MAILING = Mailing("box", ("webhook",))
AT_ONCE = AlarmRule(1, 1)


def webhook(receiver):
    return [Webhook(Endpoint.parse(receiver.url, "http"))]


def outbox_of(*ids):
    outbox = Journal()
    outbox.add({}, {}, messages=[Message("webhook", own, json.dumps(own)) for own in ids])
    return outbox


def test_an_alarm_waits_in_the_history_for_the_receiver_and_arrives_once_with_its_audio(watch, receiver, monkeypatch):
    monkeypatch.setenv("ASD_WEBHOOK", f"{receiver.url}/secret-path")
    monkeypatch.setenv("ASD_WEBHOOK_TOKEN", "secret-token")
    options = "--history", "h.sqlite", "--alarm-audio", "alarms", "--send-audio", "--name", "box"
    receiver.answer = lambda _: 503
    down = watch(*options, "--drain", 0, status=1)
    assert "undelivered messages wait in h.sqlite: 2" in down.err
    assert b"secret" not in Path("h.sqlite").read_bytes() + (down.out + down.err).encode()
    until(lambda: not any(thread.name == "asd-webhook" for thread in threading.enumerate()))
    receiver.answer = lambda _: 200
    assert watch(*options).out == watch(*options).out == ""

    line, (alarm,), (audio,) = (
        json.loads(down.out.splitlines()[-1]),
        receiver.changes(),
        receiver.accepted("audio/flac"),
    )
    assert alarm == {name: line[name] for name in line.keys() - {"alarm", "changes", "ids"}} | {
        "id": line["ids"][0],
        "change": "alarm raised",
        "text": "pump/00: alarm raised (anomalous)",
        "monitor": "box",
        "audio": Path(line["audio"]).name,
    }
    assert audio.content == Path(line["audio"]).read_bytes()
    seen = {(post.path, post.headers["asd-id"], post.headers["authorization"]) for post in receiver.posts}
    assert seen == {("/secret-path", alarm["id"], "Bearer secret-token")}


def test_audio_is_sent_only_if_asked_and_a_password_is_not_logged(watch, receiver):
    run = watch("--webhook", receiver.url.replace("//", "//me:secret%2F@"), "--alarm-audio", "alarms")
    (post,) = receiver.posts
    assert post.headers["authorization"] == f"Basic {base64.b64encode(b'me:secret/').decode()}"
    assert "secret" not in run.err


def test_scoring_goes_on_while_the_receiver_hangs_and_each_end_names_its_alarm(detector, receiver):
    hanging, released = threading.Event(), threading.Event()
    receiver.answer = lambda _: hanging.set() or (released.wait(120) and 200)
    monitor = Monitor(detector, rule=AT_ONCE, mailing=MAILING)
    with delivering(monitor.journal, webhook(receiver), drain=120):
        events = monitor.stream([sound(100, "impacts"), None, sound(101)], RATE)
        next(events)
        assert hanging.wait(120)
        assert len(list(events)) == 2
        assert not receiver.posts
        released.set()
    raised, lost, back, cleared = receiver.changes()
    assert [(own["change"], own["machine"], own.get("clears")) for own in (raised, lost, back, cleared)] == [
        ("alarm raised", "pump", None),
        ("data lost", None, None),
        ("data back", None, lost["id"]),
        ("alarm cleared", "pump", raised["id"]),
    ]


def test_the_alarm_for_unreadable_files_is_not_taken_for_a_machines(detector):
    Path("bad.wav").write_text("no audio")
    monitor = Monitor(detector, rule=AT_ONCE, mailing=MAILING)
    list(monitor.files([Clip(Path("bad.wav"), "pump"), Clip(write("good.wav", sound(100)), "pump")], 100))
    notices = [json.loads(message.body) for message in monitor.journal.waiting("webhook")]
    assert [(own["machine"], own["text"]) for own in notices] == [
        (None, "unreadable files: alarm raised (error)"),
        (None, "unreadable files: alarm cleared"),
    ]


def test_a_message_is_sent_again_unless_the_fault_is_its_own(receiver, caplog):
    statuses, outbox = iter([307, 422, 200]), outbox_of("a", "b")
    outbox.add({}, {}, messages=[Message("webhook", "c", audio=Path("deleted.flac"))])
    receiver.answer = lambda _: next(statuses)
    with delivering(outbox, webhook(receiver), drain=120):
        pass
    assert [(post.path, post.headers["asd-id"]) for post in receiver.posts] == [("/", "a"), ("/", "a"), ("/", "b")]
    assert (outbox.waiting("webhook"), outbox.dropped["webhook"]) == ([], 2)
    assert "the message a is given up: it answers 422" in caplog.text
    assert "the audio of c is given up: deleted.flac" in caplog.text


def test_a_full_outbox_keeps_the_newest(monkeypatch):
    monkeypatch.setattr(journal, "MOST_HELD", 2)
    assert [message.id for message in outbox_of("a", "b", "c").waiting("webhook")] == ["b", "c"]


def test_a_history_that_cannot_be_written_stops_nothing_and_catches_up(detector, receiver, caplog):
    monitor = Monitor(detector, rule=AT_ONCE, history=Path("h.sqlite"), mailing=MAILING)
    clip = Clip(write("a.wav", np.concatenate([sound(100), sound(101, "impacts")])), "pump")
    monitor.journal.database.execute("PRAGMA query_only = ON")
    with delivering(monitor.journal, webhook(receiver), drain=120):
        assert len(list(monitor.files([clip, clip], 100))) == 2
    assert [own["change"] for own in receiver.changes()] == ["alarm raised"]
    assert caplog.text.count("The history is held in memory") == 1
    monitor.journal.database.execute("PRAGMA query_only = OFF")
    monitor.journal.close()
    assert sqlite3.connect("h.sqlite").execute("SELECT status FROM windows").fetchall() == [("normal",), ("anomalous",)]
    later = Monitor(detector, history=Path("h.sqlite"))
    assert not list(later.files([clip], 100))
    assert not later.journal.waiting("webhook")
    assert later.states[detector.units[0]].alarm_id == receiver.changes()[0]["id"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--mqtt", "me:secret@127.0.0.1"], "expected an address such as mqtt://"),
        (["--mqtt", "mqtt://me:secret/x@127.0.0.1"], "percent-encode"),
        (["--mqtt", "mqtt://localhost:1/secret@127.0.0.1"], "percent-encode"),
        (["--mqtt", "mqtt://:secret@127.0.0.1"], "a password needs a user"),
        (["--webhook", "ftp://127.0.0.1/secret"], "expected an address such as http://"),
        (["--webhook", "http://127.0.0.1:99999/secret"], "expected an address"),
        (["--webhook", "http://127.0.0.1/secret", "--ca-file", "ca.pem"], "are for TLS"),
        (["--webhook", "https://127.0.0.1/secret", "--ca-file", "ca.pem"], "ca.pem: cannot read"),
        (["--webhook", "https://127.0.0.1/secret", "--cert-file", "in/fault.wav"], "fault.wav: cannot read"),
        (["--send-audio", "--alarm-audio", "alarms"], "--send-audio needs"),
        (["--alarm-audio", "in/alarms"], "would be scored again"),
    ],
)
def test_bad_options_are_refused_without_repeating_a_secret(watch, options, cause):
    message = watch(*options, status=1).err
    assert cause in message
    assert "secret" not in message


def test_a_token_that_is_no_header_is_refused_without_repeating_it(watch, receiver, monkeypatch):
    monkeypatch.setenv("ASD_WEBHOOK_TOKEN", "secret\n")
    message = watch("--webhook", receiver.url, status=1).err
    assert "token may hold only" in message
    assert "secret" not in message


@pytest.mark.parametrize(("url", "warns"), [("mqtt://a.invalid", 1), ("mqtts://a.invalid", 0), ("mqtt://[::1]", 0)])
def test_a_password_that_would_cross_a_network_unencrypted_gives_a_warning(url, warns, caplog):
    Endpoint.parse(url, "mqtt").warn_if_exposed("secret")
    assert caplog.text.count("unencrypted") == warns


@pytest.mark.slow
def test_https_needs_a_trusted_certificate(watch, caplog):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate := self_signed("receiver"))
    with receiving(tls) as receiver:
        with delivering(outbox_of("a"), webhook(receiver), drain=0):
            until(lambda: "CERTIFICATE_VERIFY_FAILED" in caplog.text)
        watch("--webhook", receiver.url, "--ca-file", certificate)
    assert [own["change"] for own in receiver.changes()] == ["alarm raised"]
