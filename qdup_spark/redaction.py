"""Keeps credentials out of whatever is shown or stored."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO
from urllib.parse import unquote

HIDDEN = "***"
_SECRET_NAME = (
    r"(?:secret|password|passwd|credentials?|(?<![a-z0-9])(?:token|pwd|sig|signature)"
    r"|(?:secret|access|api|account|private|encryption)[._-]?key(?:_id)?|account\.key\.[\w.-]+)"
)
# Each finds a secret as its one group. Quotes and backslashes end it, so that JSON stays JSON.
_PATTERNS = [
    # A password may hold anything, so it runs to the address's last @, even where it could be a port and a path.
    re.compile(r"(?<=://)(?!\[)[^\s/:\"]*:((?:(?!://)[^\s\"\\])+)(?=@)"),
    re.compile(r"(?<=://)(?:(?<=http://)|(?<=https://))([^\s/:\"\\]+)(?=@)"),
    re.compile(rf"{_SECRET_NAME}=([^\s,&;\"'\\]+)", re.IGNORECASE),
]
SPARK_PATTERN = rf"(?i)secret|password|token|{_SECRET_NAME}(?:$|=)|://[^/\s]*(?::\S*)?@"
"""For `spark.redaction.regex`, which guards Spark's UI and event log."""
_DISTINCTIVE = 8  # A shorter secret, such as `test`, is hidden only where its place shows what it is.
_known: set[str] = set()


def remember_secrets(*settings: str) -> None:
    """Notes the secrets in options and `key=value` settings, to hide them also where they turn up alone."""
    for setting in settings:
        found = [match[1] for pattern in _PATTERNS for match in pattern.finditer(setting)]
        found += [secret[: end.start()] for secret in found for end in re.finditer("@", secret)]  # It may end earlier.
        if whole := re.match(rf"[\w.-]*{_SECRET_NAME}=(.+)", setting, re.IGNORECASE):
            found.append(whole[1])
        _known.update(form for secret in found for form in (secret, unquote(secret)) if len(form) >= _DISTINCTIVE)


def holds_secret(text: str) -> bool:
    """Judged by its form alone, such as that of an address with a password."""
    return any(pattern.search(text) for pattern in _PATTERNS)


def redact(text: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    for pattern in _PATTERNS:
        text = pattern.sub(lambda match: match[0].removesuffix(match[1]) + HIDDEN, text)
    return text


class _Redacting:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(redact(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def redacted_output() -> Iterator[None]:
    """Covers all that Python prints or logs."""
    with redirect_stdout(_Redacting(sys.stdout)), redirect_stderr(_Redacting(sys.stderr)):
        yield


def redacting_pipe() -> int:
    """A descriptor for another program's log, which reaches standard error redacted for as long as it is written."""
    read, write = os.pipe()
    os.write(write, ("\0".join(_known).replace("\n", "\0") + "\n").encode(errors="replace"))
    subprocess.Popen([sys.executable, "-m", __name__], stdin=read, stdout=2, start_new_session=True)
    os.close(read)
    return write


# A variable such as PWD or GOOGLE_APPLICATION_CREDENTIALS names a file, and is no secret itself.
remember_secrets(*(f"{name}={value}" for name, value in os.environ.items() if not os.path.exists(value)))  # noqa: PTH110

if __name__ == "__main__":
    _known.update(filter(None, sys.stdin.buffer.readline().decode().rstrip("\n").split("\0")))
    for line in sys.stdin.buffer:
        print(redact(line.decode(errors="replace")), end="", flush=True)
