import pytest

from gaexp.language import lexer

TEXT = "let lưu = f(1) ; # why"


@pytest.fixture
def get_token_types(monkeypatch):
    """Returns the token types of `TEXT`, as a new process with `cache_directory` would."""
    monkeypatch.setattr(lexer, "load_grammar", lexer.load_grammar.__wrapped__)

    def tokenize_text(cache_directory):
        monkeypatch.setenv("GAEXP_CACHE", str(cache_directory))
        return " ".join(token.type for token in lexer.tokenize(TEXT))

    return tokenize_text


def test_load_grammar_survives_missing_corrupt_or_unwritable_cache(
    get_token_types, tmp_path, write_file
):
    expected = "NAME NAME EQUAL NAME LPAR NUMBER RPAR STRAY COMMENT"
    assert get_token_types(tmp_path / "new") == expected
    cache_file = tmp_path / "new" / "grammar"
    mtime = cache_file.stat().st_mtime_ns
    assert (get_token_types(cache_file.parent), cache_file.stat().st_mtime_ns) == (expected, mtime)
    cache_file.write_bytes(cache_file.read_bytes()[:1000])
    assert get_token_types(cache_file.parent) == expected
    assert get_token_types(write_file("a file", "") / "cannot be made") == expected
