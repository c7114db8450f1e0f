"""State that persists between sessions of the app: the theme, and unsaved text."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from gaexp.exceptions import Refusal
from gaexp.utils.file_utils import write_atomically


def load_state(key: str) -> object:
    """Return the JSON value that was saved under `key`, or None."""
    with suppress(OSError, ValueError):
        return json.loads(_get_state_path(key).read_bytes())
    return None


def save_state(key: str, value: object) -> None:
    """Save `value` under `key`, or delete the entry if it is None. Write errors are ignored."""
    path = _get_state_path(key)
    with suppress(OSError, Refusal):
        if value is None:
            path.unlink()
            return
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, json.dumps(value).encode())


def _get_state_path(key: str) -> Path:
    digest = hashlib.sha256(key.encode(errors="backslashreplace")).hexdigest()[:24]
    return user_state_path("gaexp") / f"{digest}.json"
