"""An immutable snapshot of a spec's latest run, and the status text that describes it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from rich.text import Text
from textual.geometry import Size
from textual.notifications import SeverityLevel

from gaexp.results.formatting import format_duration
from gaexp.store.database import RunRecord, Store
from gaexp.store.records import ERROR_STATES, TrialResult
from gaexp.tui.themes import Palette

type RunPhase = Literal["not run", "starting", "running", "paused", "cancelled", "finished"]

MAX_ERROR_LENGTH = 200
PHASE_SYMBOLS: dict[RunPhase, tuple[str, str]] = {
    "not run": ("○", "muted"),
    "starting": ("●", "primary"),
    "running": ("●", "primary"),
    "paused": ("‖", "warning"),
    "cancelled": ("■", "warning"),
    "finished": ("✓", "success"),
}


@dataclass(frozen=True)
class RunSnapshot:
    """Its collections are never mutated, so any thread can read it."""

    phase: RunPhase = "not run"
    run: RunRecord | None = None
    store: Store | None = None
    trial_results: Mapping[str, TrialResult] = field(default_factory=dict)
    """The result of every planned trial, by key."""
    state_counts: Counter[str] = field(default_factory=Counter)
    progress: float = 0.0
    remaining_seconds: int | None = None
    is_outdated: bool = False
    """Whether the spec's text or overrides differ from those of the run."""
    startup_message: str = ""
    """Shown instead of the progress bar, before the first result."""
    error: str = ""
    """Why the run failed to start or crashed, or why its store cannot be read."""

    @property
    def is_active(self) -> bool:
        return self.phase in ("starting", "running")

    @property
    def is_resumable(self) -> bool:
        return self.phase == "paused" and not self.is_outdated

    @property
    def failure_count(self) -> int:
        return sum(self.state_counts[state] for state in ERROR_STATES)


def format_status_badge(snapshot: RunSnapshot) -> Text:
    """Return a status of about 13 cells at most, such as "● running 37%"."""
    symbol, style = PHASE_SYMBOLS[snapshot.phase]
    if snapshot.error:
        return Text("✗ stopped", "error")
    if snapshot.phase in ("running", "paused"):
        return Text(f"{symbol} {snapshot.phase} {int(100 * snapshot.progress)}%", style)
    if snapshot.phase != "starting" and snapshot.is_outdated:
        return Text("○ changed", "muted")
    if snapshot.phase == "finished" and snapshot.failure_count:
        return Text(f"✗ {snapshot.failure_count:,} failed", "error")
    return Text(f"{symbol} {snapshot.phase}", style)


def format_trial_counts(snapshot: RunSnapshot) -> Text:
    """Return text such as "12/30 done · 1 failed · 0:07 left"."""
    counts = snapshot.state_counts
    items = [Text(f"{counts['done']:,}/{counts.total():,} done")]
    styles = {"failed": "error", "diverged": "error", "cancelled": "warning"}
    items += [Text(f"{counts[name]:,} {name}", styles[name]) for name in styles if counts[name]]
    if snapshot.remaining_seconds is not None:
        items.append(Text(f"{format_duration(snapshot.remaining_seconds)} left"))
    return Text(" · ").join(items)


def draw_progress_bar(snapshot: RunSnapshot, size: Size, palette: Palette) -> list[Text]:
    """A `Painter`, once `snapshot` is bound."""
    (symbol, style), run = PHASE_SYMBOLS[snapshot.phase], snapshot.run
    phase = Text.assemble((f"{symbol} {snapshot.phase.capitalize()}  ", style))
    if run is None or snapshot.phase == "starting":
        return [phase]
    if snapshot.startup_message:
        return [Text.assemble(phase, (snapshot.startup_message, "muted"))]
    counts = format_trial_counts(snapshot)
    if run.end_time and not snapshot.is_active:
        counts.append(f" · took {format_duration(run.end_time - run.start_time)}")
    width = max(0, size.width - phase.cell_len - counts.cell_len - 2)
    filled_width = int(width * snapshot.progress)
    bar = Text.assemble(("━" * filled_width, style), ("━" * (width - filled_width), "faint"))
    return [Text.assemble(phase, bar, "  ", counts)]


def iter_notifications(
    previous: RunSnapshot, current: RunSnapshot
) -> Iterator[tuple[str, SeverityLevel]]:
    """Yield a message and severity for the run's first failure, and for the end of the run."""
    if not previous.is_active:
        return
    if current.failure_count and not previous.failure_count and current.run:
        for trial in current.run.plan.iter_trials():
            if (result := current.trial_results[trial.key]).error:
                yield f"{trial} {result.state}: {result.error_summary[:MAX_ERROR_LENGTH]}", "error"
                break
    if not current.is_active and not current.error:
        hint = "F4 compares." if current.phase == "finished" else "Ctrl+R resumes."
        message = f"{current.phase.capitalize()}: {format_trial_counts(current).plain}. {hint}"
        yield message, "warning" if current.failure_count else "information"
