import pytest
from hypothesis import given
from hypothesis import strategies as st

import gaexp
from gaexp.utils.file_utils import write_atomically


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_read_text_detects_encoding_and_normalizes_newlines(tmp_path, encoding, newline):
    text = "Höhe;°C;m³/s;€\n1;2;3;4\n"
    (tmp_path / "t").write_bytes(text.replace("\n", newline).encode(encoding))
    assert gaexp.read_text(tmp_path / "t") == text


@given(st.text(st.characters(codec="utf-8", exclude_characters="\r\ufeff"), max_size=30))
def test_read_text_prefers_utf8_for_valid_utf8(tmp_path_factory, word):
    text = "x,y\n" + f"\u221238004,{word}\n" * 200
    path = tmp_path_factory.getbasetemp() / "utf8.csv"
    path.write_bytes(text.encode())
    assert gaexp.read_text(path) == text


def test_read_text_uses_explicit_encoding(tmp_path):
    (tmp_path / "t").write_bytes("расход\n".encode("cp1251"))
    assert gaexp.read_text(tmp_path / "t", "windows-1251") == "расход\n"
    with pytest.raises(gaexp.Refusal, match="klingon") as raised:
        gaexp.read_text(tmp_path / "t", "klingon")
    assert raised.value.code == "invalid-encoding"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_check_reads_spec_with_windows_encoding_and_newlines(tmp_path, write_file, encoding):
    write_file("t.csv", "Höhe,y\n" + "".join(f"{n * n},{n % 7}\n" for n in range(30)))
    text = (
        'dataset d { source = file(".\\t.csv"), inputs = [Höhe], target = y }\ntrainer t = linear\n'
    )
    (tmp_path / "s.gax").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert "inputs: Höhe" in gaexp.check(tmp_path / "s.gax").task_groups[0].task.describe(0)


def test_write_atomically_keeps_existing_file_and_removes_temporary_file_on_failure(
    tmp_path, monkeypatch
):
    path = tmp_path / "out.csv"
    write_atomically(path, b"first")

    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(type(path), "replace", raise_disk_full)
    with pytest.raises(gaexp.Refusal, match="No space left") as raised:
        write_atomically(path, b"second")
    assert raised.value.code == "unwritable-file"
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"first"]


def test_write_atomically_keeps_permissions(write_file):
    path = write_file("private.gax", "first")
    path.chmod(0o600)
    mode = path.stat().st_mode
    write_atomically(path, b"second")
    assert (path.read_bytes(), path.stat().st_mode) == (b"second", mode)
