"""The pane that creates a spec: from a data file, from an example, or empty."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.message import Message
from textual.widgets import OptionList, Static
from textual.widgets.option_list import Option

from gaexp.exceptions import SpecError
from gaexp.scaffolding.spec_generator import generate_spec, preview_table
from gaexp.scaffolding.templates import (
    copy_example,
    create_files,
    get_example_plugin,
    list_examples,
)
from gaexp.tui.project import SPEC_SUFFIX, parse_user_path
from gaexp.tui.widgets.dialogs import ErrorDialog, InputDialog, SelectDialog
from gaexp.tui.widgets.panels import set_title

DATA_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".parquet")
MAX_LISTED_FILES = 12
INTRODUCTION = (
    "A spec is a short file that names your data and the trainers to compare on it. "
    "Select a starting point, then press Ctrl+R to run the spec."
)


@dataclass
class SpecCreated(Message):
    path: Path


class NewSpecPane(Vertical):
    def __init__(self, directory: Path) -> None:
        super().__init__(id="new-spec", classes="panel")
        self._directory = directory
        self._option_list = OptionList(compact=True)
        set_title(self, "New spec", directory.name)

    def compose(self) -> ComposeResult:
        yield from (Static(INTRODUCTION), self._option_list)

    def focus_content(self) -> None:
        self._option_list.focus()

    def on_show(self) -> None:
        paths = [*self._directory.glob("[!.]*"), *self._directory.glob("data/[!.]*")]
        data_paths = sorted(
            path.relative_to(self._directory)
            for path in paths
            if path.suffix.lower() in DATA_SUFFIXES
        )
        # A session's plugins are fixed when it starts, so an example's own could not be loaded.
        titles = {n: title for n, title in list_examples().items() if not get_example_plugin(n)}
        width = max(map(len, titles), default=0) + 2
        options = [
            Option(Text("From your data", "bold"), disabled=True),
            *(Option(Text(f"  {path}"), f"data:{path}") for path in data_paths[:MAX_LISTED_FILES]),
            Option("  Another file…" if data_paths else "  A CSV or Excel file…", "data:"),
            Option(Text("\nFrom an example", "bold"), disabled=True),
            *(
                Option(Text.assemble(f"  {name:{width}}", (title, "dim")), f"example:{name}")
                for name, title in titles.items()
            ),
            Option(Text("\nFrom scratch", "bold"), disabled=True),
            Option("  An empty spec", "empty:experiment"),
        ]
        self._option_list.set_options(options).action_first()

    @work
    async def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        template, _, name = str(event.option_id).partition(":")
        try:
            if template == "data":
                await self._create_from_data(name)
            elif template == "example":
                await self._create_spec(name, partial(copy_example, name))
            else:
                await self._create_spec(name, lambda path: create_files({path: b""}))
        except SpecError as error:
            self.app.push_screen(ErrorDialog("No spec was written", str(error)))

    async def _create_from_data(self, file_name: str | None) -> None:
        """Prompt for the target and time columns, and first for `file_name` if it is empty."""
        prompt = self.app.push_screen_wait
        file_name = file_name or await prompt(
            InputDialog("Data", f"Path of the data file, relative to {self._directory}:")
        )
        if not file_name:
            return
        data_path = parse_user_path(file_name, self._directory)
        columns = (await asyncio.to_thread(preview_table, data_path)).columns
        options = {name: Text(name) for name in columns}
        target = await prompt(SelectDialog("Target", "Select the column to predict.", options))
        if target is None:
            return
        time_column: str | None = ""
        if dates := {name: options[name] for name in columns if columns[name].dtype.kind == "M"}:
            message = "For a forecast, select the column that orders the rows."
            dates[""] = Text("None: rows are independent")
            time_column = await prompt(SelectDialog("Time", message, dates))
        if time_column is not None:
            write_spec = partial(generate_spec, data_path, target, time_column or None)
            await self._create_spec(data_path.stem, write_spec)

    async def _create_spec(self, default_stem: str, write_spec: Callable[[Path], object]) -> None:
        dialog = InputDialog("New spec", "File name:", default_stem + SPEC_SUFFIX)
        if name := await self.app.push_screen_wait(dialog):
            path = self._directory / (Path(name).name.removesuffix(SPEC_SUFFIX) + SPEC_SUFFIX)
            await asyncio.to_thread(write_spec, path)
            self.post_message(SpecCreated(path))
