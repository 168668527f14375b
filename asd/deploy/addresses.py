"""Network addresses that the user gives, and the credentials that they may hold."""

import ipaddress
import logging
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from asd.errors import AsdError

log = logging.getLogger(__name__)

_PORTS = {"mqtt": 1883, "mqtts": 8883, "http": 80, "https": 443}


def is_loopback(host: str) -> bool:
    """Tell whether an address can be reached only from this computer.

    Args:
        host: An IP address or a host name. Names are not resolved.

    Returns:
        Whether it is a loopback address or `localhost`.
    """
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Endpoint:
    """A checked URL. Its text shows only the scheme, host and port, since a webhook's path is often its secret."""

    scheme: str
    host: str
    port: int
    path: str = field(repr=False)
    user: str | None = field(repr=False)
    password: str | None = field(repr=False)
    url: str = field(repr=False)

    @classmethod
    def parse(cls, url: str, scheme: str) -> "Endpoint":
        """Check a URL. An error does not repeat it.

        Args:
            url: It may hold a user and a password.
            scheme: `mqtt` or `http`. The same with TLS is accepted too.

        Returns:
            Its parts.
        """
        try:
            parts = urlsplit(url := url.strip())
            host, port = parts.hostname or "", parts.port
            is_right = parts.scheme in (scheme, f"{scheme}s") and host.encode("idna") and url.isprintable()
        except ValueError:
            is_right = False
        if not is_right or port == 0 or " " in host or (scheme == "mqtt" and "@" in url.replace(parts.netloc, "", 1)):
            raise AsdError(
                f"expected an address such as {scheme}://HOST:PORT/PATH or {scheme}s://USER:PASSWORD@HOST; "
                "percent-encode any /, ? or # in the password"
            )
        user, password = (text and unquote(text) for text in (parts.username, parts.password))
        return cls(parts.scheme, host, port or _PORTS[parts.scheme], unquote(parts.path), user, password, url)

    @property
    def is_encrypted(self) -> bool:
        """Whether the scheme uses TLS."""
        return self.scheme.endswith("s")

    def warn_if_exposed(self, secret: str | None) -> None:
        """Warn if a credential will cross a network unencrypted.

        Args:
            secret: The password or token that is sent, if there is one.
        """
        if secret and not self.is_encrypted and not is_loopback(self.host):
            log.warning("%s: the credentials are sent unencrypted; use %ss:// if you can.", self, self.scheme)

    def __str__(self) -> str:
        return f"{self.scheme}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


def tls_context(authority: Path | None = None, certificate: Path | None = None) -> ssl.SSLContext:
    """Make the TLS settings of a client. The server's certificate and name are always checked.

    Args:
        authority: A PEM file of certificates that are trusted in place of the system's.
        certificate: A PEM file with this client's certificate and its unencrypted key.

    Returns:
        The settings.
    """
    try:
        context = ssl.create_default_context(cafile=authority)
    except OSError as error:
        raise AsdError(f"{authority}: cannot read PEM certificates from it: {error.strerror}") from None
    try:
        if certificate:
            context.load_cert_chain(certificate, password="")  # OpenSSL would otherwise ask at the terminal
    except OSError as error:
        raise AsdError(f"{certificate}: cannot read a PEM certificate and key from it: {error.strerror}") from None
    return context
