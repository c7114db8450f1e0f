"""A workbook header of two rows, in which merged cells group the column names."""

import zipfile

import pytest

import gaexp

OFFICE = "urn:oasis:names:tc:opendocument:xmlns"
ROWS = [[f"p{index}", index, 2 * index, 7, index % 3] for index in range(8)]


def format_cell(cell):
    """`cell` is a number, a string, None if covered, or (string, row_count, column_count)."""
    if cell is None:
        return "<table:covered-table-cell/>"
    if isinstance(cell, int):
        return f'<table:table-cell office:value-type="float" office:value="{cell}"/>'
    text, row_count, column_count = (cell, 1, 1) if isinstance(cell, str) else cell
    return (
        f'<table:table-cell office:value-type="string" table:number-rows-spanned="{row_count}" '
        f'table:number-columns-spanned="{column_count}"><text:p>{text}</text:p></table:table-cell>'
    )


def write_ods(path, rows):
    namespaces = " ".join(f'xmlns:{n}="{OFFICE}:{n}:1.0"' for n in ("office", "table", "text"))
    body = "".join(
        f"<table:table-row>{''.join(map(format_cell, r))}</table:table-row>" for r in rows
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="s">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return path


@pytest.mark.parametrize(
    ("upper", "lower", "expected"),
    [
        (
            [("id", 2, 1), ("Baseline", 1, 3), None, None, ("y", 2, 1)],
            [None, "age", "bmi", "height", None],
            ["id", "age", "bmi", "height", "y"],
        ),
        (
            ["id", ("Pre", 1, 2), None, ("Post", 1, 2), None],
            [None, "a", "b", "a", "b"],
            ["id", "Pre a", "Pre b", "Post a", "Post b"],
        ),
        (
            [("Trial", 1, 5), None, None, None, None],
            ["id", "a", "b", "c", "y"],
            ["id", "a", "b", "c", "y"],
        ),
        (
            ["id", ("size", 1, 2), None, "mass", "y"],
            [None, "cm", "cm", "kg", None],
            ["id", "size", "column3", "mass", "y"],
        ),
    ],
)
def test_merged_header_gives_column_names(tmp_path, upper, lower, expected):
    path = write_ods(tmp_path / "t.ods", [upper, lower, *ROWS])
    table = gaexp.read_table(path)
    assert (list(table.columns), len(table)) == (expected, len(ROWS))
    new = gaexp.read_table(path, like=table.table_format)
    assert (list(new.columns), len(new)) == (expected, len(ROWS))
