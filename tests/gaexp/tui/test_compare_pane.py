import re
import shutil

import pytest

import gaexp
from gaexp.results.formatting import format_number

FORECAST_SPEC = """title = "[bold]Rivers\x1b[31m\u202e\x9b"
repeats = 3
dataset fulda {
  source = file("data/fulda_climate.csv")
  time = date
  inputs = [lag(Q, 0..1)]
  target = ahead(Q, 1)
}
network { hidden = [2] }
trainer bp = backprop { rule = rprop, epochs = 30 }
trainer ga_bp = ga { population = 8, generations = 4 } then bp
"""
PROBLEMS_SPEC = """repeats = 2
problem bowl = sphere(dimensions = 3)
problem two = zdt1
problem trip = tsp("square.tsp")
trainer search = ga { population = 8, generations = 4 }
"""
CONFUSION_ROW_PATTERN = re.compile(r"(?:earthquake|explosion) +(\d+) +(\d+)")
SQUARE_TSP = "TYPE: TSP\nDIMENSION: 4\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n" + (
    "1 0 0\n2 0 10\n3 10 10\n4 10 0\nEOF\n"
)


@pytest.fixture(scope="module")
def forecast_directory(tmp_path_factory, specs_directory):
    directory = tmp_path_factory.mktemp("forecast")
    shutil.copytree(specs_directory / "data", directory / "data")
    (directory / "river.gax").write_text(FORECAST_SPEC)
    gaexp.run(directory / "river.gax", workers=1)
    return directory


@pytest.fixture
def forecast(forecast_directory, tmp_path):
    shutil.copytree(forecast_directory, tmp_path, dirs_exist_ok=True)
    return tmp_path / "river.gax"


async def test_monitor_pane_shows_baselines_stages_validation_and_log_scale(open_app, forecast):
    async with open_app(forecast, size=(200, 50)) as driver:
        await driver.press_keys("f3")
        await driver.click_text(" ga_bp")
        await driver.wait_for_text(
            "persistence (baseline)", "━ train", "━ validation", "◆ next stage", "log y"
        )
        await driver.press_keys("l", "L")
        await driver.wait_for_text("evaluations · log x")
        await driver.wait_for_text_removal("log y")


async def test_compare_pane_shows_stored_conclusion_and_trial(open_app, forecast):
    results = gaexp.show(forecast)
    async with open_app(forecast, size=(200, 50)) as driver:
        await driver.press_keys("f4")
        await driver.wait_for_text(results.conclusions[0].headline, "Verdict: [bold]Rivers")
        await driver.click_text(" ga_bp ")
        await driver.press_keys("enter", "down")
        await driver.wait_for_text(
            "ga_bp, repeat 1", "━ observed", "━ forecast", "1988-", "population = 8"
        )
        score = results.tasks[0].leaderboard.find_row("ga_bp").trial_results[1].metrics["test.rmse"]
        await driver.wait_until(lambda: format_number(score) in driver.find_line("│ rmse "))
        assert not {"\x1b", "\u202e", "\x9b"} & set(driver.screen_text)


async def test_arm_table_sorts_and_filters(open_app, forecast):
    arms = [f"│ {name}  " for name in ("bp", "constant", "ga_bp", "linear", "persistence")]
    async with open_app(forecast, size=(80, 24)) as driver:
        await driver.press_keys("f4")
        await driver.wait_for_text("arm  ", *arms[:2])
        await driver.press_keys("s")
        await driver.wait_for_text("arm▲")
        assert sorted(arms, key=driver.screen_text.index) == arms
        await driver.click_text("median")
        await driver.click_text("median▲")
        await driver.wait_for_text("median▼")
        assert driver.screen_text.split("\n")[3].startswith("│ constant")
        await driver.type_text("/BP\n")
        await driver.wait_until(lambda: driver.screen_text.count("3/3") == 2)
        await driver.press_keys("m")
        await driver.wait_for_text("every test metric", "mae")
        await driver.press_keys("/", "escape", "home", "enter")
        await driver.wait_for_text("Trials of", "forecast and observed")
        await driver.press_keys("escape")
        await driver.wait_for_text("Verdict:")


async def test_compare_pane_exports_report_and_model(open_app, forecast, write_file):
    model_path = write_file("river.gaxm", "older")
    async with open_app(forecast, notifications=True) as driver:
        await driver.press_keys("f4")
        await driver.click_text(" ga_bp ")
        await driver.press_keys("w")
        await driver.wait_for_text("river.html")
        await driver.press_keys(*["backspace"] * 4, *"doc", "enter")
        await driver.wait_for_text("river.doc was not written")
        await driver.press_keys("escape", "w")
        await driver.wait_for_text("river.html")
        await driver.press_keys(*["backspace"] * 4, *"csv", "enter")
        await driver.wait_for_text("Wrote river.csv")
        for key in "ny":
            assert model_path.read_text() == "older"
            await driver.press_keys("e")
            await driver.wait_for_text("the model of ga_bp")
            await driver.press_keys("enter")
            await driver.wait_for_text("would replace")
            await driver.press_keys(key)
            await driver.wait_for_text_removal("would replace")
        await driver.wait_for_text("Wrote river.gaxm", "ga_bp on fulda")
    assert len(forecast.with_suffix(".csv").read_text().splitlines()) == 1 + 5 * 3
    assert "ga_bp" in gaexp.load_model(model_path).about[0]


async def test_export_report_never_overwrites_data_file(open_app, forecast):
    data = forecast.parent / "data/fulda_climate.csv"
    before = data.read_bytes()
    async with open_app(forecast) as driver:
        await driver.press_keys("f4")
        await driver.wait_for_text("Verdict:")
        await driver.press_keys("w")
        await driver.wait_for_text("river.html")
        await driver.press_keys("ctrl+u", *"data/fulda_climate.csv", "enter")
        await driver.wait_for_text("was not written")
    assert data.read_bytes() == before


async def test_run_history_shows_diff_and_earlier_results(open_app, forecast):
    forecast.write_text(FORECAST_SPEC.replace("trainer ga_bp", "trainer hybrid"))
    async with open_app(forecast) as driver:
        await driver.press_keys("f4")
        await driver.wait_for_text("The spec has changed since this run", "○ changed")
        gaexp.run(forecast, workers=1)
        await driver.wait_for_text("│ hybrid", "run 2,")
        await driver.press_keys("h")
        await driver.wait_for_text("-trainer ga_bp", "+trainer hybrid", "The first run.")
        await driver.press_keys("down", "enter")
        await driver.wait_for_text("results of an earlier run", "│ ga_bp", "run 1,")


async def test_table_never_truncates_a_number(open_app, write_file):
    problem = "problem p { variables { x = real(1, 1.001) }, minimize = -x / 1e120 }"
    spec = write_file("tiny.gax", f"{problem}\ntrainer g = ga {{ generations = 2 }}")
    gaexp.run(spec, workers=1)
    async with open_app(spec, size=(200, 50)) as driver:
        await driver.press_keys("f3")
        await driver.wait_until(lambda: "-1.00e-120" in driver.find_line("1/1  ■"))
        await driver.press_keys("f4")
        await driver.wait_for_text("■ done         -1.00e-120")


async def test_trial_panels_show_confusion_matrix_and_u_matrix(open_app, specs_directory, tmp_path):
    shutil.copytree(specs_directory / "data", tmp_path / "data")
    spec = shutil.copy(specs_directory / "seismic.gax", tmp_path)
    first_row = gaexp.run(spec, set=["repeats=1"], workers=1).tasks[0].leaderboard.rows[0]
    async with open_app(
        tmp_path, size=(200, 50), overrides=["repeats=1"], notifications=True
    ) as driver:
        await driver.press_keys("f3")
        await driver.wait_for_text("U-matrix of", "▀▀▀")
        await driver.press_keys("f4")
        await driver.wait_for_text(f"{first_row.arm.name}, repeat 0", "Confusion matrix")
        await driver.wait_until(lambda: CONFUSION_ROW_PATTERN.findall(driver.screen_text))
        earthquakes, explosions = (
            [*map(int, row)] for row in CONFUSION_ROW_PATTERN.findall(driver.screen_text)
        )
        assert (sum(earthquakes), sum(explosions), earthquakes[0] + explosions[1]) == (
            8,
            8,
            16 * first_row.median,
        )
        await driver.click_text(" outstar ")
        await driver.wait_for_text("outstar, repeat 0", "─ U-matrix ─", "▀▀▀")
        await driver.press_keys("e")
        await driver.wait_for_text("seismic.gaxm")
        await driver.press_keys("enter")
        await driver.wait_for_text("Wrote seismic.gaxm")  # after a refit on all rows


async def test_trial_panels_show_solution_pareto_front_and_tour(open_app, write_file):
    write_file("square.tsp", SQUARE_TSP)
    spec = write_file("problems.gax", PROBLEMS_SPEC)
    gaexp.run(spec, workers=1)
    async with open_app(spec) as driver:
        await driver.press_keys("f4")
        await driver.wait_for_text("(task 1 of 3)", "Solution: x", "x = [")
        assert "Export" not in driver.screen_text
        await driver.press_keys("t")
        await driver.wait_for_text("(task 2 of 3)", "Pareto front:")
        await driver.press_keys("T")
        await driver.click_text("trip")
        await driver.wait_for_text("Solution: tour", "• cities")
        await driver.press_keys("f3")
        await driver.wait_for_text("All trials", "■■■■■■")
