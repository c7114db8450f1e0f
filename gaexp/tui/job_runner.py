"""Runs slow functions off the UI thread."""

import asyncio
from collections.abc import Callable

from textual.dom import DOMNode


class LatestJobRunner[T]:
    """Runs one job at a time in a thread, and passes its result to `callback` on the UI thread.

    Of the jobs that are submitted while one is running, only the latest runs.
    """

    def __init__(self, owner: DOMNode, callback: Callable[[T], None]) -> None:
        self._owner, self._callback = owner, callback
        self._pending_job: Callable[[], T] | None = None
        self._is_busy = False

    def submit(self, job: Callable[[], T]) -> None:
        self._pending_job = job
        if not self._is_busy:
            self._is_busy = True
            self._owner.run_worker(self._run_jobs)  # type: ignore[arg-type]

    async def _run_jobs(self) -> None:
        try:
            while job := self._pending_job:
                self._pending_job = None
                result = await asyncio.to_thread(job)
                if self._owner.is_attached:
                    self._callback(result)
        finally:
            self._is_busy = False
