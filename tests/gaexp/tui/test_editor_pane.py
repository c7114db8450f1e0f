import pytest

from gaexp.tui.themes import DARK_THEME

SPEC = """repeats = 3
problem bowl = sphere(dimensions = 2)
trainer search = ga { population = 8, generations = 5 }
"""
END_OF_TEXT_KEYS = ("pagedown", "end")


@pytest.fixture
def spec(write_file):
    return write_file("bowl.gax", SPEC)


def get_styles(driver, text):
    return [segment.style for strip in driver.strips for segment in strip if segment.text == text]


async def test_preview_shows_data_and_trial_count(open_app, write_file):
    write_file("river.csv", "rain,flow\n" + "".join(f"{n}.25,{3 * n}\n" for n in range(30)))
    spec = write_file(
        "river.gax",
        'dataset river { source = file("river.csv"), target = flow }\ntrainer bp = backprop\n',
    )
    async with open_app(spec, overrides=["repeats=7"]) as driver:
        await driver.wait_for_text(
            "✓ 21 trials", "--set repeats=7", "rain  flow", "2.25     6", "30 rows"
        )
        assert get_styles(driver, "trainer")[0].bold


async def test_editor_underlines_error_and_blocks_run(open_app, spec):
    async with open_app(spec) as driver:
        await driver.wait_for_text("✓ 3 trials")
        await driver.press_keys(*END_OF_TEXT_KEYS)
        await driver.type_text("trainer x = gaa")
        await driver.wait_for_text("✗ 1 error", "✗ line 4:", '"gaa"', '"ga"')
        (style,) = get_styles(driver, "gaa")
        assert (style.underline, style.color.triplet.hex) == (True, DARK_THEME.error)
        await driver.press_keys("pageup", "ctrl+r")
        await driver.wait_until(lambda: driver.app.focused.cursor_location == (3, 12))
        assert not (spec.parent / ".gaexp").exists()
        await driver.press_keys("delete", "delete", "delete", *"ga")
        await driver.wait_for_text("✓ 6 trials")
        await driver.wait_for_text_removal("Diagnostics")


async def test_completion_lists_matches_with_documentation(open_app, spec, registry):
    async with open_app(spec) as driver:
        await driver.wait_for_text("✓ 3 trials")
        await driver.press_keys(*END_OF_TEXT_KEYS)
        await driver.type_text("trainer x = ga {\nsel")
        await driver.wait_for_text("a selection")
        await driver.press_keys("tab")
        await driver.wait_for_text("roulette")
        await driver.type_text("tou")
        await driver.wait_for_text(registry.get_component("selection", "tournament").summary[:30])
        await driver.wait_for_text_removal("roulette")
        await driver.press_keys("enter", "}", "ctrl+s")
        await driver.wait_for_text_removal("unsaved")
    assert spec.read_text().endswith("ga {\n  selection = tournament}")


async def test_help_panel_follows_cursor_in_small_terminal(open_app, spec, registry):
    async with open_app(spec, size=(80, 24)) as driver:
        await driver.wait_for_text("3 trials: 1 task")
        await driver.press_keys("down", *["ctrl+right"] * 4, "left")
        await driver.wait_for_text(registry.get_component("problem", "sphere").summary[:30])
        await driver.press_keys("f6")
        await driver.wait_for_text("3 trials: 1 task")


async def test_format_is_single_undo_step(open_app, write_file):
    async with open_app(write_file("bowl.gax", SPEC.replace("repeats = 3", "repeats=3"))) as driver:
        await driver.wait_for_text("✓ 3 trials")
        await driver.press_keys("f7")
        await driver.wait_for_text("repeats = 3", "unsaved")
        await driver.press_keys("ctrl+z")
        await driver.wait_for_text("repeats=3")


@pytest.mark.parametrize(("key", "expected_text"), [("s", "#" + SPEC), ("d", SPEC)])
async def test_quit_prompts_for_unsaved_changes_in_any_spec(
    open_app, spec, write_file, key, expected_text
):
    write_file("other.gax", SPEC)
    async with open_app(spec) as driver:
        await driver.wait_for_text("✓ 3 trials")
        await driver.type_text("#")
        await driver.click_text("other")
        await driver.wait_for_text("─ other.gax", "bowl •")
        await driver.press_keys("ctrl+q", "ctrl+q")
        await driver.wait_for_text("bowl.gax has unsaved changes")
        await driver.press_keys("escape")
        await driver.wait_for_text_removal("has unsaved changes")
        await driver.press_keys("ctrl+q")
        await driver.wait_for_text("has unsaved changes")
        await driver.press_keys(key)
        await driver.wait_until(lambda: driver.app.return_code == 0)
    assert spec.read_text() == expected_text
    async with open_app(spec) as driver:
        await driver.wait_for_text("✓")
        assert "unsaved" not in driver.screen_text


async def test_autosave_restores_text_after_abrupt_exit(open_app, spec):
    async with open_app(spec) as driver:
        await driver.press_keys("end", "0")
        await driver.wait_for_text("✓ 30 trials")
    spec.write_text("# theirs\n" + SPEC)
    async with open_app(spec) as driver:
        await driver.wait_for_text("repeats = 30", "unsaved")
        await driver.press_keys("ctrl+s")
        await driver.wait_for_text("Changed on disk")


@pytest.mark.parametrize(
    ("key", "disk_repeats", "editor_repeats"),
    [("o", "30", "30"), ("l", "9", "9"), ("c", "9", "30")],
)
async def test_save_prompts_if_file_changed_on_disk(
    open_app, spec, key, disk_repeats, editor_repeats
):
    async with open_app(spec) as driver:
        await driver.press_keys("end", "0")
        await driver.wait_for_text("unsaved")
        spec.write_text(SPEC.replace("3", "9"))
        await driver.press_keys("ctrl+s")
        await driver.wait_for_text("Another program has changed bowl.gax")
        await driver.press_keys(key)
        await driver.wait_for_text_removal("Another program")
        await driver.wait_for_text(f"✓ {editor_repeats} trials")
        await driver.wait_until(lambda: spec.read_text() == SPEC.replace("3", disk_repeats))


async def test_app_reloads_unmodified_spec_and_lists_new_specs(open_app, spec, write_file):
    async with open_app(spec.parent) as driver:
        await driver.wait_for_text("✓ 3 trials", "○ not run")
        spec.write_text(SPEC.replace("3", "9"))
        write_file("later.gax", SPEC)
        await driver.wait_for_text("✓ 9 trials", "later")
        assert "unsaved" not in driver.screen_text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
async def test_save_preserves_text_and_crlf_of_windows_file(open_app, spec, encoding):
    text = f"# Größe in °C\n{SPEC}".replace("\n", "\r\n")
    spec.write_bytes(text.encode(encoding))
    async with open_app(spec) as driver:
        await driver.wait_for_text("# Größe in °C", "✓ 3 trials")
        await driver.press_keys("#", "ctrl+s")
        await driver.wait_until(lambda: spec.read_bytes() == f"#{text}".encode())


async def test_save_failure_keeps_editor_text(open_app, spec):
    async with open_app(spec) as driver:
        await driver.type_text("#")
        spec.unlink()
        spec.mkdir()
        await driver.press_keys("ctrl+s")
        await driver.wait_for_text("Not saved", "cannot write")
        await driver.press_keys("escape")
        await driver.wait_for_text("#repeats = 3", "unsaved")
