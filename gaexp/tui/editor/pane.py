"""The Write tab's pane. Each open spec has its own editor, with its cursor and undo history."""

import asyncio
from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.console import Group
from rich.padding import Padding
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.message import Message
from textual.timer import Timer
from textual.widgets import OptionList

from gaexp.diagnostics import Diagnostic, Source
from gaexp.exceptions import SpecError
from gaexp.tui.editor.completion import EditorContainer
from gaexp.tui.editor.spec_editor import SpecEditor
from gaexp.tui.job_runner import LatestJobRunner
from gaexp.tui.project import SpecConfig
from gaexp.tui.widgets.dialogs import ButtonDialog
from gaexp.tui.widgets.panels import PanelSwitcher, TextPanel, set_title
lazy from gaexp.tui.editor.language_service import CheckResult, LanguageService

DEBOUNCE_SECONDS = 0.25
FILE_POLL_SECONDS = 1.0
MAX_LISTED_DIAGNOSTICS = 100
HELP_PLACEHOLDER = Text("Put the cursor on a component, a setting or a column.", "muted")


class EditorPane(Container):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s", "save", "Save", tooltip="Write the spec to its file"),
        Binding("f7", "format", "Format", False, priority=True, tooltip="Reformat the spec"),
        Binding("f8", "next_diagnostic", "Next error", False, tooltip="Go to the next diagnostic"),
    ]

    class Edited(Message):
        """The set of specs with unsaved changes may have changed."""

    def __init__(self) -> None:
        super().__init__(id="editor")
        self._containers: dict[Path, EditorContainer] = {}
        self._editor: SpecEditor | None = None
        self._service: LanguageService | None = None
        self._check_result: CheckResult | None = None
        self._check_runner = LatestJobRunner(self, self._show_check_result)
        self._debounce_timer: Timer | None = None
        self._diagnostics = OptionList(name="Diagnostics", id="diagnostics", classes="panel -empty")
        set_title(self._diagnostics, "Diagnostics", "f8 next")
        self._preview = TextPanel("Preview", id="preview")
        self._help = TextPanel("Help", id="help")
        panels = (self._diagnostics, self._help, self._preview)
        self._panels = PanelSwitcher(*panels, id="editor-panels")

    def compose(self) -> ComposeResult:
        yield from (Container(id="editors"), self._panels)

    def on_mount(self) -> None:
        self.set_interval(FILE_POLL_SECONDS, self._sync_with_disk)

    def _sync_with_disk(self) -> None:
        if self._editor:
            self._editor.sync_with_disk()

    @property
    def modified_editors(self) -> list[SpecEditor]:
        return [item.editor for item in self._containers.values() if item.editor.is_modified]

    async def open_spec(self, spec: SpecConfig) -> None:
        """Raises `Refusal` if the file cannot be read."""
        if spec.path not in self._containers:
            container = self._containers[spec.path] = EditorContainer(SpecEditor(spec))
            await self.query_one("#editors").mount(container)
            if self._service:
                container.set_language_service(self._service)
            if container.editor.is_modified:
                self.notify(f"Restored unsaved changes to {spec.path.name}.", markup=False)
        for path, container in self._containers.items():
            container.display = path == spec.path
        self._editor, self._check_result = self._containers[spec.path].editor, None
        self._preview.set_content(Text("Checking…", "muted"))
        self._panels.set_available(self._diagnostics, False)
        self._show_help("")
        self._update_title()
        self._start_check()

    def set_language_service(self, service: LanguageService) -> None:
        self._service = service
        for container in self._containers.values():
            container.set_language_service(service)
        self._start_check()

    def focus_content(self) -> None:
        if self._editor:
            self._editor.focus()

    async def save_spec(self) -> bool:
        is_saved = self._editor is not None and await self._editor.save_file()
        self._update_title()
        return is_saved

    async def resolve_unsaved_changes(self) -> bool:
        """Prompt to save or discard each modified spec, and return whether the app may exit."""
        discarded = []
        for editor in self.modified_editors:
            message = f"{editor.spec.path.name} has unsaved changes."
            dialog = ButtonDialog("Unsaved changes", message, "Save", "Discard", "Cancel")
            choice = await self.app.push_screen_wait(dialog)
            if choice == "Discard":
                discarded.append(editor)
            elif choice != "Save" or not await editor.save_file():
                return False
        for editor in discarded:
            editor.load_text(editor.file.saved_text)
            editor.file.update_autosave(editor.text)
        return True

    async def validate_spec(self) -> bool:
        """Return whether the text is valid.

        A failed check is repeated, since a data file or plugin may have been fixed meanwhile.
        """
        editor, result = self._editor, self._check_result
        assert editor is not None and self._service is not None
        if not (result and result.is_valid and result.source.text == editor.text):
            result = await asyncio.to_thread(self._service.check_text, editor.spec, editor.text)
            self._show_check_result(result)
        return result.is_valid

    def on_text_area_changed(self) -> None:
        self._update_title()
        if self._debounce_timer:
            self._debounce_timer.stop()
        self._debounce_timer = self.set_timer(DEBOUNCE_SECONDS, self._start_check)

    def on_editor_container_help_changed(self, event: EditorContainer.HelpChanged) -> None:
        self._show_help(event.markdown)

    def _show_help(self, markdown: str) -> None:
        content = self._service.render_markdown(markdown) if self._service and markdown else None
        self._help.set_content(content or HELP_PLACEHOLDER)
        self._panels.set_available(self._help, bool(markdown))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if self._check_result:
            self._select_diagnostic(self._check_result.diagnostics[event.option_index])

    @work
    async def action_save(self) -> None:
        await self.save_spec()

    def action_format(self) -> None:
        if (editor := self._editor) and self._service:
            source = editor.spec.create_source(editor.text)
            try:
                editor.replace_text(self._service.format_source(source))
            except SpecError:
                self.notify("Fix the syntax errors first.", severity="warning")

    def action_next_diagnostic(self) -> None:
        if self._editor and self._check_result and (local := self._check_result.local_diagnostics):
            cursor = self._editor.cursor_offset
            after_cursor = (d for d in local if d.span and d.span.start > cursor)
            self._select_diagnostic(next(after_cursor, local[0]))
        self._panels.select_panel(self._diagnostics)

    def _select_diagnostic(self, diagnostic: Diagnostic) -> None:
        editor, result = self._editor, self._check_result
        if editor and result and diagnostic.span and diagnostic in result.local_diagnostics:
            self._diagnostics.highlighted = result.diagnostics.index(diagnostic)
            editor.move_cursor(editor.get_location(diagnostic.span.start))
            editor.focus()

    def _start_check(self) -> None:
        """Autosave every editor, and check the current one in a thread."""
        for container in self._containers.values():
            container.editor.file.update_autosave(container.editor.text)
        if (editor := self._editor) and self._service:
            self._check_runner.submit(partial(self._service.check_text, editor.spec, editor.text))

    def _show_check_result(self, result: CheckResult) -> None:
        editor, source = self._editor, result.source
        if editor and (source.name, source.text) == (editor.spec.path.name, editor.text):
            self._check_result = result
            editor.set_diagnostics(result.local_diagnostics)
            listed = result.diagnostics[:MAX_LISTED_DIAGNOSTICS]
            self._diagnostics.set_options(_render_diagnostic(item, source) for item in listed)
            self._panels.set_available(self._diagnostics, bool(listed))
            placeholder = Text("No preview until the errors are fixed.", "muted")
            self._preview.set_content(*result.preview or [placeholder])
            self._update_title()

    def _update_title(self) -> None:
        editor, result = self._editor, self._check_result
        if editor:
            title = editor.spec.path.name + (" • unsaved" if editor.is_modified else "")
            set_title(editor, title, result.summary if result else "")
            editor.set_class(bool(result and not result.is_valid), "-invalid")
            self.post_message(self.Edited())


def _render_diagnostic(diagnostic: Diagnostic, source: Source) -> Group:
    location = ""
    if span := diagnostic.span:
        location = f"line {span.line}: " if span.source is source else f"{span}: "
    symbol = "✗ " if diagnostic.severity == "error" else "! "
    headline = Text.assemble((symbol + location, diagnostic.severity), diagnostic.message)
    hint = [Padding(Text(diagnostic.hint, "muted"), (0, 0, 0, 2))] if diagnostic.hint else []
    return Group(headline, *hint)
