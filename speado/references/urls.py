"""Redis URLs, and keeping their passwords out of sight."""

import os
import re
from urllib.parse import parse_qs, quote, unquote, urlsplit

from speado.errors import UsageError

PASSWORD_VARIABLE = "SPEADO_REDIS_PASSWORD"


def is_redis(location: object) -> bool:
    return str(location).lower().startswith(("redis://", "rediss://", "unix://"))


def redact(url: object) -> str:
    """A URL that is fit to show, even if it is malformed: without its user, password and options. A path stays."""
    text = str(url)
    if not re.search(r":/|:[^/]*@", text):
        return text
    scheme = re.match(r"(\w+:/+)?", text)[0]  # type: ignore[index]
    # A password may stand before the last @, or in an option, where it may hold an @ too.
    address = re.split(r"[?&]\w*password=", text[len(scheme) :])[0]
    return scheme + address.rpartition("@")[2].partition("?")[0]


def password_in(url: str) -> str | None:
    """Refuses a malformed URL, since the client's own complaint would quote a piece of it."""
    try:
        parts = urlsplit(url)
        _ = parts.port
        is_sound = is_redis(url) and "@" not in parts.path + parts.query + parts.fragment
        is_sound &= parts.scheme == "unix" or bool(parts.hostname and re.fullmatch(r"/?\d*", parts.path))
    except ValueError:
        is_sound = False
    if not is_sound:
        raise UsageError(
            f"{redact(url)} is not a Redis URL: write redis://HOST:PORT/0, with any password in {PASSWORD_VARIABLE}"
        )
    return unquote(parts.password or "") or parse_qs(parts.query).get("password", [""])[0] or None


def with_password(location: str) -> str:
    """Puts this process's password into a Redis URL that has none, so that it reaches workers on other machines."""
    password = os.environ.get(PASSWORD_VARIABLE)
    if not password or not is_redis(location) or password_in(location):
        return location
    return f"{location}{'&' if '?' in location else '?'}password={quote(password, safe='')}"
