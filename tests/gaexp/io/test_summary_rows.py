"""Totals, means and possible points are skipped, and rows that only resemble them are not."""

import numpy as np
import pytest

import gaexp

RNG = np.random.default_rng(0)
BLOCKS = {region: RNG.integers(10, 990, (6, 2)) for region in ("north", "south", "west")}
ALL = np.concatenate(list(BLOCKS.values()))
PUPILS = "".join(f"p{n},{300 + n},{n * 7 % 19},{n * 37 % 91}\n" for n in range(12))
GRADEBOOK = "pupil,id,quiz,exam\n{}\n" + PUPILS


def format_row(label, values):
    return f"{label},{values[0]:g},{values[1]:g}\n"


def format_table(label=None, is_above=False, aggregate=np.sum):
    text = "region,a,b\n"
    for region, block in BLOCKS.items():
        rows = "".join(format_row(region, row) for row in block)
        summary = "" if label is None else format_row(label.format(region), aggregate(block, 0))
        text += summary + rows if is_above else rows + summary
    return text


def insert_line(text, number, line):
    lines = text.splitlines(keepends=True)
    return "".join([*lines[: number - 1], line, *lines[number - 1 :]])


@pytest.mark.parametrize("is_above", [False, True])
@pytest.mark.parametrize("label", ["Subtotal", "{} total", "TOTAL:", "Yhteensä", "{} yht.", ""])
@pytest.mark.parametrize("grand_total", ["", format_row("Kaikki", ALL.sum(0))])
def test_subtotals_are_skipped(read_csv_text, to_lists, label, is_above, grand_total):
    text = insert_line(format_table(label, is_above), 2 if is_above else 99, grand_total)
    table = read_csv_text(text)
    assert to_lists(table) == to_lists(read_csv_text(format_table()))
    assert table.skipped_row_count == 3 + bool(grand_total)


def test_subtotals_without_label_column_are_skipped(read_csv_text):
    text = "".join(line.partition(",")[2] for line in format_table("").splitlines(keepends=True))
    assert read_csv_text(text).columns["a"].tolist() == ALL[:, 0].tolist()


def test_block_means_are_skipped(read_csv_text):
    assert len(read_csv_text(format_table("Average", aggregate=np.mean))) == len(ALL)


@pytest.mark.parametrize("number", [2, 9, 20])
@pytest.mark.parametrize("label", ["Total", "All regions", "World"])
def test_grand_total_is_skipped_in_any_line(read_csv_text, label, number):
    table = read_csv_text(insert_line(format_table(), number, format_row(label, ALL.sum(0))))
    assert table.skipped_rows == {"a total or average": [number]}


def test_totals_by_category_are_skipped(read_csv_text):
    cells = {"Total": ALL.sum(1), "F": ALL[:, 0], "M": ALL[:, 1]}
    rows = (
        f"{2000 + n},{sex},{v}\n" for sex, values in cells.items() for n, v in enumerate(values)
    )
    assert set(read_csv_text("year,sex,count\n" + "".join(rows)).columns["sex"]) == {"F", "M"}


def test_labels_in_date_column_are_skipped(read_csv_text):
    text = "day,q\n2020-01-01,1\nJan total,9\n2020-02-01,2\n2020-02-02,3\nMax,3\n"
    assert read_csv_text(text).columns["q"].tolist() == [1, 2, 3]


def test_block_of_statistics_is_skipped(read_csv_text):
    assert len(read_csv_text(format_table() + "Min,1,2\nMax,3,4\nStd dev,5,6\n")) == len(ALL)


@pytest.mark.parametrize("row", ["Out of,,20,100", "  Points Possible,,10,(read only)"])
def test_possible_points_are_skipped(read_csv_text, row):
    table = read_csv_text(GRADEBOOK.format(row))
    assert (len(table), table.skipped_row_count, table.parse_errors) == (12, 1, {})


@pytest.mark.parametrize(
    "text",
    [
        GRADEBOOK.format("Barème,,20,100"),
        GRADEBOOK.format("Max,,20,100"),
        insert_line(format_table(), 2, "Total,500,500\n"),
        insert_line(format_table(), 2, "Total,99000,99000\n"),
    ],
)
def test_ambiguous_row_needs_a_setting(read_csv_text, text):
    with pytest.raises(gaexp.Refusal, match=r"(?s)line 2 .*exclude_rows = \[2\]") as raised:
        read_csv_text(text)
    assert (raised.value.code, raised.value.at) == ("invalid-layout", "path")
    assert read_csv_text(text, exclude_rows=[2]).line_numbers[0] == 3
    assert read_csv_text(text, detect_totals=False).line_numbers[0] == 2


@pytest.mark.parametrize(
    "text",
    [
        GRADEBOOK.format("Ann,299,20,100"),
        GRADEBOOK.format("Max,299,7,50") + "Min,312,8,60\np13,313,9,70\n",
        GRADEBOOK.format("Ann,299,7,50") + "Max,312,8,60\n",
        format_table().replace("north", "Total"),
        format_table().replace("south", "Total nitrogen").replace("west", "Average"),
        "n,x\n" + "".join(f"s{n},{2**n}\n" for n in (0, *range(12))) + "t,5\n",
    ],
)
def test_data_rows_that_resemble_summaries_are_kept(read_csv_text, text):
    assert len(read_csv_text(text)) == text.count("\n") - 1


@pytest.mark.parametrize("seed", range(30))
def test_random_counts_have_no_summary_rows(read_csv_text, seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.choice([0.5, 3, 50]), (rng.integers(10, 60), 2))
    labels = rng.choice(["Total", "Partial", "Average", "All"], len(counts) - 8).tolist()
    labels += ["Total", "Partial", "Average", "All"] * 2
    assert len(
        read_csv_text("kind,a,b\n" + "".join(map(format_row, labels, counts, strict=True)))
    ) == len(counts)


def test_new_rows_are_never_skipped_as_summaries(read_csv_text):
    like = read_csv_text(format_table()).table_format
    text = format_table("Total") + "# 1 Main St,4,5\n"
    assert len(read_csv_text(text, like=like)) == text.count("\n") - 1
    assert (
        len(read_csv_text(text, like=like, first_row=5, exclude_rows=[7])) == text.count("\n") - 1
    )


def test_new_row_with_category_among_numbers_is_not_a_unit_line(read_csv_text):
    like = gaexp.TableFormat(column_types={"rooms": "text", "district": "text"})
    assert len(read_csv_text("rooms,district\nstudio,1\n1,2\n2,2\n3,1\n", like=like)) == 4
    assert len(read_csv_text("rooms,district\nstudio,east\n1,2\n2,2\n3,1\n", like=like)) == 4


SCORES = np.random.default_rng(1).integers([8, 8, 20, 40], [20, 20, 49, 97], (30, 4))


def format_gradebook(scores=SCORES, first="", last=""):
    rows = "".join(format_scores(f"s{index}", row) for index, row in enumerate(scores))
    return "name," + ",".join("abcdef"[: scores.shape[1]]) + "\n" + first + rows + last


def format_scores(label, values):
    return ",".join([label, *(f"{value:.4g}" for value in values)]) + "\n"


EXTREMES = format_scores("Highest", SCORES.max(0)) + format_scores("Lowest", SCORES.min(0))


@pytest.mark.parametrize(
    "footer",
    [
        EXTREMES,
        EXTREMES + "Std Dev,3.1,3.2,8.1,16\n",
        format_scores("Keskiarvo", SCORES.mean(0)) + EXTREMES,
        format_scores("Mediaani", np.median(SCORES, 0))
        + format_scores("Hajonta", SCORES.std(0, ddof=1)),
    ],
)
def test_statistics_are_skipped_under_any_label(read_csv_text, footer):
    table = read_csv_text(format_gradebook(last=footer))
    assert table.skipped_rows == {"a total or average": [*range(32, 32 + footer.count("\n"))]}


@pytest.mark.parametrize(
    ("first", "last", "line_number"),
    [
        ("Total marks,20,20,50,100\n", "", 2),
        ("Max. Punkte,20,20,50,100\n", "", 2),
        ("", "Points,20,20,50,100\n", 32),
        ("Max marks,20,20,50,100\n", "Weight,10,10,30,50\n", 33),
        ("Gewicht,0.1,0.1,0.3,0.5\n", "", 2),
        ("", format_scores("Best", SCORES.max(0)), 32),
        ("", EXTREMES + "Pass rate,0.8,0.7,0.9,0.8\n", 34),
        ("", "Average,13,13,34,68\nMax,19,19,48,99\nMin,1,8,20,40\nPassed,24,21,27,24\n", 35),
    ],
)
def test_gradebook_row_with_unknown_label_needs_a_setting(read_csv_text, first, last, line_number):
    text = format_gradebook(first=first, last=last)
    pattern = rf"(?s)line {line_number} .*exclude_rows = \[{line_number}\]"
    with pytest.raises(gaexp.Refusal, match=pattern) as raised:
        read_csv_text(text)
    assert (raised.value.code, raised.value.at) == ("invalid-layout", "path")
    assert read_csv_text(text, exclude_rows=[line_number]).columns["d"].tolist() == [*SCORES[:, 3]]


@pytest.mark.parametrize("seed", range(20))
def test_random_gradebooks_have_no_summary_rows(read_csv_text, seed):
    rng = np.random.default_rng(seed)
    shape = (rng.integers(10, 60), rng.integers(2, 7))
    marks = np.clip(rng.normal(65, 15, (shape[0], 1)) + rng.normal(0, 8, shape), 0, 100).round()
    ranking = marks[np.argsort(-marks[:, 0])]
    absent = np.vstack([marks * (rng.random(shape) > 0.2), np.zeros(shape[1])])
    shares = 5 * rng.multinomial(20, np.full(shape[1], 1 / shape[1]), shape[0])
    for scores in (marks, ranking, absent, shares, rng.integers(1, 6, shape)):
        assert len(read_csv_text(format_gradebook(scores))) == len(scores)
