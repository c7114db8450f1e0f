"""The Catalogue tab: every component that a spec can use, built-in or third-party."""

from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Vertical
from textual.widgets import Input

from gaexp.components.component import Component
from gaexp.components.docgen import format_component_help, list_spec_visible_kinds
from gaexp.components.registry import Registry
from gaexp.exceptions import SpecError
from gaexp.tui.formatting import render_markdown
from gaexp.tui.job_runner import LatestJobRunner
from gaexp.tui.widgets.panels import TextPanel, set_title
from gaexp.tui.widgets.table import Column, FilterInput, Table
from gaexp.utils.formatting import format_count


class CatalogPane(Container):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "filter", "Filter", tooltip="Filter the components by search terms")
    ]

    def __init__(self, get_registry: Callable[[], Registry]) -> None:
        super().__init__(id="catalog")
        self._get_registry, self._registry = get_registry, Registry()
        self._registry_loader = LatestJobRunner(self, self._set_registry)
        self._table: Table[Component] = Table(lambda c: (c.kind, c.name), id="components")
        self._filter = FilterInput(self._table)
        self._help = TextPanel("Help", id="component-help")

    def compose(self) -> ComposeResult:
        yield Vertical(self._filter, self._table)
        yield self._help

    def focus_content(self) -> None:
        self._table.focus()

    def on_show(self) -> None:
        self._registry_loader.submit(self._load_registry)

    def action_filter(self) -> None:
        self._filter.open()

    def _load_registry(self) -> Registry | SpecError:
        try:
            return self._get_registry()
        except SpecError as error:
            return error

    def _set_registry(self, result: Registry | SpecError) -> None:
        if isinstance(result, SpecError):
            self._help.set_content(Text(str(result), "error"))
        elif result is not self._registry:
            self._registry = result
            self._update_table()

    @on(Input.Changed)
    def _update_table(self) -> None:
        registry, get_provider = self._registry, self._registry.providers.__getitem__
        matches = [
            component
            for kind in list_spec_visible_kinds(registry)
            for component in registry.list_components(kind)
            if self._filter.match(kind, component.name, component.summary, get_provider(component))
        ]
        width = max((len(component.name) for component in matches), default=4)
        columns: list[Column[Component]] = [
            Column("kind", lambda c: Text(c.kind, "muted"), 12, lambda c: c.kind, is_text=True),
            Column("name", lambda c: Text(c.name, "accent"), width, lambda c: c.name, is_text=True),
            Column("plugin", get_provider, 30, get_provider, is_text=True, is_optional=True),
        ]
        self._table.set_content(columns, matches)
        set_title(self._table, "Catalogue", format_count(len(matches), "component"))
        self._update_help()

    @on(Table.CursorMoved)
    def _update_help(self) -> None:
        if (component := self._table.current_row) is None:
            self._help.set_content(Text("No component matches the filter.", "muted"))
            return
        set_title(self._help, component.name, f"from {self._registry.providers[component]}")
        self._help.set_content(render_markdown(format_component_help(component)))
        self._help.scroll_home(animate=False)
