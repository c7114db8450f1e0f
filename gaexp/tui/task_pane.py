"""The base class of the Watch and Compare tabs, which show one task of a run at a time."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.widgets import Static

from gaexp.store.records import Plan, PlannedTask
from gaexp.tui.runs.snapshot import RunSnapshot
from gaexp.tui.widgets.dialogs import SelectDialog


class TaskPane(Container):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("t", "next_task", "Task", tooltip="Show the next dataset or problem"),
        Binding("T", "select_task", "Select task", False, tooltip="Select a task from a list"),
        Binding("l", "toggle_log('y')", "Log", tooltip="Toggle the log scale of y axes"),
        Binding("L", "toggle_log('x')", "Log x", False, tooltip="Toggle the log scale of x axes"),
    ]

    def __init__(self, *, id: str) -> None:  # noqa: A002
        super().__init__(id=id, classes="-no-content")
        self.snapshot = RunSnapshot()
        self.log_axes = frozenset({"y"})
        self.placeholder = Static(classes="placeholder", markup=False)
        self._task_name = ""

    @property
    def plan(self) -> Plan | None:
        return self.snapshot.run.plan if self.snapshot.run else None

    @property
    def tasks(self) -> Sequence[PlannedTask]:
        return self.plan.tasks if self.plan else ()

    @property
    def task_index(self) -> int:
        return next((i for i, task in enumerate(self.tasks) if task.name == self._task_name), 0)

    @property
    def title_suffix(self) -> str:
        return f" (task {self.task_index + 1} of {len(self.tasks)})" if self.tasks[1:] else ""

    def update_content(self) -> None:
        raise NotImplementedError

    def focus_content(self) -> None:
        raise NotImplementedError

    def show_placeholder(self, message: str) -> None:
        """Show `message` instead of the panels."""
        self.placeholder.update(message)
        if self.has_focus_within:  # Textual would move the focus to the sidebar, and leave it there
            self.screen.set_focus(None)
        self.add_class("-no-content")

    def show_panels(self) -> None:
        if self.has_class("-no-content"):
            self.remove_class("-no-content")
            if self.display and self.screen.focused is None:
                self.focus_content()
                self.call_after_refresh(self._restore_focus)
            self.refresh_bindings()

    def _restore_focus(self) -> None:
        """A panel can process an earlier Hide event after it is focused, and lose the focus."""
        if self.display and not self.has_focus_within:
            self.focus_content()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("next_task", "select_task"):
            return len(self.tasks) > 1
        return self.plan is not None

    def action_next_task(self) -> None:
        self._task_name = self.tasks[(self.task_index + 1) % len(self.tasks)].name
        self.update_content()

    @work
    async def action_select_task(self) -> None:
        options = {task.name: Text(task.name) for task in self.tasks}
        if name := await self.app.push_screen_wait(SelectDialog("Tasks", "", options)):
            self._task_name = name
            self.update_content()

    def action_toggle_log(self, axis: str) -> None:
        self.log_axes ^= {axis}
        self.update_content()
