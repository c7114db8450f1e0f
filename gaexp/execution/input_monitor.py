"""Detects a change, during a run, to a file whose digest is part of the trial keys."""

import threading
from collections.abc import Mapping
from pathlib import Path

from gaexp.exceptions import Refusal
from gaexp.utils.file_tracking import compute_file_digest, get_signature


class InputMonitor:
    """`digests` are by absolute path. Any thread may call `reject_changes`."""

    def __init__(self, digests: Mapping[str, str]) -> None:
        self._digests, self._lock = digests, threading.Lock()
        self._signatures = {path: get_signature(path) for path in digests}
        self._changed_path = next(filter(self._has_other_content, digests), None)

    def reject_changes(self) -> None:
        """Raise `Refusal` if a file has been modified, even if it was restored afterwards."""
        with self._lock:
            path = self._changed_path or next(filter(self._is_modified, self._digests), None)
            self._changed_path = path
        if path:
            message = f'"{Path(path)}", which a plugin depends on, was modified during the run'
            hint = (
                "Nothing computed since then was stored. Run the command again: it resumes if the "
                "file has its previous content. A plugin must not write to a file that it lists in "
                "`depends_on` or reads on import."
            )
            raise Refusal(message, hint, code="stale-results")

    def _is_modified(self, path: str) -> bool:
        previous, current = self._signatures[path], get_signature(path)
        if previous == current:
            return False
        self._signatures[path] = current
        # chmod and a new hard link update only the change time, which is the last element.
        is_same_version = previous and current and previous[:-1] == current[:-1]
        return not is_same_version or self._has_other_content(path)

    def _has_other_content(self, path: str) -> bool:
        return compute_file_digest(path) != self._digests[path]
