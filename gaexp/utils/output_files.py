"""Writes the output files of commands. Without `force`, only gaexp's own files are replaced.

The digest of each output is recorded in the cache directory, so the file itself needs no marker,
and an edit makes it the user's.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
lazy import hashlib

from gaexp.exceptions import Refusal
from gaexp.utils.cache_directory import get_cache_directory
from gaexp.utils.file_tracking import compute_file_digest
from gaexp.utils.file_utils import read_bytes, write_atomically


def write_outputs(contents: Mapping[Path, bytes], force: bool = False) -> None:
    """Write each file atomically. If one of them must not be replaced, none is written."""
    reject_user_files(contents, force)
    for path, content in contents.items():
        write_atomically(path, content)
        with suppress(OSError):  # without a record, replacing the file will need `force`
            if path.is_file():
                (record_path := _get_record_path(path)).parent.mkdir(parents=True, exist_ok=True)
                record_path.write_text(compute_file_digest(str(path)))


def reject_input_files(output: Path, inputs: Iterable[Path]) -> None:
    """Reject an `output` that is the same file as one of `inputs`, also through a link."""
    for path in inputs:
        with suppress(OSError, ValueError):  # one of the two does not exist
            if output.is_file() and output.samefile(path):
                message = f'writing "{output}" would overwrite the input "{path.name}"'
                raise Refusal(message, "Choose another name.", code="output-is-input")


def reject_user_files(outputs: Iterable[Path], force: bool = False) -> None:
    """Unless `force`, reject the `outputs` that gaexp did not write, or that were edited since."""
    if not force and (names := [f'"{path}"' for path in outputs if _is_user_file(path)]):
        message = f"this would replace {', '.join(names)}, whose content gaexp did not write"
        hint = "Choose another name, or replace it with --force (in Python, force=True)."
        raise Refusal(message, hint, code="file-exists")


def _is_user_file(path: Path) -> bool:
    """Return whether `path` is a non-empty regular file whose content gaexp did not write there."""
    if not path.is_file() or not path.stat().st_size:  # a script may pass mktemp's file
        return False
    try:
        return read_bytes(_get_record_path(path)).decode() != compute_file_digest(str(path))
    except Refusal, UnicodeDecodeError:
        return True


def _get_record_path(path: Path) -> Path:
    name = hashlib.sha256(bytes(path.resolve())).hexdigest()[:32]
    return get_cache_directory() / "outputs" / name
