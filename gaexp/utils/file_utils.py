"""Reading and atomically writing user files, with I/O errors raised as `Refusal`."""

import math
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

lazy import charset_normalizer

from gaexp.control_characters import mask_control_characters
from gaexp.exceptions import Refusal


def read_bytes(path: Path, max_bytes: int | None = None) -> bytes:
    """Return the content of `path`. Raises `Refusal` if it is unreadable or over `max_bytes`."""
    try:
        with path.open("rb") as file:
            content = file.read(-1 if max_bytes is None else max_bytes + 1)
    except (OSError, ValueError) as error:
        message = f'cannot read "{path}": {getattr(error, "strerror", None) or error}'
        hint = "Check the path. In a spec it is relative to the directory of the .gax file."
        raise Refusal(message, hint, code="unreadable-file") from None
    if max_bytes is not None and len(content) > max_bytes:
        message = f'"{path}" is larger than the limit of {max_bytes:,} bytes'
        raise Refusal(message, "Reduce its size.", code="limit-exceeded")
    return content


def read_text(path: Path, encoding: str | None = None, max_bytes: int | None = None) -> str:
    """Decode `path` with LF line endings. By default, detect UTF-8, UTF-16 or Windows-1252."""
    return decode_text(read_bytes(path, max_bytes), path, [encoding] if encoding else [])[0]


def decode_text(content: bytes, path: Path, encodings: Sequence[str]) -> tuple[str, str]:
    """Return the text as `read_text` does, and which of `encodings` (or the defaults) it has."""
    matches = charset_normalizer.from_bytes(
        content,
        cp_isolation=[*encodings] or ["utf_8", "utf_16", "cp1252"],
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    # The library's ranking can prefer a single-byte encoding for valid UTF-8 with many symbols.
    match = min(matches, key=lambda match: not match.encoding.startswith("utf"), default=None)
    if match is None:
        names = " or ".join(encodings) or "UTF-8, UTF-16 or Windows-1252"
        hint = (
            'Save it as UTF-8. For a table, file(...) can set another, as in encoding = "cp1251".'
        )
        raise Refusal(f'cannot decode "{path}" as {names}', hint, code="invalid-encoding")
    text = str(match)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text, match.encoding


def write_atomically(path: Path, content: bytes) -> None:
    """Write `content` to `path`. A failure leaves an existing file unchanged."""
    try:
        if path.exists() and not path.is_file():  # a device or a pipe must not be replaced
            with path.open("wb") as stream:
                write_stream(stream, content)
        else:
            _replace_file(path.resolve(), content)
    except (OSError, ValueError) as error:
        message = f'cannot write "{path}": {getattr(error, "strerror", None) or error}'
        hint = "Check that the directory exists and that no other program has locked the file."
        raise Refusal(message, hint, code="unwritable-file") from None


def write_stream(stream: BinaryIO, content: bytes) -> None:
    """Write `content` unchanged, except that a terminal gets no control characters."""
    if stream.isatty():
        content = mask_control_characters(content.decode(errors="replace")).encode()
    stream.write(content)
    stream.flush()


def overwrite_text(path: Path, text: str) -> None:
    """Atomically write `text` as UTF-8, preserving the line endings of an existing file."""
    newline = "\r\n" if path.is_file() and b"\r" in read_bytes(path) else "\n"
    write_atomically(path, text.replace("\n", newline).encode())


def _replace_file(path: Path, content: bytes) -> None:
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        temporary_path.touch()
        if path.exists():
            path.open("ab").close()  # raises PermissionError for a read-only file
            shutil.copymode(path, temporary_path)
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
