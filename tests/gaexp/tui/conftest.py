"""Fixtures that drive the app. Tests wait for screen content, never for a fixed duration."""

import asyncio
import time
from contextlib import asynccontextmanager

import pytest

from gaexp.store import locking
from gaexp.tui.app import GaexpApp
from gaexp.tui.project import Project

TIMEOUT_SECONDS = 120  # reached only by a failing test

GATE_PLUGIN = """
import itertools, pathlib, time
import gaexp

GATE = pathlib.Path(__file__).with_name("gate")
CALLS = itertools.count()

@gaexp.function
def gated(x: float) -> float:
    '''While the gate file exists, the first 16 calls outlast a time slice and later ones block.'''
    if GATE.exists() and next(CALLS) < 16:
        time.sleep(0.1)
    else:
        while GATE.exists():
            time.sleep(0.02)
    return x * x + 1
"""
GATED_SPEC = """repeats = 2
problem bowl { variables { x = real(-5, 5) }, minimize = gated(x) }
trainer small = ga { population = 4, generations = 20 }
trainer large = ga { population = 6, generations = 20 }
"""


class AppDriver:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def screen_text(self):
        return "\n".join(strip.text for strip in self.strips)

    def find_line(self, text):
        return next((line for line in self.screen_text.splitlines() if text in line), "")

    async def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            assert self.app.is_running and self.app.return_code is None, "the app has exited"
            assert time.monotonic() < deadline, self.screen_text
            await asyncio.sleep(0.05)

    async def wait_for_text(self, *texts):
        await self.wait_until(lambda: all(text in self.screen_text for text in texts))

    async def wait_for_text_removal(self, text):
        await self.wait_until(lambda: text not in self.screen_text)

    async def press_keys(self, *keys):
        await self.pilot.press(*keys)

    async def type_text(self, text):
        await self.press_keys(*("enter" if char == "\n" else char for char in text))

    async def click_text(self, text):
        await self.wait_for_text(text)
        await self.pilot.pause()  # until the layout is stable
        line = self.find_line(text)
        await self.pilot.click(offset=(line.index(text), self.screen_text.splitlines().index(line)))


@pytest.fixture(autouse=True)
def isolated_user_state(tmp_path_factory, monkeypatch):
    directory = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("XDG_STATE_HOME", str(directory))
    monkeypatch.setattr("gaexp.tui.user_state.user_state_path", lambda name: directory / name)


@pytest.fixture
def open_app():
    """A context manager that opens the app on a spec or directory, and yields its `AppDriver`."""

    @asynccontextmanager
    async def run_app(path, size=(160, 44), notifications=False, **options):
        app = GaexpApp(Project.from_path(path, **options))
        async with app.run_test(size=size, notifications=notifications) as pilot:
            yield AppDriver(pilot)

    return run_app


class GatedSpec:
    """A spec whose run makes some progress, and then blocks until `open_gate` is called."""

    def __init__(self, write_file):
        self.path, self._gate = write_file("slow.gax", GATED_SPEC), write_file("gate", "")
        self.plugins = [write_file("gated.py", GATE_PLUGIN)]
        self.store = self.path.parent / ".gaexp" / "slow"

    def open_gate(self):
        self._gate.unlink(missing_ok=True)


@pytest.fixture
def gated_spec(write_file, tmp_path):
    spec = GatedSpec(write_file)
    yield spec
    spec.open_gate()
    for store in tmp_path.glob(".gaexp/*"):
        while locking.get_lock_owner(store):
            time.sleep(0.05)


@pytest.fixture
def wait_until():
    """A function that polls `condition`, and returns its first true value."""

    def wait_for_condition(condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (value := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return value

    return wait_for_condition
