"""The Textual application: themes, key help and the command palette."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

from rich.segment import Segment
from rich.text import Text
from textual.app import App, SystemCommand
from textual.binding import ActiveBinding, Binding, BindingType
from textual.color import Color
from textual.filter import LineFilter
from textual.screen import Screen
from textual.worker import Worker

from gaexp.control_characters import CONTROL_CHARACTERS
from gaexp.tui.main_screen import MainScreen
from gaexp.tui.project import Project
from gaexp.tui.themes import DARK_THEME, LIGHT_THEME, Palette
from gaexp.tui.user_state import load_state, save_state
from gaexp.tui.widgets.dialogs import Dialog

LINE_CONTROL_CHARACTERS = re.compile(rf"[\t\n\r]|{CONTROL_CHARACTERS.pattern}")
GLOBAL_KEY_HELP = {
    "tab": "Focus the next panel. In the editor, press esc",
    "↑↓ jk": "Move in a table; g and G go to the first and last row",
    "mouse": "Click tabs, rows, column headers and the keys in the footer",
}


class ControlCharacterFilter(LineFilter):
    """Removes the control characters of users' text, to which the layout gave no width."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [
            s if s.text.isprintable() else s._replace(text=LINE_CONTROL_CHARACTERS.sub("", s.text))
            for s in segments
        ]


class GaexpApp(App[str]):
    """The return value of `run` is a message to print on exit."""

    TITLE = "gaexp"
    CSS_PATH: ClassVar = ["styles/common.tcss", "styles/panes.tcss"]
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("f1,question_mark", "show_help", "Help", key_display="f1", tooltip="List the keys"),
        Binding("ctrl+l", "switch_theme", "Light or dark", False, tooltip="Switch the theme"),
        Binding("ctrl+q", "quit", "Quit", priority=True, tooltip="Exit the app. Runs continue"),
        Binding("ctrl+p", "command_palette", "Palette", priority=True),
    ]

    def __init__(self, project: Project) -> None:
        super().__init__()
        self._main_screen = MainScreen(project)
        self._control_filter = ControlCharacterFilter()
        self._exit_worker: Worker[None] | None = None
        self.animation_level = "none"
        self.register_theme(DARK_THEME)
        self.register_theme(LIGHT_THEME)
        theme = LIGHT_THEME if load_state("theme") == LIGHT_THEME.name else DARK_THEME
        self.theme = theme.name
        self.console.push_theme(Palette.from_theme(theme).to_rich_theme())

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [self._control_filter, *super().get_line_filters()]

    def get_default_screen(self) -> Screen[Any]:
        return self._main_screen

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for key, (node, binding, _, tooltip) in self._iter_documented_bindings(screen):
            run_action = partial(self.run_action, binding.action, node)
            yield SystemCommand(binding.description, f"{tooltip} ({key})", run_action)
        for path in self._main_screen.spec_paths:
            open_spec = partial(self._main_screen.open_spec, path)
            yield SystemCommand(f"Open {path.name}", "A spec in this directory", open_spec)

    def _iter_documented_bindings(self, screen: Screen[Any]) -> Iterator[tuple[str, ActiveBinding]]:
        """Yield each enabled action that has a tooltip, with its key, nearest the focus first."""
        seen_actions = set()
        for active in screen.active_bindings.values():
            if active.enabled and active.tooltip and active.binding.action not in seen_actions:
                seen_actions.add(active.binding.action)
                yield self.get_key_display(active.binding), active

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in ("show_help", "command_palette") or self.screen is self._main_screen

    def action_show_help(self) -> None:
        bindings = self._iter_documented_bindings(self.screen)
        rows = [(key, active.binding.description, active.tooltip) for key, active in bindings]
        rows += [(key, "", tooltip) for key, tooltip in GLOBAL_KEY_HELP.items()]
        key_width, name_width = (max(len(row[index]) for row in rows) + 2 for index in (0, 1))
        help_text = Text("\n").join(
            Text.assemble(
                (key.ljust(key_width), "key"), name and name.ljust(name_width), (tooltip, "muted")
            )
            for key, name, tooltip in rows
        )
        self.push_screen(Dialog("Key bindings", help_text, classes="-wide"))

    def action_switch_theme(self) -> None:
        theme = LIGHT_THEME if self.current_theme.dark else DARK_THEME
        self.console.pop_theme()
        self.console.push_theme(Palette.from_theme(theme).to_rich_theme())
        self.theme = theme.name
        save_state("theme", theme.name)

    async def action_quit(self) -> None:
        if self._exit_worker is None or self._exit_worker.is_finished:
            self._exit_worker = self._main_screen.request_exit()
