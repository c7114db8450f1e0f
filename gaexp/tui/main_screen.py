"""The main screen: the current spec and tab, and the actions that start and stop runs.

It is painted before NumPy is imported. Its lazy imports, and those of the header, sidebar and
editor, must not be used until `_load_services` has imported their modules in a thread.
A dataclass field's annotation counts as a use.
"""

import asyncio
import gc
from pathlib import Path
from typing import ClassVar, Protocol, cast

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.reactive import Reactive
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import ContentSwitcher

from gaexp.exceptions import Refusal
from gaexp.tui.editor.pane import EditorPane
from gaexp.tui.navigation import TABS, Header, Sidebar
from gaexp.tui.project import Project
from gaexp.tui.widgets.bars import KeyBar, TabBar
from gaexp.tui.widgets.dialogs import ErrorDialog, SelectDialog, request_confirmation
from gaexp.tui.widgets.panels import PanelSwitcher
lazy from gaexp.store.locking import RunCommand
lazy from gaexp.tui.deferred import DeferredServices
lazy from gaexp.tui.monitor.pane import ArmCancelled
lazy from gaexp.tui.new_spec_pane import SpecCreated
lazy from gaexp.tui.runs.snapshot import RunSnapshot, iter_notifications
lazy from gaexp.tui.runs.tracking import RunChanged, SpecsListed

FULL_LAYOUT_MIN_WIDTH, FULL_LAYOUT_MIN_HEIGHT = 130, 34


class Pane(Protocol):
    def focus_content(self) -> None: ...


class MainScreen(Screen[None]):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+r", "run", "Run", tooltip="Save, and run the trials that are not stored"),
        Binding("ctrl+r", "resume", "Resume", tooltip="Resume the paused run"),
        Binding("ctrl+t", "pause", "Pause", tooltip="Stop the run, and keep its checkpoints"),
        Binding("ctrl+g", "cancel", "Cancel", tooltip="Cancel the unfinished trials"),
        Binding("f9", "recompute", "Recompute", False, tooltip="Run the stored trials again"),
        Binding("f6", "next_panel", "Panel", priority=True, tooltip="Show the next panel"),
        Binding("v", "next_panel", show=False),
        Binding("f10,z", "zoom", "Zoom", False, tooltip="Maximize or restore the focused panel"),
        Binding("ctrl+o", "select_spec", "Open", False, tooltip="Open a spec in this directory"),
        Binding("ctrl+n", "show_tab('new-spec')", "New", False, tooltip="Create a spec"),
        Binding("ctrl+b", "toggle_sidebar", "Sidebar", False, tooltip="Show or hide the spec list"),
        *(
            Binding(f"{key},{digit}", f"show_tab('{tab}')", label, False, tooltip="Show the tab")
            for digit, (tab, (key, label)) in enumerate(TABS.items(), 1)
        ),
    ]
    # With repaint=True, each change of tab first repaints the whole of the previous tab.
    focused: Reactive[Widget | None] = Reactive(None, repaint=False)

    def __init__(self, project: Project) -> None:
        super().__init__(id="_default")
        self._project, self.spec_paths = project, project.list_specs()
        self._current_path: Path | None = None
        self._snapshots: dict[Path, RunSnapshot] = {}
        self._services: DeferredServices | None = None
        self._services_loaded = asyncio.Event()
        self._header, self._sidebar, self._editor_pane = Header(), Sidebar(), EditorPane()
        self._panes = ContentSwitcher(self._editor_pane)

    def compose(self) -> ComposeResult:
        yield from (self._header, Horizontal(self._sidebar, self._panes), KeyBar())

    async def on_mount(self) -> None:
        if path := self._project.initial_spec or next(iter(self.spec_paths), None):
            await self.open_spec(path)
        self.call_after_refresh(self._load_services)

    def on_resize(self) -> None:
        width, height = self.size
        self.set_class(width < FULL_LAYOUT_MIN_WIDTH or height < FULL_LAYOUT_MIN_HEIGHT, "-small")
        self.refresh_bindings()

    @work
    async def _load_services(self) -> None:
        await asyncio.to_thread(lambda: DeferredServices)  # resolves the lazy import
        services = DeferredServices(self._project, self)
        for pane in services.panes:
            await self._panes.add_content(pane)
        gc.freeze()  # a full collection over all imported objects would delay key presses
        self._services = services
        self._services_loaded.set()
        self._editor_pane.set_language_service(services.language_service)
        services.poller.set_current_spec(self._current_path)
        if self._current_path is None:
            self._show_tab("new-spec")
        await services.poller.poll_forever()

    # Navigation

    async def open_spec(self, path: Path, move_focus: bool = True) -> None:
        try:
            await self._editor_pane.open_spec(self._project.get_spec_config(path))
        except Refusal as error:
            self.notify(error.message, severity="error", markup=False)
            return
        self._current_path = self._sidebar.selected_key = path
        if self._services:
            self._services.poller.set_current_spec(path)
        tab = self._panes.current
        self._show_tab(tab if tab in ("monitor", "compare") else "editor", move_focus)

    def _show_tab(self, tab: str, move_focus: bool = True) -> None:
        self.minimize()
        self._panes.current = self._header.tab_bar.active = tab
        self._update_widgets()
        if move_focus:
            self.set_focus(None)
            cast(Pane, self._panes.visible_content).focus_content()
        self.refresh_bindings()

    @on(EditorPane.Edited)
    def _update_widgets(self) -> None:
        unsaved_paths = {editor.spec.path for editor in self._editor_pane.modified_editors}
        paths = {*self.spec_paths, *unsaved_paths}
        self._sidebar.update_specs(paths, self._snapshots, unsaved_paths)
        if path := self._current_path:
            snapshot = self._snapshots.get(path)
            self._header.update_status(path, snapshot)
            if self._services and self._panes.current == "monitor":
                self._services.monitor_pane.show_run(snapshot or RunSnapshot())
            if self._services and self._panes.current == "compare":
                spec = self._project.get_spec_config(path)
                self._services.compare_pane.show_run(spec, snapshot or RunSnapshot())

    def on_run_changed(self, event: RunChanged) -> None:
        path, current, previous = event.path, event.snapshot, self._snapshots.get(event.path)
        self._snapshots[path] = current
        for message, severity in iter_notifications(previous or current, current):
            self.notify(message, title=path.name, severity=severity, markup=False)
        if previous and previous.is_active and current.error:
            self.app.push_screen(ErrorDialog(path.name, current.error, classes="-wide"))
        if path == self._current_path and (previous is None or previous.phase != current.phase):
            self.refresh_bindings()
            is_idle = self._panes.current == "editor" and not self._editor_pane.modified_editors
            if previous is None and current.is_active and is_idle:
                self._show_tab("monitor")
        self._update_widgets()

    def on_specs_listed(self, event: SpecsListed) -> None:
        if event.paths != self.spec_paths:
            self.spec_paths = event.paths
            self._update_widgets()

    async def on_spec_created(self, event: SpecCreated) -> None:
        self.spec_paths = self._project.list_specs()
        await self.open_spec(event.path)

    def on_tab_bar_clicked(self, event: TabBar.Clicked) -> None:
        self.action_show_tab(event.name)

    @on(Sidebar.CursorMoved, "#specs")
    @on(Sidebar.RowSelected, "#specs")
    async def _open_sidebar_spec(self, event: Sidebar.CursorMoved | Sidebar.RowSelected) -> None:
        if row := self._sidebar.current_row:
            await self.open_spec(row.path, move_focus=isinstance(event, Sidebar.RowSelected))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "next_panel":
            return self._find_tabbed_switcher() is not None
        snapshot = self._snapshots.get(self._current_path or Path())
        is_active = bool(snapshot and snapshot.is_active)
        is_resumable = bool(snapshot and snapshot.is_resumable)
        can_start = self._current_path is not None and not is_active
        return {
            "run": can_start and not is_resumable,
            "resume": is_resumable,
            "recompute": can_start,
            "pause": is_active,
            "cancel": is_active,
            "select_spec": bool(self.spec_paths),
        }.get(action, True)

    def _find_tabbed_switcher(self) -> PanelSwitcher | None:
        """Return the current tab's switcher, if it shows one panel at a time."""
        pane = self._panes.visible_content
        switchers = pane.query(PanelSwitcher) if pane else ()
        return next((switcher for switcher in switchers if switcher.is_tabbed), None)

    @work
    async def action_show_tab(self, tab: str) -> None:
        await self._services_loaded.wait()
        self._show_tab(tab if self._current_path or tab == "catalog" else "new-spec")

    def action_next_panel(self) -> None:
        if switcher := self._find_tabbed_switcher():
            switcher.select_next_panel()

    def action_zoom(self) -> None:
        if self.maximized:
            self.minimize()
        elif self.focused:
            self.maximize(self.focused, container=False)

    def action_toggle_sidebar(self) -> None:
        self._sidebar.display = not self._sidebar.display
        if self._sidebar.display:
            self._sidebar.focus()

    @work
    async def action_select_spec(self) -> None:
        dialog = SelectDialog("Open a spec", "", self._sidebar.build_options())
        if name := await self.app.push_screen_wait(dialog):
            await self.open_spec(self._project.directory / name)

    # Runs

    @work(group="start_run", exclusive=True)
    async def action_run(self, fresh: bool = False) -> None:
        await self._services_loaded.wait()
        path = self._current_path
        if not (self._services and path and await self._editor_pane.save_spec()):
            return
        if not await self._editor_pane.validate_spec():
            self._show_tab("editor")
            self._editor_pane.action_next_diagnostic()
            self.notify("Fix the errors first.", severity="warning")
            return
        try:
            await self._services.poller.start_run(path, fresh)
        except Refusal as error:
            self.app.push_screen(ErrorDialog("Not started", str(error)))
        else:
            self._show_tab("monitor")

    def action_resume(self) -> None:
        self.action_run()

    @work
    async def action_recompute(self) -> None:
        message = "Recompute every trial? Each stored result is kept until its new one is stored."
        if await request_confirmation(self.app, "Recompute", message):
            self.action_run(fresh=True)

    def action_pause(self) -> None:
        self._send_command("pause")

    @work
    async def action_cancel(self) -> None:
        message = "Cancel the unfinished trials? Finished trials are kept."
        if await request_confirmation(self.app, "Cancel the run", message):
            self._send_command("cancel")

    def on_arm_cancelled(self, event: ArmCancelled) -> None:
        self._send_command("cancel", event.arm_name)

    def _send_command(self, command: RunCommand, arm_name: str = "") -> None:
        if self._services and self._current_path:
            self._services.poller.send_command(self._current_path, command, arm_name)

    @work
    async def request_exit(self) -> None:
        if await self._editor_pane.resolve_unsaved_changes():
            names = ", ".join(path.name for path, run in self._snapshots.items() if run.is_active)
            self.app.exit(names and f"Still running: {names}. Open gaexp again to watch or pause.")
