"""A webhook, a real MQTT broker and a subscriber, all on loopback."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion


def program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    return path or (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def until(condition):
    """Wait until it gives something true. The limit only ends a test that has failed."""
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Post(NamedTuple):
    path: str
    headers: dict
    content: bytes
    status: int


class Receiver(ThreadingHTTPServer):
    """`answer` gives the status for a request's headers."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.posts, self.answer, self.url = [], lambda headers: 200, f"http://127.0.0.1:{self.server_port}"

    def accepted(self, kind="application/json"):
        return [post for post in self.posts if post.status == 200 and post.headers["content-type"] == kind]

    def changes(self):
        return [json.loads(post.content) for post in self.accepted()]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        content, status = self.rfile.read(int(self.headers["content-length"])), self.server.answer(self.headers)
        self.server.posts.append(Post(self.path, self.headers, content, status))
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("location", f"{self.server.url}/elsewhere")
            self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def receiving(tls=None):
    with Receiver() as receiver:
        if tls:
            receiver.socket = tls.wrap_socket(receiver.socket, server_side=True)
            receiver.url = receiver.url.replace("http", "https")
        threading.Thread(target=receiver.serve_forever, args=[0.01]).start()
        try:
            yield receiver
        finally:
            receiver.shutdown()


def self_signed(name):
    """Write NAME.pem, with a key and a certificate for 127.0.0.1 that is its own authority."""
    command = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "-"]
    command += ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    (path := Path(f"{name}.pem").absolute()).write_bytes(subprocess.check_output([program("openssl"), *command]))
    return path


class Mosquitto:
    """It keeps nothing on disk, so a kill loses its sessions and retained messages."""

    def __init__(self):
        self.path, self.port, self.process = program("mosquitto"), free_port(), None
        self.url = f"mqtt://127.0.0.1:{self.port}"

    def start(self, *settings):
        lines = [f"user {getpass.getuser()}", f"listener {self.port} 127.0.0.1", "allow_anonymous true", *settings]
        Path("mosquitto.conf").write_text("\n".join(lines) + "\n")
        self.process = subprocess.Popen([self.path, "-c", "mosquitto.conf"])
        until(self._is_listening)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def _is_listening(self):
        assert self.process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Subscriber:
    def __init__(self):
        self.messages, self.is_subscribed = [], False

    def below(self, level):
        return [message for message in self.messages if level in message.topic.split("/")]

    def changes(self):
        return [json.loads(message.payload) for message in self.below("events")]

    def status(self):
        return [message.payload.decode() for message in self.below("status")][-1:]


@contextmanager
def subscribed(port, *credentials):
    client, subscriber = Client(CallbackAPIVersion.VERSION2), Subscriber()
    client.on_connect = lambda *_: client.subscribe("#", qos=1)
    client.on_subscribe = lambda *_: setattr(subscriber, "is_subscribed", True)
    client.on_message = lambda _client, _data, message: subscriber.messages.append(message)
    if credentials:
        client.username_pw_set(*credentials)
    client.connect("127.0.0.1", port)
    client.loop_start()
    try:
        until(lambda: subscriber.is_subscribed)
        yield subscriber
    finally:
        client.disconnect()
        client.loop_stop()
