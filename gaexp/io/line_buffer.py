"""The lines of a large text, with vectorized queries."""

from collections.abc import Iterator

import numpy as np

from gaexp.typing import Array, Booleans, Integers
from gaexp.utils.threads import map_in_threads

NEWLINE = ord("\n")
BLOCK_BYTES = 2**20  # the temporary arrays of a block stay in the cache


class LineBuffer:
    """The lines of a text in one byte buffer, since creating a million strings is slow."""

    def __init__(self, text: str) -> None:
        final_newline = b"\n" if text and not text.endswith("\n") else b""
        self.content = text.encode(errors="replace") + final_newline
        self._bytes = np.frombuffer(self.content, np.uint8)
        offsets = range(0, len(self._bytes) + 1, BLOCK_BYTES)
        self._ends = np.concatenate(map_in_threads(self._find_newlines, offsets, len(self._bytes)))
        self._starts = np.append(0, self._ends + 1)[:-1]

    def _find_newlines(self, offset: int) -> Integers:
        return offset + np.flatnonzero(self._bytes[offset : offset + BLOCK_BYTES] == NEWLINE)

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, index: int) -> str:
        return self.content[self._starts[index] : self._ends[index]].decode()

    def __iter__(self) -> Iterator[str]:
        return iter(self.get_range(0, len(self)))

    def get_range(self, start: int, stop: int) -> list[str]:
        if start >= (stop := min(stop, len(self))):
            return []
        return self.content[self._starts[start] : self._ends[stop - 1]].decode().split("\n")

    def match_first_byte(self, characters: str) -> Booleans:
        """Mask the lines that start like one of `characters`. A newline matches an empty line."""
        return np.isin(self._bytes[self._starts], [char.encode()[0] for char in characters])

    def contains_only(self, characters: str, indices: Integers) -> Booleans:
        """For each line at `indices`, whether it consists of `characters`."""
        allowed = list(f"{characters}\n".encode())
        # The last two bytes exclude nearly all lines, even if the last cell is quoted.
        tails = np.maximum(self._ends[indices, None] - (1, 2), self._starts[indices, None])
        mask = np.asarray(np.isin(self._bytes[tails], allowed).all(axis=1))
        mask[mask] = [not self[index].strip(characters) for index in indices[mask]]
        return mask

    def count_per_line(self, delimiter: str) -> Integers:
        if not len(self):
            return np.empty(0, int)
        dtype = np.min_scalar_type((self._ends - self._starts).max())

        def count_block(line_indices: slice) -> Array:
            starts = self._starts[line_indices]
            block = self._bytes[starts[0] : self._ends[line_indices][-1] + 1]
            is_delimiter = (block == ord(delimiter)).view(np.uint8)
            return np.add.reduceat(is_delimiter, starts - starts[0], dtype=dtype)

        step = len(self) * BLOCK_BYTES // len(self._bytes) + 1
        blocks = [slice(start, start + step) for start in range(0, len(self), step)]
        return np.concatenate(map_in_threads(count_block, blocks, len(self._bytes)), dtype=int)

    def join_selected(self, first_line: str, mask: Booleans) -> bytes:
        """Concatenate `first_line` and the lines that `mask` selects."""
        edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
        view = memoryview(self.content)
        runs = (view[self._starts[start] : self._ends[stop - 1] + 1] for start, stop in edges)
        return b"".join([f"{first_line}\n".encode(), *runs])
