"""The completion popup, and the container that connects it to an editor."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.geometry import Offset
from textual.message import Message
from textual.widgets import OptionList, TextArea

from gaexp.tui.editor.spec_editor import SpecEditor
from gaexp.tui.job_runner import LatestJobRunner
lazy from gaexp.language_service.completion import Completion
lazy from gaexp.tui.editor.language_service import CursorInfo, LanguageService

MAX_COMPLETIONS = 100


class CompletionList(OptionList, can_focus=False):
    """The editor keeps the focus, and forwards keys to this list."""

    def __init__(self) -> None:
        super().__init__(compact=True)
        self._completions: Sequence[Completion] = ()
        self.display = False

    @property
    def current_completion(self) -> Completion | None:
        return self._completions[self.highlighted or 0] if self.display else None

    def show_completions(self, completions: Sequence[Completion], screen_offset: Offset) -> None:
        self._completions = items = completions[:MAX_COMPLETIONS]
        self.display = True
        width = max(len(item.label) for item in items) + 2
        self.set_options(
            Text.assemble((item.label.ljust(width), "bold"), (item.detail, "dim")) for item in items
        )
        self.highlighted = 0
        self.absolute_offset = screen_offset
        self.refresh(layout=True)


class EditorContainer(Container):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(
            "ctrl+space,ctrl+@",
            "complete",
            "Complete",
            False,
            key_display="^space",
            tooltip="Show the completions at the cursor",
        ),
    ]

    @dataclass
    class HelpChanged(Message):
        markdown: str

    def __init__(self, editor: SpecEditor) -> None:
        super().__init__()
        self.editor, self._popup = editor, CompletionList()
        editor.key_interceptor = self._handle_popup_key
        self._service: LanguageService | None = None
        self._query_runner = LatestJobRunner(self, self._show_cursor_info)
        self._last_text, self._last_offset = editor.text, 0
        self._popup_text = ""
        """The editor text for which the popup's completions were computed."""
        self._is_completing = False

    def compose(self) -> ComposeResult:
        yield from (self.editor, self._popup)

    def set_language_service(self, service: LanguageService) -> None:
        self._service = service
        self.editor.set_highlighter(service.highlight_line)

    @on(TextArea.Changed)
    @on(TextArea.SelectionChanged)
    def _track_cursor(self) -> None:
        """Typing an identifier opens the popup, and any other cursor movement closes it."""
        text, offset = self.editor.text, self.editor.cursor_offset
        if (text, offset) == (self._last_text, self._last_offset):
            return
        length_change, offset_change = len(text) - len(self._last_text), offset - self._last_offset
        self._last_text, self._last_offset = text, offset
        typed = text[max(0, offset - 2) : offset]
        is_trigger = typed[-1:].isalnum() or typed.endswith(("_", "`", "= "))
        is_backspace = length_change == -1 and self._is_completing
        self._request_cursor_info(
            is_trigger and (0 < length_change == offset_change or is_backspace)
        )

    def _request_cursor_info(self, include_completions: bool) -> None:
        self._is_completing = include_completions
        if not include_completions:
            self._popup.display = False
        if self._service:
            arguments = (self.editor.spec, self._last_text, self._last_offset, include_completions)
            self._query_runner.submit(partial(self._service.get_cursor_info, *arguments))

    def _show_cursor_info(self, info: CursorInfo) -> None:
        if info.text != self.editor.text:
            return
        completions = info.completions if self._is_completing else ()
        prefix = info.text[completions[0].start : self._last_offset] if completions else ""
        # An exact match closes the popup, so that Enter inserts a newline.
        if completions and all(completion.text != prefix for completion in completions):
            self._popup_text = info.text
            screen_offset = self.editor.cursor_screen_offset - Offset(len(prefix), 0)
            self._popup.show_completions(completions, screen_offset)
        else:
            self._popup.display = False
            self.post_message(self.HelpChanged(info.hover_markdown))

    def _handle_popup_key(self, key: str) -> bool:
        """Return whether the popup handled `key`. A popup for an outdated text handles none."""
        popup = self._popup
        if not popup.display or self._popup_text != self.editor.text:
            return False
        match key:
            case "up" | "down":
                step = 1 if key == "down" else -1
                popup.highlighted = ((popup.highlighted or 0) + step) % popup.option_count
            case "tab" | "enter":
                self._accept_completion()
            case "escape":
                self._stop_completing()
            case _:
                return False
        return True

    def on_descendant_blur(self) -> None:
        self._stop_completing()

    def on_option_list_option_highlighted(self) -> None:
        if completion := self._popup.current_completion:
            self.post_message(self.HelpChanged(completion.documentation))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        self._accept_completion()

    def action_complete(self) -> None:
        self._request_cursor_info(include_completions=True)

    def _accept_completion(self) -> None:
        if (completion := self._popup.current_completion) and self._popup_text == self.editor.text:
            start, end = map(self.editor.get_location, (completion.start, completion.end))
            self.editor.replace(completion.text, start, end, maintain_selection_offset=False)
        self._stop_completing()

    def _stop_completing(self) -> None:
        self._is_completing = self._popup.display = False
