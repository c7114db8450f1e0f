import re
import shutil

import pytest

import gaexp


@pytest.fixture
def read_csv_text(tmp_path):
    """Write `text` to t.csv and read it as a table."""

    def read(text, /, **settings):
        path = tmp_path / "t.csv"
        path.write_bytes(text.encode())
        return gaexp.read_table(path, **settings)

    return read


@pytest.fixture
def to_lists():
    """Convert a table's columns to lists, with dates as strings and None for missing values."""

    def convert(table):
        assert not table.parse_errors
        return {
            name: [
                None if is_missing else str(value) if values.dtype.kind == "M" else value
                for value, is_missing in zip(values.tolist(), gaexp.is_missing(values), strict=True)
            ]
            for name, values in table.columns.items()
        }

    return convert


@pytest.fixture
def read_column(read_csv_text):
    """Read `cells` as the column x of a semicolon-delimited file."""

    def read(*cells, **settings):
        return read_csv_text(
            "n;x\n" + "".join(f"{n};{c}\n" for n, c in enumerate(cells)), **settings
        )

    return read


@pytest.fixture
def copy_case(request, tmp_path):
    """Copy one of the module's `CASES`, add `setting` to its source, and return its spec."""

    def copy(name, setting=""):
        source = request.module.CASES / name
        spec = shutil.copytree(source, tmp_path / name, dirs_exist_ok=True) / "case.gax"
        if setting:
            spec.write_text(re.sub(r'file\("[^"]+"', rf"\g<0>, {setting}", spec.read_text()))
        return spec

    return copy
