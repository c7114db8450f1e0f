"""All output of the commands: text without control characters, and failed writes as errors."""

import io
import os
import sys
from collections.abc import Buffer
from typing import TextIO

from gaexp.control_characters import mask_control_characters, mask_warnings
lazy from gaexp.utils.file_utils import write_stream


class StdoutError(Exception):
    """Not an OSError, which Typer, Rich and pygls would each handle in their own way."""


class _GuardedFile(io.FileIO):
    """Discards all output after a failed write, including the flush at interpreter shutdown."""

    def __init__(self, descriptor: int, raises: bool) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._raises, self._has_failed = raises, False

    def write(self, content: Buffer, /) -> int:
        try:
            if not self._has_failed:
                return super().write(content)
        except OSError as error:
            self._has_failed = True
            if self._raises:
                raise StdoutError(f"cannot write to standard output: {error.strerror}") from error
        return memoryview(content).nbytes


def configure_streams() -> None:
    """Make a failed write to stdout raise `StdoutError`. One to stderr must not end a run."""
    sys.stdout = _guard_stream(sys.stdout, raises=True)
    sys.stderr = _guard_stream(sys.stderr, raises=False)
    mask_warnings()


def _guard_stream(stream: TextIO | None, raises: bool) -> TextIO:
    if stream is None:  # the descriptor is closed: every write to a read-only one fails likewise
        descriptor, encoding, is_line_buffered = os.open(os.devnull, os.O_RDONLY), None, False
    elif stream in (sys.__stdout__, sys.__stderr__) and isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
        if stream.isatty():
            return stream
        descriptor, encoding = stream.fileno(), stream.encoding
        is_line_buffered = stream.line_buffering or stream.write_through
    else:
        return stream
    buffer = io.BufferedWriter(_GuardedFile(descriptor, raises))
    return io.TextIOWrapper(buffer, encoding, "backslashreplace", line_buffering=is_line_buffered)


def print_stdout(*values: object, sep: str = " ") -> None:
    _print_masked(sep.join(map(str, values)), sys.stdout)


def print_stderr(*values: object, sep: str = " ") -> None:
    _print_masked(sep.join(map(str, values)), sys.stderr)


def write_stdout(content: bytes) -> None:
    """Write the content of a UTF-8 file, unchanged unless stdout is a terminal."""
    write_stream(sys.stdout.buffer, content)


def _print_masked(text: str, stream: TextIO) -> None:
    stream.write(f"{mask_control_characters(text)}\n")
    stream.flush()
