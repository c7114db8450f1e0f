"""One-line bars: tab labels, and the footer with the key bindings."""

from collections.abc import Mapping
from dataclasses import dataclass

from rich.style import Style
from rich.text import Text
from textual.binding import Binding
from textual.message import Message
from textual.reactive import reactive
from textual.widget import Widget


class TabBar(Widget):
    """Unlike Textual's `Tabs`, it is one line high and never takes the focus."""

    ALLOW_SELECT = False
    COMPONENT_CLASSES = {"tabs--active", "tabs--inactive"}  # noqa: RUF012

    labels: reactive[Mapping[str, str]] = reactive({}, layout=True)
    active = reactive("")

    @dataclass
    class Clicked(Message):
        name: str

    def on_mount(self) -> None:
        self.auto_links = False

    def render(self) -> Text:
        line = Text(no_wrap=True, end="")
        for name, label in self.labels.items():
            component_class = "tabs--active" if name == self.active else "tabs--inactive"
            click_style = Style.from_meta({"@click": f"click_tab({name!r})"})
            line.append(f" {label} ", self.get_component_rich_style(component_class) + click_style)
        return line

    def action_click_tab(self, name: str) -> None:
        self.post_message(self.Clicked(name))


class KeyBar(Widget):
    """The footer as one line of text. Textual's remounts a widget per key when the focus moves."""

    ALLOW_SELECT = False

    def on_mount(self) -> None:
        self.auto_links = False
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def render(self) -> Text:
        bindings_by_action: dict[str, tuple[str, Binding]] = {}
        for key, active in self.screen.active_bindings.items():
            if active.binding.show:
                bindings_by_action.setdefault(active.binding.action, (key, active.binding))
        items = [
            Text.assemble(
                (self.app.get_key_display(binding), "key"),
                f" {binding.description}",
                style=Style.from_meta({"@click": f"app.simulate_key({key!r})"}),
            )
            for key, binding in bindings_by_action.values()
        ]
        gap = 2 if sum(item.cell_len + 2 for item in items) - 2 <= self.size.width else 1
        while items and sum(item.cell_len + gap for item in items) - gap > self.size.width:
            items.pop()
        return Text(" " * gap).join(items)
