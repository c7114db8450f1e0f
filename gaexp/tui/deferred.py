"""The panes and services that need NumPy and the plugins, imported after the first paint."""

from textual.message_pump import MessagePump

from gaexp.tui.catalog_pane import CatalogPane
from gaexp.tui.compare.pane import ComparePane
from gaexp.tui.editor.language_service import LanguageService
from gaexp.tui.monitor.pane import MonitorPane
from gaexp.tui.new_spec_pane import NewSpecPane
from gaexp.tui.project import Project
from gaexp.tui.runs.tracking import ProjectPoller


class DeferredServices:
    def __init__(self, project: Project, listener: MessagePump) -> None:
        self.language_service = LanguageService(project.plugins)
        self.poller = ProjectPoller(project, listener)
        self.monitor_pane = MonitorPane()
        self.compare_pane = ComparePane(self.language_service.get_registry)
        catalog_pane = CatalogPane(self.language_service.get_registry)
        new_spec_pane = NewSpecPane(project.directory)
        self.panes = (self.monitor_pane, self.compare_pane, catalog_pane, new_spec_pane)
