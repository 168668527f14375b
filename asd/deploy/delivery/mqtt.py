"""Publishing messages and the alarms' state to an MQTT broker."""

import json
import logging
import ssl
import time
from collections import Counter
from contextlib import suppress
from urllib.parse import quote

from paho.mqtt.client import Client, MQTTv5, MQTTv311, error_string
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from asd.deploy.addresses import Endpoint
from asd.deploy.alarms import FEED, AlarmState
from asd.deploy.delivery.courier import DeliveryError, RejectedError
from asd.deploy.journal import States
from asd.deploy.messages import Message
from asd.deploy.trouble import Trouble
from asd.errors import AsdError
from asd.files import legible

log = logging.getLogger(__name__)

_KEEPALIVE = 30  # seconds; the broker publishes the last will after one and a half times as long without a packet
_TIMEOUT = 15  # seconds for an answer
_SLOWEST = 20_000  # bytes per second that an upload is given time for
_AUDIO_ATTEMPTS = 3


def topic_level(name: str) -> str:
    """Make a name one level of a topic.

    Args:
        name: Any text.

    Returns:
        The text, with separators, wildcards and unprintable characters percent-encoded.
    """
    return "".join(own if own.isprintable() and own not in "/+#%$" else quote(own, "") for own in legible(name))


class Broker:
    """Publishes with QoS 1 below `PREFIX/NAME`. Changes and audio are not retained, and the states are.

    It speaks MQTT 5, in which a broker says when it refuses a message or has no subscriber for it. If the broker
    declines that version, it speaks 3.1.1.

    Args:
        endpoint: An `mqtt` or `mqtts` address. Its path is the prefix, which is `asd` by default.
        name: The monitor's name. A broker keeps only one connection of each name.
        password: It is used if the address names a user and no password.
        tls: The settings for `mqtts`.
        patience: For this many seconds after connecting, a message that has no subscriber counts as undelivered. A
            broker that was killed may have forgotten its subscribers, and they may come back later than the monitor.
    """

    kind = "mqtt"

    def __init__(
        self,
        endpoint: Endpoint,
        name: str,
        password: str | None = None,
        tls: ssl.SSLContext | None = None,
        patience: float = 60,
    ) -> None:
        self.endpoint, self._name, self._tls, self._patience = endpoint, topic_level(name), tls, patience
        self._password = endpoint.password or password
        if self._password and not endpoint.user:
            raise AsdError(f"{endpoint}: a password needs a user, as in {endpoint.scheme}://USER@HOST")
        endpoint.warn_if_exposed(self._password)
        self.root = "/".join([*map(topic_level, (endpoint.path.strip("/") or "asd").split("/")), self._name])
        self._protocol = MQTTv5
        self._connection: _Connection | None = None
        self._retained: dict[str, str] = {}
        self._audio_failures: Counter[str] = Counter()
        self._refusals = Trouble(endpoint, "The retained states are not up to date.")

    def attend(self, states: States) -> None:
        """Connect if need be, and publish each state that this connection has not yet published."""
        if not self._connection or not self._connection.is_open:
            self._connection, self._retained = self._connect(), {}
        self._connection.poll()
        for topic, text in (_state_topics(states) | {"status": "online"}).items():
            if self._retained.get(topic) != text:
                answer = self._connection.publish(f"{self.root}/{topic}", text.encode(), retain=True)
                self._retained[topic] = text
                if answer.is_failure:
                    self._refusals.report(f"it refuses {self.root}/{topic} ({answer})")

    def send(self, message: Message, content: bytes) -> None:
        """Publish one message, and wait for the broker's acknowledgement."""
        assert self._connection
        topic = f"{self.root}/audio/{message.id}" if message.audio else f"{self.root}/events"
        try:
            answer = self._connection.publish(topic, content)
        except DeliveryError:
            self._audio_failures[message.id] += bool(message.audio)
            if message.audio and self._audio_failures[message.id] >= _AUDIO_ATTEMPTS:
                raise RejectedError("the connection ends each time, so it may be too large for the broker") from None
            raise
        if answer.is_failure:
            raise (RejectedError if message.audio else DeliveryError)(f"it refuses {topic} ({answer})")
        if answer == "No matching subscribers":
            if time.monotonic() - self._connection.since < self._patience:
                raise DeliveryError(f"nobody is subscribed to {topic} yet")
            log.warning("%s: it took %s, but nobody is subscribed to %s", self.endpoint, message.id, topic)

    def close(self) -> None:
        """Publish what the last will would, and disconnect."""
        if self._connection and self._connection.is_open:
            with suppress(DeliveryError):
                self._connection.publish(f"{self.root}/status", b"offline", retain=True)
                self._connection.client.disconnect()

    def _connect(self) -> "_Connection":
        connection = _Connection(f"asd-{self._name}", self._protocol)
        connection.client.will_set(f"{self.root}/status", "offline", qos=1, retain=True)
        if self.endpoint.user:
            connection.client.username_pw_set(self.endpoint.user, self._password)
        if self.endpoint.is_encrypted:
            connection.client.tls_set_context(self._tls)
        answer = connection.open(self.endpoint.host, self.endpoint.port)
        if answer == "Unsupported protocol version" and self._protocol == MQTTv5:
            self._protocol = MQTTv311
            return self._connect()
        if answer.is_failure:
            raise DeliveryError(f"it refuses the connection ({answer})")
        return connection


class _Connection:
    """One connection, with one packet under way at a time.

    A paho client is never reconnected, since it would send its unconfirmed messages again, and so does the outbox.
    """

    def __init__(self, client_id: str, protocol: MQTTProtocolVersion) -> None:
        self.since = time.monotonic()
        self._answers: list[ReasonCode] = []
        self._farewells: list[ReasonCode] = []
        answers, farewells = self._answers, self._farewells
        self.client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=protocol, reconnect_on_failure=False)
        self.client.on_connect = self.client.on_publish = lambda _client, _data, _about, code, _: answers.append(code)
        self.client.on_disconnect = lambda _client, _data, flags, code, _: farewells.extend(
            [code] * flags.is_disconnect_packet_from_server
        )
        self.is_open = False

    def open(self, host: str, port: int) -> ReasonCode:
        self.client.connect(host, port, _KEEPALIVE)
        answer = self._answer(_TIMEOUT)
        self.is_open = not answer.is_failure
        return answer

    def publish(self, topic: str, content: bytes, retain: bool = False) -> ReasonCode:
        self.client.publish(topic, content, qos=1, retain=retain)
        return self._answer(_TIMEOUT + len(content) / _SLOWEST)

    def poll(self, seconds: float = 0) -> None:
        """Read and write what is due, which includes the pings."""
        was_open, self.is_open = self.is_open, False  # it stays closed if paho raises an error
        status = self.client.loop(seconds)
        if self._farewells:
            raise DeliveryError(f"it ended the connection ({self._farewells[0]})")
        if status and not self._answers:
            raise DeliveryError(error_string(status).rstrip("."))
        self.is_open = was_open

    def _answer(self, seconds: float) -> ReasonCode:
        deadline = time.monotonic() + seconds
        while not self._answers:
            if time.monotonic() > deadline:
                self.is_open = False
                raise DeliveryError("it does not answer")
            self.poll(0.5)
        return self._answers.pop()


def _state_topics(states: States) -> dict[str, str]:
    feed, unreadable = (states.get(key, AlarmState()).alarm for key in (FEED, None))
    topics: dict[str, dict[str, object]] = {"input": {"no_data": feed, "unreadable_files": unreadable}}
    for unit, state in states.items():
        if unit and unit != FEED:
            topic = "/".join(["state", *map(topic_level, unit)])
            topics[topic] = unit._asdict() | {
                "alarm": state.alarm,
                "alarm_id": state.alarm_id,
                "stopped": state.stopped,
            }
    return {topic: json.dumps(content) for topic, content in topics.items()}
