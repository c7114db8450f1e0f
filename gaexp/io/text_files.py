"""Loading the text of a table file, which may be compressed with gzip."""

import gzip
import io
import re
import zlib
from pathlib import Path

from gaexp.exceptions import Refusal
from gaexp.io.cells import quote_cell
from gaexp.io.options import ReadOptions
from gaexp.utils import limits
from gaexp.utils.file_utils import decode_text, read_bytes

GZIP_SIGNATURE = b"\x1f\x8b"
MAX_DECOMPRESSED_BYTES = 2**30
CHUNK_BYTES = 2**24
MEMORY_PER_BYTE = 6
_MOJIBAKE = re.compile(
    r"\b[À-ÖØ-öø-ÿ]{2,}\b"  # a word without an ASCII letter
    r"|(?<=[,;\t\n])(?![ÅÖØåöø])[À-ÖØ-öø-ÿ](?=[,;\t\n])"  # such a cell, except a Nordic word
    r"|([^\x00-\x7f\xa0])(?!\1{3})[^\x00-\x7f\xa0]{3}"  # a run of symbols
    r"|(?<=[A-Za-z]{2})[\xa1-\xa8\xac\xaf\xb3\xb6\xb8\xb9\xbc-\xbf\u201a\u201d\u201e\u2020][a-z]{2}"
)
"""What other single-byte or double-byte text looks like if it is decoded as Windows-1252."""


def load_table_text(path: Path, options: ReadOptions) -> str:
    content = read_bytes(path)
    if content.startswith(GZIP_SIGNATURE):
        content = _decompress_gzip(content, path.name)
    encodings = [options.encoding] if options.encoding else []
    if encodings and options.like and b"\0" not in content:
        encodings.insert(0, "utf_8")  # a new file need not come from the same program
    text, encoding = decode_text(content, path, encodings)
    if encoding == "cp1252" and not options.encoding and (match := _MOJIBAKE.search(text)):
        raise Refusal(
            f"{path.name} is not UTF-8, and as Windows-1252 its line "
            f"{text.count('\n', 0, match.start()) + 1} has {quote_cell(match[0])}",
            'Save it as UTF-8, or add its encoding to file(...), such as encoding = "cp1251" for '
            'Cyrillic or "cp1250" for Central European text. If the text is right, add "cp1252".',
            at="path",
            code="invalid-encoding",
        )
    return text


def require_table_memory(byte_count: int, name: str) -> None:
    limits.require_memory(
        byte_count * MEMORY_PER_BYTE, name, "Use a subset of the file.", at="path"
    )


def _decompress_gzip(content: bytes, name: str) -> bytes:
    output = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(content)) as file:
            while output.write(file.read(CHUNK_BYTES)):
                require_table_memory(output.tell(), name)
                if output.tell() > MAX_DECOMPRESSED_BYTES:
                    message = f"{name} decompresses to over {MAX_DECOMPRESSED_BYTES:,} bytes"
                    raise Refusal(message, "Decompress it first.", at="path", code="limit-exceeded")
    except (OSError, EOFError, zlib.error) as error:
        message = f"cannot decompress {name}: {error}"
        hint = "The file is truncated or corrupt. Download or compress it again."
        raise Refusal(message, hint, at="path", code="invalid-file-format") from None
    return output.getvalue()
