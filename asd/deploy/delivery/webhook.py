"""Posting messages to a URL."""

import re
import ssl

import httpx

import asd
from asd.deploy.addresses import Endpoint
from asd.deploy.delivery.courier import DeliveryError, RejectedError
from asd.deploy.journal import States
from asd.deploy.messages import Message
from asd.errors import AsdError

_TIMEOUT = 15  # seconds without progress
_ABOUT_THE_MESSAGE = (400, 409, 413, 415, 422)  # any other status, such as 401 or 404, can be mended at either end


class Webhook:
    """Posts each change as JSON, and an alarm's audio as FLAC. Redirects are not followed.

    Args:
        endpoint: An `http` or `https` address. Its user and password are sent as basic authentication.
        token: It is sent as a bearer token.
        tls: The settings for `https`.
    """

    kind = "webhook"

    def __init__(self, endpoint: Endpoint, token: str | None = None, tls: ssl.SSLContext | None = None) -> None:
        if token and not re.fullmatch(r"[!-~]+", token):
            raise AsdError("the webhook's token may hold only ASCII letters, digits and punctuation")
        endpoint.warn_if_exposed(token or endpoint.password)
        headers = {"user-agent": f"asd/{asd.__version__}"} | ({"authorization": f"Bearer {token}"} if token else {})
        self.endpoint, self._client = endpoint, httpx.Client(headers=headers, verify=tls or True, timeout=_TIMEOUT)

    def attend(self, states: States) -> None:
        """Do nothing, since a webhook hears only of changes."""

    def send(self, message: Message, content: bytes) -> None:
        """Post one message. Any status from 200 to 299 confirms it."""
        headers = {
            "content-type": "audio/flac" if message.audio else "application/json",
            "asd-id": message.id,
            "idempotency-key": f"{message.id}-audio" if message.audio else message.id,
        }
        try:
            with self._client.stream("POST", self.endpoint.url, content=content, headers=headers) as response:
                status = response.status_code  # the body is left unread, since it could be of any size
        except (httpx.NetworkError, httpx.TimeoutException) as error:
            raise DeliveryError(str(error) or type(error).__name__) from None
        if not httpx.codes.is_success(status):
            kind = RejectedError if status in _ABOUT_THE_MESSAGE else DeliveryError
            raise kind(f"it answers {status} {httpx.codes.get_reason_phrase(status)}".strip())

    def close(self) -> None:
        """End the connection."""
        self._client.close()
