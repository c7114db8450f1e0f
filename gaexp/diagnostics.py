"""Errors and warnings as values, each with a source location, a code and a hint."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

lazy from rich.cells import cell_len

from gaexp.control_characters import mask_control_characters

EXCERPT_WIDTH = 160


@dataclass(frozen=True, eq=False)
class Source:
    """The text of a spec, and the base directory of its relative paths."""

    name: str
    text: str
    directory: Path

    @property
    def path(self) -> Path:
        """The path of the file. It does not exist for a spec that was passed as a string."""
        return self.directory / Path(self.name).name


@dataclass(frozen=True)
class Span:
    """The characters `source.text[start:end]`. `line` and `column` are 1-based."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def format_excerpt(self) -> list[str]:
        """Return the source line, and a line of carets that underlines the span."""
        line = self.source.text.split("\n", self.line)[self.line - 1].replace("\t", " ")
        offset = max(0, self.column - EXCERPT_WIDTH * 3 // 4)
        line, start = line[offset : offset + EXCERPT_WIDTH], self.column - 1 - offset
        line = mask_control_characters(line)
        underlined = line[start : start + self.end - self.start]
        carets = " " * cell_len(line[:start]) + "^" * max(1, cell_len(underlined))
        line_number = str(self.line)
        return [f"  {line_number} | {line}", f"  {' ' * len(line_number)} | {carets}"]


@dataclass(frozen=True)
class Diagnostic:
    """One error or warning. All front ends render the same values."""

    message: str
    span: Span | None = None
    hint: str = ""
    severity: Literal["error", "warning"] = "error"
    code: str = field(default="", kw_only=True)
    """The error code, such as "unknown-name". Unlike `message`, it is stable across releases."""

    def __str__(self) -> str:
        location = f"{self.span}: " if self.span else ""
        excerpt = self.span.format_excerpt() if self.span else []
        hint = [f"  {line}" for line in self.hint.splitlines()]
        code = f" [{self.code}]" if self.code else ""
        lines = [f"{location}{self.severity}: {self.message}{code}", *excerpt, *hint]
        return mask_control_characters("\n".join(lines))
