"""Styled text that several tabs share: arm names, trial states, spec source and Markdown."""

import re

from rich.markdown import Markdown
from rich.text import Text

from gaexp.language_service.highlighting import iter_highlights
from gaexp.results.leaderboard import is_infeasible
from gaexp.results.tables import RowRole
from gaexp.store.records import TrialResult

ROLE_STYLES: dict[RowRole, str] = {
    "leader": "bold",
    "baseline": "muted",
    "failed": "error",
    "plain": "",
}
TRIAL_STATE_SYMBOLS = {
    "done": ("■", "success"),
    "pending": ("·", "muted"),
    "infeasible": ("□", "warning"),
    "cancelled": ("-", "warning"),
    "in progress": ("▸", "primary"),
    "diverged": ("↑", "error"),
    "failed": ("✗", "error"),
}
"""Symbol and style by state. A cell for several trials shows the state that is listed last."""
MAX_FULL_NAME_LENGTH = 24
REDUNDANT_KEY_PATTERN = re.compile(r"(?<=[\[,])[\w.]+=(?!true\b|false\b|none\b)(?=[^\W\d])")


def shorten_arm_name(name: str) -> str:
    """In a long `name`, omit the keys whose values are identifiers: sga[gray,rate=0.1]."""
    return name if len(name) <= MAX_FULL_NAME_LENGTH else REDUNDANT_KEY_PATTERN.sub("", name)


def get_display_state(result: TrialResult) -> str:
    """Return a key of `TRIAL_STATE_SYMBOLS`."""
    if result.state == "pending" and result.progress:
        return "in progress"
    return "infeasible" if is_infeasible(result) else result.state


def format_trial_state(result: TrialResult) -> Text:
    symbol, style = TRIAL_STATE_SYMBOLS[state := get_display_state(result)]
    return Text(f"{symbol} {state}", style)


def highlight_gax(source_text: str) -> Text:
    text = Text(source_text)
    for start, end, role in iter_highlights(source_text):
        text.stylize(f"gax.{role}", start, end)
    return text


def render_markdown(markdown: str) -> Markdown:
    return Markdown(markdown, code_theme="ansi_dark", hyperlinks=False)
