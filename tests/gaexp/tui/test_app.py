import subprocess
import sys

import pytest

PLUGIN = '''
import gaexp

@gaexp.component("mutation")
def cauchy(values, rng, *, scale: float = 0.05):
    """Move each chosen gene by heavy-tailed noise."""
    return values + scale * rng.standard_cauchy(values.shape)
'''
FIRST_PAINT_SCRIPT = """
import asyncio, pathlib, sys, threading
from gaexp.tui.app import GaexpApp
from gaexp.tui.project import Project

is_importing, may_import = threading.Event(), threading.Event()

def block_deferred_import(event, arguments):
    if event == "import" and arguments[0] == "gaexp.tui.deferred":
        is_importing.set()
        assert may_import.wait(120)

async def main():
    app = GaexpApp(Project.from_path(pathlib.Path(sys.argv[1])))
    async with app.run_test(size=(160, 44)) as pilot:
        try:
            await asyncio.to_thread(is_importing.wait)
            await pilot.press("x", "ctrl+space", "f7", "f8", "f1", "escape", "ctrl+s", "f3")
            await pilot.pause()
            print(*sys.modules)
        finally:
            may_import.set()

sys.addaudithook(block_deferred_import)
asyncio.run(main())
"""


@pytest.fixture
def spec(write_file):
    return write_file(
        "bowl.gax", "problem bowl = sphere\ntrainer search = ga { mutation = cauchy }\n"
    )


async def test_catalog_pane_lists_third_party_component(open_app, spec, write_file):
    async with open_app(spec, plugins=[write_file("mine.py", PLUGIN)]) as driver:
        await driver.click_text("Catalogue")
        await driver.wait_for_text("sigmoid", "gaexp_mlp")
        await driver.type_text("/heavy-tailed")
        await driver.wait_for_text(
            "1 component ", "Move each chosen gene", "scale = 0.05", "mine.py"
        )


async def test_editor_reports_plugin_error_and_reloads_fixed_plugin(open_app, spec, write_file):
    plugin = write_file("mine.py", "import gaexp\n1 / 0\n")
    async with open_app(spec, plugins=[plugin]) as driver:
        await driver.wait_for_text("cannot load the plugin", "ZeroDivisionError")
        plugin.write_text(PLUGIN)
        await driver.type_text(" ")
        await driver.wait_for_text("✓ 1 trial")


async def test_help_and_palette_list_enabled_actions_and_theme_persists(open_app, spec):
    async with open_app(spec) as driver:
        await driver.wait_for_text("✗ 1 error")
        dark_background = driver.app.screen.styles.background
        await driver.press_keys("f1")
        await driver.wait_for_text(
            "Write the spec to its file", "run the trials that are not stored"
        )
        assert "Pause" not in driver.screen_text
        await driver.press_keys("escape", "ctrl+p")
        await driver.type_text("light or")
        await driver.wait_for_text("Switch the theme")
        await driver.wait_for_text_removal("Write the spec to its file")
        await driver.press_keys("enter")
        await driver.wait_until(lambda: driver.app.screen.styles.background.brightness > 0.9)
    async with open_app(spec) as driver:
        assert driver.app.screen.styles.background.brightness > 0.9 > dark_background.brightness


async def test_main_screen_opens_specs_and_zooms_in_small_terminal(open_app, spec, write_file):
    write_file("other.gax", "# the other one\n")
    async with open_app(spec.parent, size=(80, 24)) as driver:
        await driver.wait_for_text("problem bowl", "Diagnostics")
        assert "Specs" not in driver.screen_text
        await driver.press_keys("ctrl+o")
        await driver.click_text("other")
        await driver.wait_for_text("# the other one")
        await driver.press_keys("f10")
        await driver.wait_for_text_removal("Catalogue")
        await driver.press_keys("f10", "ctrl+b")
        await driver.wait_for_text("Specs", "Catalogue")


def test_editor_handles_keys_before_heavy_libraries_are_imported(spec):
    command = [sys.executable, "-c", FIRST_PAINT_SCRIPT, spec]
    modules = subprocess.check_output(command, text=True, timeout=240).split()
    assert spec.read_text().startswith("xproblem")
    assert "textual" in modules
    assert not {"numpy", "lark", "numba", "pandas", "scipy", "matplotlib"} & set(modules)
