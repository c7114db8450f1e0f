import gaexp


async def test_new_spec_pane_offers_examples_in_empty_directory(open_app, tmp_path):
    async with open_app(tmp_path) as driver:
        await driver.click_text("Earthquake or explosion?")
        await driver.wait_for_text("seismic.gax")
        await driver.press_keys("enter")
        await driver.wait_for_text("dataset events", "✓ 20 trials")
    assert gaexp.check(tmp_path / "seismic.gax").trial_count == 20


async def test_new_spec_pane_generates_spec_from_data_file(open_app, write_file, tmp_path):
    rows = (f"2020-{1 + n // 28:02}-{1 + n % 28:02},{n % 7},{n * n % 11}.5\n" for n in range(56))
    write_file("river.csv", "day,rain,flow\n" + "".join(rows))
    async with open_app(tmp_path, size=(80, 24)) as driver:
        await driver.wait_for_text("river.csv")
        await driver.press_keys("enter")
        await driver.wait_for_text("Select the column to predict.")
        await driver.press_keys("end", "enter")
        await driver.wait_for_text("orders the rows")
        await driver.press_keys("enter")
        await driver.wait_for_text("river.gax")
        await driver.press_keys("enter")
        await driver.wait_for_text("time = day", "✓")
    assert "ahead(flow" in (tmp_path / "river.gax").read_text()


async def test_new_spec_pane_reports_path_with_unknown_user(open_app, tmp_path):
    async with open_app(tmp_path) as driver:
        await driver.click_text("A CSV or Excel file")
        await driver.wait_for_text("Path of the data file")
        await driver.type_text("~no-such-user/rows.csv\n")
        await driver.wait_for_text("No spec was written")


async def test_new_spec_pane_never_overwrites_existing_spec(open_app, write_file):
    spec = write_file("experiment.gax", "repeats = 3\n")
    async with open_app(spec) as driver:
        await driver.press_keys("ctrl+n")
        await driver.click_text("An empty spec")
        await driver.wait_for_text("File name:")
        await driver.press_keys("enter")
        await driver.wait_for_text("No spec was written")
    assert spec.read_text() == "repeats = 3\n"
