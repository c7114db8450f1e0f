"""The format-independent blocks of a report. All text is plain, and each renderer escapes it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gaexp.results.conclusions import Conclusion
from gaexp.results.tables import ResultTable

type Block = Conclusion | ResultTable | Image | Paragraph | BulletList | CodeBlock | Section


@dataclass(frozen=True)
class Image:
    title: str
    caption: str
    file_name: str
    content: bytes


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class BulletList:
    items: Sequence[str]


@dataclass(frozen=True)
class CodeBlock:
    text: str
    language: str = "text"


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    is_collapsed: bool = False
    """Applies to HTML only."""

    def iter_images(self) -> Iterator[Image]:
        for block in self.blocks:
            if isinstance(block, Section):
                yield from block.iter_images()
            elif isinstance(block, Image):
                yield block
