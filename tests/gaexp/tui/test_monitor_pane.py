import subprocess
import sys

import psutil

import gaexp
from gaexp.store import locking
from gaexp.store.database import Store

BRAILLE_CODE_POINTS = range(0x2801, 0x2900)


def has_curve(driver):
    return any(ord(char) in BRAILLE_CODE_POINTS for char in driver.screen_text)


def get_trial_metrics(results):
    return [(trial["state"], trial["metrics"]) for trial in results.to_json()["trials"]]


async def test_run_pauses_and_resumes_with_identical_results(open_app, gated_spec, tmp_path):
    async with open_app(gated_spec.path, plugins=gated_spec.plugins, notifications=True) as driver:
        await driver.press_keys("f3")
        await driver.wait_for_text("Nothing has run yet")
        await driver.press_keys("ctrl+r")
        await driver.wait_for_text(
            "Running", "0/4 done", "provisional", "▸", "in progress", "Diversity of"
        )
        await driver.wait_until(lambda: has_curve(driver))
        await driver.press_keys("ctrl+t")
        await driver.wait_for_text("Paused", "Resume", "‖ paused")
        assert locking.get_lock_owner(gated_spec.store) is None
        gated_spec.open_gate()
        await driver.press_keys("ctrl+r")
        await driver.wait_for_text("Finished: 4/4 done", "■■", "✓ finished")
        await driver.wait_for_text_removal("provisional")
    uninterrupted = gaexp.run(
        gated_spec.path, plugins=gated_spec.plugins, store=tmp_path / "other", workers=1
    )
    assert get_trial_metrics(
        gaexp.show(gated_spec.path, plugins=gated_spec.plugins)
    ) == get_trial_metrics(uninterrupted)


async def test_cancel_arm_lets_other_arm_finish(open_app, gated_spec):
    async with open_app(gated_spec.path, plugins=gated_spec.plugins, size=(80, 24)) as driver:
        await driver.press_keys("ctrl+r")
        await driver.wait_for_text("Running", "small")
        await driver.press_keys("x")
        await driver.wait_for_text("Cancel the unfinished trials of small")
        await driver.press_keys("y")
        await driver.wait_for_text("2 cancelled", "Running")
        gated_spec.open_gate()
        await driver.wait_for_text("2/4 done", "Cancelled")
        await driver.wait_for_text("0/2  --", "2/2  ■■")
        assert "2/2  ■■" in driver.find_line(" large ")


async def test_cancel_affects_only_one_of_two_concurrent_runs(open_app, gated_spec, write_file):
    write_file("twin.gax", gated_spec.path.read_text())
    async with open_app(gated_spec.path.parent, plugins=gated_spec.plugins) as driver:
        await driver.press_keys("ctrl+r")
        await driver.wait_for_text("Running")
        await driver.click_text("twin")
        await driver.wait_for_text("Nothing has run yet")
        await driver.press_keys("ctrl+r")
        await driver.wait_for_text(
            "Running", "slow             ● running", "twin             ● running"
        )
        await driver.press_keys("ctrl+g")
        await driver.wait_for_text("Cancel the unfinished trials?")
        await driver.press_keys("y")
        await driver.wait_for_text(
            "4 cancelled", "twin             ■ cancelled", "slow             ● running"
        )
        await driver.press_keys("ctrl+q")
        await driver.wait_until(lambda: driver.app.return_code == 0)
        assert "Still running: slow.gax" in driver.app.return_value
    assert locking.get_lock_owner(gated_spec.store)


async def test_app_attaches_to_externally_started_run(open_app, gated_spec, wait_until):
    arguments = ["run", gated_spec.path, "--plugin", *gated_spec.plugins, "--workers", "1"]
    with subprocess.Popen([sys.executable, "-m", "gaexp", *arguments]) as run:
        try:
            wait_until(lambda: locking.get_lock_owner(gated_spec.store))
            async with open_app(gated_spec.path, plugins=gated_spec.plugins) as driver:
                await driver.wait_for_text("Running", "in progress")
                await driver.press_keys("f4")
                await driver.wait_for_text("Provisional", "No trial has finished yet")
                gated_spec.open_gate()
                await driver.wait_for_text("2/2")
                await driver.wait_for_text_removal("Provisional")
        finally:
            gated_spec.open_gate()
    assert run.returncode == 0


async def test_monitor_pane_shows_failure_during_run(open_app, gated_spec, write_file):
    plugin = write_file(
        "failing.py",
        "import gaexp\n"
        '@gaexp.component("mutation")\n'
        "def failing(values):\n"
        '    """Fails."""\n'
        '    raise ValueError("[bold]snapped")\n',
    )
    write_file(
        "slow.gax",
        "problem easy = sphere\n"
        "problem slow { variables { x = real(-5, 5) }, minimize = gated(x) }\n"
        "trainer bad = ga { population = 40, mutation = failing, mutation_rate = 100% }\n",
    )
    async with open_app(
        gated_spec.path, plugins=[plugin, *gated_spec.plugins], size=(80, 24)
    ) as driver:
        await driver.press_keys("ctrl+r")
        await driver.wait_for_text(
            "Running", "1 failed", "bad failed in repeat 0: ValueError: [bold]snapped"
        )


async def test_monitor_pane_draws_u_matrix_during_training(open_app, write_file, specs_directory):
    spec = write_file(
        "map.gax",
        f'dataset marks {{ source = file("{(specs_directory / "data/satgpa.csv").as_posix()}") }}\n'
        "trainer map = som { size = [4, 5], epochs = 1_000_000 }\n",
    )
    store = spec.parent / ".gaexp" / "map"
    async with open_app(spec) as driver:
        await driver.press_keys("ctrl+r")
        try:
            await driver.wait_for_text(
                "Running", "U-matrix of map", "▀▀▀▀▀", "in progress", " left"
            )
        finally:
            locking.send_command(store, "cancel")
        await driver.wait_for_text("1 cancelled")


async def test_run_process_gets_options_and_imports_nothing_from_cwd(
    open_app, write_file, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write_file("random.py", "raise SystemExit('imported')")
    spec = write_file(
        "bowl.gax", "problem bowl = sphere\ntrainer search = ga { generations = 3 }\n"
    )
    async with open_app(spec, overrides=["repeats=3"], store=tmp_path / "custom-store") as driver:
        await driver.press_keys("ctrl+r")
        await driver.wait_for_text("3/3 done", "Finished")
        await driver.press_keys("f9")
        await driver.wait_for_text("Recompute every trial?")
        await driver.press_keys("y")
        await driver.wait_until(
            lambda: len(list(Store(tmp_path / "custom-store").iter_runs())) == 2
        )
        await driver.wait_for_text("3/3 done", "Finished")
    assert next(Store(tmp_path / "custom-store").iter_runs()).is_fresh
    assert not (tmp_path / ".gaexp").exists()


async def test_app_reports_and_resumes_killed_run(open_app, gated_spec):
    async with open_app(gated_spec.path, plugins=gated_spec.plugins) as driver:
        await driver.press_keys("ctrl+r")
        await driver.wait_for_text("in progress")
        psutil.Process(int(locking.get_lock_owner(gated_spec.store).split()[1])).kill()
        await driver.wait_for_text("The run exited with code")
        gated_spec.open_gate()
        await driver.press_keys("escape", "ctrl+r")
        await driver.wait_for_text("4/4 done", "✓ finished")


async def test_app_reports_corrupt_store_without_modifying_it(open_app, write_file):
    spec = write_file("bowl.gax", "problem bowl = sphere\ntrainer search = ga\n")
    store_file = write_file(".gaexp/bowl/results.sqlite", "not a database " * 100)
    async with open_app(spec) as driver:
        await driver.press_keys("f4")
        await driver.wait_for_text("cannot use the store", "✗ stopped")
    assert store_file.read_text() == "not a database " * 100
