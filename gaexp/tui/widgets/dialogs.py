"""Modal dialogs. Escape dismisses each with the result None."""

from collections.abc import Mapping
from typing import Any, ClassVar

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Button, Input, OptionList, Static
from textual.widgets.option_list import Option

from gaexp.tui.widgets.panels import set_title


class Dialog(ModalScreen[str | None]):
    """A message with a Close button. Subclasses override `compose_controls`."""

    AUTO_FOCUS = "Button, Input, OptionList"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", "Close"),
        Binding("left", "app.focus_previous", show=False),
        Binding("right", "app.focus_next", show=False),
        Binding("up", "scroll_text(-1)", show=False),
        Binding("down", "scroll_text(1)", show=False),
        Binding("pageup", "scroll_text(-10)", show=False),
        Binding("pagedown", "scroll_text(10)", show=False),
    ]

    def __init__(self, heading: str, message: str | Text = "", *, classes: str = "") -> None:
        super().__init__(classes=classes)
        self._heading, self._message = heading, message

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog") as frame:
            set_title(frame, self._heading, "esc closes")
            if self._message:
                yield VerticalScroll(Static(self._message, markup=False), can_focus=False)
            yield from self.compose_controls()

    def compose_controls(self) -> ComposeResult:
        yield Horizontal(Button("Close", compact=True), id="buttons")

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.name)

    def action_scroll_text(self, line_count: int) -> None:
        for container in self.query(VerticalScroll):
            container.scroll_relative(y=line_count, animate=False)


class ErrorDialog(Dialog):
    """A message with a border in the error color."""


class ButtonDialog(Dialog):
    """Returns one of the button `labels`. The first letter of each is its shortcut key."""

    def __init__(self, heading: str, message: str | Text, *labels: str) -> None:
        super().__init__(heading, message)
        self._labels = labels

    def compose_controls(self) -> ComposeResult:
        with Horizontal(id="buttons"):
            for label in self._labels:
                text = Text.assemble((label[0], "underline"), label[1:])
                yield Button(text, name=label, compact=True)

    def on_key(self, event: events.Key) -> None:
        for label in self._labels:
            if event.key.lower() == label[0].lower():
                event.stop()
                self.dismiss(label)


async def request_confirmation(app: App[Any], heading: str, message: str) -> bool:
    """Must be awaited in a Textual worker."""
    return await app.push_screen_wait(ButtonDialog(heading, message, "Yes", "No")) == "Yes"


class InputDialog(Dialog):
    """Returns a non-empty line of text."""

    def __init__(self, heading: str, message: str, default: str = "") -> None:
        super().__init__(heading, message)
        self._default = default

    def compose_controls(self) -> ComposeResult:
        yield Input(self._default, compact=True, select_on_focus=False)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if value := event.value.strip():
            self.dismiss(value)


class SelectDialog(Dialog):
    """Returns the key of one of the `options`."""

    def __init__(self, heading: str, message: str, options: Mapping[str, Text]) -> None:
        super().__init__(heading, message)
        self._options = options

    def compose_controls(self) -> ComposeResult:
        yield OptionList(*map(Option, self._options.values()), markup=False, compact=True)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(list(self._options)[event.option_index])
