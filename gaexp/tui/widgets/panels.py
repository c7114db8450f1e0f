"""Bordered panels for text and charts, and the container that switches between panels."""

from collections.abc import Callable
from functools import partial

from rich.console import Group, RenderableType
from rich.segment import Segment
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container, Vertical, VerticalScroll
from textual.content import Content
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Static

from gaexp.tui.job_runner import LatestJobRunner
from gaexp.tui.themes import Palette
from gaexp.tui.widgets.bars import TabBar

type Painter = Callable[[Size, Palette], list[Text]]
"""Returns the lines of a chart of the given size."""


def set_title(panel: Widget, title: str, subtitle: str = "") -> None:
    """Set the border titles as plain text, since names from a spec must not be parsed as markup."""
    markups = (Content(title).markup, Content(subtitle).markup)
    if markups != (panel.border_title or "", panel.border_subtitle or ""):  # avoids a full repaint
        panel.border_title, panel.border_subtitle = Content(title), Content(subtitle)


class TextPanel(VerticalScroll):
    ALLOW_MAXIMIZE = True

    def __init__(self, name: str, *, id: str) -> None:  # noqa: A002
        super().__init__(name=name, id=id, classes="panel")
        self._body = Static(markup=False)
        self._renderables: tuple[RenderableType, ...] = ()
        set_title(self, name)

    def compose(self) -> ComposeResult:
        yield self._body

    def set_content(self, *renderables: RenderableType) -> None:
        if renderables != self._renderables:
            self._renderables = renderables
            self._body.update(Group(*renderables))  # in a Group, Rich resolves the named styles


class ChartPanel(Widget, can_focus=True):
    """Shows the output of a `Painter`, which it calls in a worker thread with its current size."""

    def __init__(self, name: str, *, id: str) -> None:  # noqa: A002
        super().__init__(name=name, id=id, classes="panel")
        self._painter: Painter = lambda size, palette: []
        self._lines: list[list[Segment]] = []
        self._draw_runner = LatestJobRunner(self, self._set_lines)
        set_title(self, name)

    def set_chart(self, painter: Painter, title: str = "", subtitle: str = "") -> None:
        set_title(self, title, subtitle)
        self._painter = painter
        self._schedule_draw()

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._schedule_draw())

    def on_resize(self) -> None:
        self._schedule_draw()

    def on_show(self) -> None:
        self._schedule_draw()

    def _schedule_draw(self) -> None:
        if self.size.area:
            palette = Palette.from_theme(self.app.current_theme)
            self._draw_runner.submit(partial(self._draw_lines, self.size, palette))

    def _draw_lines(self, size: Size, palette: Palette) -> list[list[Segment]]:
        lines = self._painter(size, palette)
        return [list(Text.assemble(line).render(self.app.console)) for line in lines]

    def _set_lines(self, lines: list[list[Segment]]) -> None:
        """Repaint only the lines that changed, which are few in a live plot."""
        previous, self._lines = self._lines, lines
        for y in range(max(len(previous), len(lines))):
            if previous[y : y + 1] != lines[y : y + 1]:
                self.refresh(Region(0, y, self.size.width, 1))

    def render_line(self, y: int) -> Strip:
        strip = Strip(self._lines[y] if y < len(self._lines) else [])
        return strip.adjust_cell_length(self.size.width).apply_style(self.rich_style)


class PanelSwitcher(Vertical):
    """Shows `panels` side by side, or in a small terminal as tabs labeled with their names.

    The style sheet selects the mode, by hiding every `.switchable` panel that is not `.-active`.
    """

    def __init__(self, *panels: Widget, id: str) -> None:  # noqa: A002
        super().__init__(id=id)
        self._panels = {str(panel.name): panel.add_class("switchable") for panel in panels}
        self._tab_bar = TabBar()
        self._selected_name = next(iter(self._panels))

    def compose(self) -> ComposeResult:
        yield from (self._tab_bar, Container(*self._panels.values()))

    def on_mount(self) -> None:
        self._update_tabs()

    @property
    def is_tabbed(self) -> bool:
        return self.display and self._tab_bar.display and len(self._tab_bar.labels) > 1

    def select_panel(self, panel: Widget) -> None:
        self._selected_name = str(panel.name)
        self._update_tabs()

    def select_next_panel(self) -> None:
        names = list(self._tab_bar.labels)
        self.select_panel(self._panels[names[(names.index(self._tab_bar.active) + 1) % len(names)]])

    def set_available(self, panel: Widget, is_available: bool) -> None:
        """Show `panel` and its tab, or hide both."""
        if panel.has_class("-empty") == is_available:
            panel.set_class(not is_available, "-empty")
            self._update_tabs()

    def on_tab_bar_clicked(self, event: TabBar.Clicked) -> None:
        event.stop()
        self.select_panel(self._panels[event.name])

    def _update_tabs(self) -> None:
        names = [name for name, panel in self._panels.items() if not panel.has_class("-empty")]
        self._tab_bar.labels = {name: name for name in names}
        self.refresh_bindings()
        self._tab_bar.active = self._selected_name if self._selected_name in names else names[0]
        for name, panel in self._panels.items():
            panel.set_class(name == self._tab_bar.active, "-active")
