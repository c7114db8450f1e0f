"""The text area for one spec, and its synchronization with the file on disk."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.widgets import TextArea
from textual.widgets.text_area import Document, Location

from gaexp.diagnostics import Diagnostic
from gaexp.exceptions import Refusal
from gaexp.tui.project import SpecConfig
from gaexp.tui.user_state import load_state, save_state
from gaexp.tui.widgets.dialogs import ButtonDialog, ErrorDialog
from gaexp.utils.file_utils import overwrite_text, read_text
from gaexp.utils.limits import MAX_SPEC_BYTES

INDENT_WIDTH = 2
KEY_ACTIONS = {b.key: b.action for b in Binding.make_bindings(TextArea.BINDINGS)} | {
    "enter": "insert_newline"
}


class SpecFile:
    """A spec's file, and the autosaved copy of unsaved edits. Raises `Refusal` if unreadable."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.saved_text = read_text(path, max_bytes=MAX_SPEC_BYTES)
        """The version of the file that the edits are based on."""
        self._state_key = f"draft of {path}"
        self._autosave: object = None
        self._mtime_ns: int | None = None

    def restore_text(self) -> str:
        """Return the autosaved text of an app that was killed, or else the file's text."""
        self._autosave = load_state(self._state_key)
        match self._autosave:
            case {"base": str(base), "text": str(text)} if text != self.saved_text:
                self.saved_text = base
                return text
        return self.saved_text

    def update_autosave(self, text: str) -> None:
        autosave = None if text == self.saved_text else {"base": self.saved_text, "text": text}
        if autosave != self._autosave:  # an idle app must not delete another app's autosave
            self._autosave = autosave
            save_state(self._state_key, autosave)

    def poll_mtime(self) -> bool:
        """Return whether the modification time has changed since the previous call."""
        previous = self._mtime_ns
        with suppress(OSError):
            self._mtime_ns = self.path.stat().st_mtime_ns
        return self._mtime_ns != previous

    def read_if_changed(self) -> str | None:
        """Return the file's text if it differs from `saved_text`."""
        with suppress(Refusal):
            text = read_text(self.path, max_bytes=MAX_SPEC_BYTES)
            return None if text == self.saved_text else text
        return None

    def write_text(self, text: str) -> None:
        overwrite_text(self.path, text)
        self.saved_text = text
        self.update_autosave(text)


class SpecEditor(TextArea):
    """Highlights syntax and underlines diagnostics. Raises `Refusal` if the file is unreadable."""

    def __init__(self, spec: SpecConfig) -> None:
        self.spec, self.file = spec, SpecFile(spec.path)
        self.key_interceptor: Callable[[str], bool] = lambda key: False
        """Receives each key first, and returns whether it handled the key."""
        self._highlighter: Callable[[str], Text] = Text
        self._underlines: dict[int, list[tuple[str, int, int]]] = {}
        super().__init__(
            self.file.restore_text(), show_line_numbers=True, tab_behavior="indent", classes="panel"
        )
        self.indent_width = INDENT_WIDTH
        self.cursor_blink = False
        self.highlight_cursor_line = False  # it would override that line's syntax colors

    @property
    def is_modified(self) -> bool:
        return self.text != self.file.saved_text

    @property
    def cursor_offset(self) -> int:
        return cast(Document, self.document).get_index_from_location(self.cursor_location)

    def get_location(self, offset: int) -> Location:
        return cast(Document, self.document).get_location_from_index(min(offset, len(self.text)))

    def set_highlighter(self, highlighter: Callable[[str], Text]) -> None:
        self._highlighter = highlighter
        self._invalidate_lines()

    def set_diagnostics(self, diagnostics: Sequence[Diagnostic]) -> None:
        """Underline the first line of each diagnostic's span."""
        self._underlines = {}
        for diagnostic in diagnostics:
            if span := diagnostic.span:
                row, column = self.get_location(span.start)
                # At the end of a line, the last character is underlined.
                start = max(0, min(column, len(self.document[row]) - 1))
                end = column + max(1, span.end - span.start)
                style = f"diagnostic.{diagnostic.severity}"
                self._underlines.setdefault(row, []).append((style, start, end))
        self._invalidate_lines()

    def _invalidate_lines(self) -> None:
        self.notify_style_update()  # clears the cache of rendered lines
        self.refresh()

    def get_line(self, line_index: int) -> Text:
        line = self._highlighter(self.document.get_line(line_index))
        line.end, line.no_wrap = "", True
        for style, start, end in self._underlines.get(line_index, ()):
            line.stylize(style, start, end)
        return line

    async def on_key(self, event: events.Key) -> None:
        """Run editing actions at once. Bindings are queued, so later characters would go first."""
        if not self.key_interceptor(event.key):
            if event.key not in KEY_ACTIONS:
                return
            if not await self.app.run_action(KEY_ACTIONS[event.key], self):
                return
        event.stop()
        event.prevent_default()

    def action_insert_newline(self) -> None:
        start, end = sorted(self.selection)
        prefix = self.document[start[0]][: start[1]]
        opens_block = prefix.rstrip().endswith(("{", "["))
        indent = re.split(r"\S", prefix)[0] + " " * INDENT_WIDTH * opens_block
        self.replace(f"\n{indent}", start, end, maintain_selection_offset=False)

    def replace_text(self, text: str) -> None:
        """Replace the whole text, as a single undo step."""
        cursor = self.cursor_location
        self.history.checkpoint()
        self.replace(text, (0, 0), self.document.end)
        self.move_cursor(cursor)

    def _reload_file(self, disk_text: str) -> None:
        self.file.saved_text = disk_text
        self.replace_text(disk_text)

    def sync_with_disk(self) -> None:
        """Reload the file if another program changed it, or warn if that would discard edits."""
        if not self.file.poll_mtime() or (disk_text := self.file.read_if_changed()) is None:
            return
        if self.is_modified and disk_text != self.text:
            warning = f"{self.file.path.name} has changed on disk. Saving will ask what to keep."
            self.notify(warning, severity="warning", markup=False)
        else:
            self._reload_file(disk_text)

    async def save_file(self) -> bool:
        """Return whether the file now holds the editor's text. Await it in a Textual worker."""
        prompt, disk_text = self.app.push_screen_wait, self.file.read_if_changed()
        if disk_text is not None and disk_text != self.text:
            choice: str | None = "Load"
            if self.is_modified:
                message = (
                    f"Another program has changed {self.file.path.name} since you opened it.\n"
                    "Overwrite the file, or load it and discard your edits? (Ctrl+Z undoes a load.)"
                )
                dialog = ButtonDialog("Changed on disk", message, "Cancel", "Overwrite", "Load")
                choice = await prompt(dialog)
            if choice == "Load":
                self._reload_file(disk_text)
            if choice != "Overwrite":
                return not self.is_modified
        try:
            if self.is_modified or disk_text is not None or not self.file.path.exists():
                self.file.write_text(self.text)
        except Refusal as error:
            await prompt(ErrorDialog("Not saved", f"{error}\nYour text is still in the editor."))
            return False
        return True
