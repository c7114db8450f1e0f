"""The estimate of a run's remaining time, shared by the CLI and the terminal UI."""

import time

COMPILING_MESSAGE = "Compiling kernels. This happens once, and they are cached for later runs."


class ThroughputEstimator:
    """Extrapolates linearly from the progress made since its creation, in trials."""

    def __init__(self, start_progress: float) -> None:
        self._start_time, self._start_progress = time.monotonic(), start_progress

    def estimate_remaining_seconds(self, progress: float, total: float) -> int | None:
        increase = progress - self._start_progress
        if increase <= 0 or progress >= total:
            return None
        return round((time.monotonic() - self._start_time) / increase * (total - progress))
