"""Rendering of a report's document as HTML, Markdown or LaTeX."""

import re
import unicodedata
from base64 import b64encode
from collections.abc import Iterator, Sequence
from itertools import batched, count
from urllib.parse import quote

lazy import jinja2

from gaexp.control_characters import mask_control_characters
from gaexp.report.document import Block, BulletList, CodeBlock, Image, Paragraph, Section
from gaexp.results.conclusions import Conclusion
from gaexp.results.tables import ResultRow, ResultTable

# An underscore inside a word is not markup, and escaping it would make names hard to read.
MARKDOWN_SPECIALS = re.compile(r"[\\`*\[\]|#~$]|(?<![^\W_])_|_(?![^\W_])")
MARKDOWN_LIST_MARKER = re.compile(r"^(\d*)([-+.)=])(?=[-= ]|$)")
HTML_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})

LATEX_ROWS_PER_PAGE, LATEX_WRAPPED_ROWS_PER_PAGE = 40, 8
LATEX_IMAGE_OPTIONS = r"width=\linewidth,height=0.85\textheight,keepaspectratio"
LATEX_PREAMBLE = r"""\documentclass[a4paper]{article}
\usepackage[margin=25mm]{geometry}
\usepackage{booktabs,float,graphicx,iftex}
\usepackage[font=small,labelfont=bf,justification=raggedright]{caption}
\ifPDFTeX
  \usepackage[T1]{fontenc}
  \IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}
  % A fallback for each character that pdflatex lacks. LuaLaTeX and XeLaTeX need none.
  \newcommand\fallback[3]{%
    \ifcsname u8:\detokenize{#1}\endcsname\else\DeclareUnicodeCharacter{#2}{#3}\fi}
FALLBACKS\else
  \usepackage{fontspec}
\fi
\setlength\parindent{0pt}
\setlength\parskip{1ex}
\raggedright
\raggedbottom
"""
LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # a preceding \\ would consume them
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
    | dict.fromkeys("\t\n\r", " ")
)
LATEX_SYMBOLS = {"≤": r"\le", "≥": r"\ge", "≠": r"\ne", "≈": r"\approx", "∞": r"\infty"}
LATEX_GREEK_LETTERS = "αβγδεζηθικλμνξπρστυφχψω" + "ΓΔΘΛΞΠΣΥΦΨΩ"


def render_html(document: Section) -> str:
    """Render a self-contained page that loads no resources and runs no script."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gaexp.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["class_name"] = lambda block: type(block).__name__
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    page = environment.get_template("report.html.jinja").render(
        document=document, next_table=count(1).__next__, next_figure=count(1).__next__
    )
    return mask_control_characters(page)


def render_markdown(document: Section) -> str:
    """Render GitHub Flavored Markdown."""
    return mask_control_characters("\n\n".join(_render_markdown_block(document, 1)) + "\n")


def escape_markdown(text: str) -> str:
    text = MARKDOWN_SPECIALS.sub(r"\\\g<0>", " ".join(text.split()))
    return MARKDOWN_LIST_MARKER.sub(r"\1\\\2", text).translate(HTML_ENTITIES)


def _render_markdown_block(block: Block, depth: int) -> Iterator[str]:
    match block:
        case Section(title, children):
            yield f"{'#' * depth} {escape_markdown(title)}"
            for child in children:
                yield from _render_markdown_block(child, depth + 1)
        case Conclusion(task, headline, findings, caveats):
            yield f"**{escape_markdown(f'{task}: {headline}' if task else headline)}**"
            if items := [*findings, *(f"Note: {caveat}" for caveat in caveats)]:
                yield from _render_markdown_block(BulletList(items), depth)
        case ResultTable():
            yield f"{'#' * depth} {escape_markdown(block.title)}"
            yield from (_render_markdown_table(block), escape_markdown(block.note))
        case Image(title, caption, file_name):
            yield f"![{escape_markdown(title)}]({quote(file_name)})"
            yield f"**{escape_markdown(title)}.** {escape_markdown(caption)}"
        case Paragraph(text):
            yield escape_markdown(text)
        case BulletList(items):
            yield "\n".join(f"- {escape_markdown(item)}" for item in items)
        case CodeBlock(text, language):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            yield f"{fence}{language}\n{text}\n{fence}"


def _render_markdown_table(table: ResultTable) -> str:
    alignments = [
        ":--" if i in table.text_columns else "--:" for i in range(len(table.column_names))
    ]
    lines = [list(map(escape_markdown, table.column_names)), alignments]
    for row in table.rows:
        name, *cells = map(escape_markdown, row.cells)
        lines.append([f"**{name}**" if row.role == "leader" else name, *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def render_latex(document: Section) -> str:
    """Render an article from which single tables and figures can be copied."""
    lines = [*_render_latex_block(block, 0) for block in document.blocks]
    title = rf"{{\LARGE\bfseries {escape_latex(document.title)}\par}}"
    body = "\n".join([r"\begin{document}", title, *lines, r"\end{document}", ""])
    fallbacks = "".join(
        f"  \\fallback{{{character}}}{{{ord(character):04X}}}{{{_get_latex_fallback(character)}}}\n"
        for character in sorted(set(body))
        if not character.isascii()
    )
    return LATEX_PREAMBLE.replace("FALLBACKS", fallbacks) + body


def escape_latex(text: str) -> str:
    escaped = unicodedata.normalize("NFC", mask_control_characters(text)).translate(LATEX_ESCAPES)
    return re.sub(r"([-,])(?=\1)", r"\1{}", escaped)  # break ligatures such as "--"


def _get_latex_fallback(character: str) -> str:
    """Return a math symbol, `character` without its diacritics, or else its code point."""
    if character in LATEX_GREEK_LETTERS:
        name = unicodedata.name(character).split()[-1].lower().replace("lamda", "lambda")
        return rf"\ensuremath{{\{name.title() if character.isupper() else name}}}"
    if character in LATEX_SYMBOLS:
        return rf"\ensuremath{{{LATEX_SYMBOLS[character]}}}"
    ascii_text = unicodedata.normalize("NFKD", character).encode("ascii", "ignore").decode()
    return escape_latex(ascii_text or f"[U+{ord(character):04X}]")


def _render_latex_block(block: Block, depth: int) -> Iterator[str]:
    match block:
        case Section(title, children):
            yield rf"\{'sub' * depth}section*{{{escape_latex(title)}}}"
            for child in children:
                yield from _render_latex_block(child, depth + 1)
        case Conclusion(task, headline, findings, caveats):
            yield rf"\textbf{{{escape_latex(f'{task}: {headline}' if task else headline)}}}"
            yield escape_latex(" ".join(findings))
            yield from (rf"\emph{{Note:}} {escape_latex(caveat)}" for caveat in caveats)
        case ResultTable():
            size = LATEX_WRAPPED_ROWS_PER_PAGE if block.wraps_last_column else LATEX_ROWS_PER_PAGE
            for page, rows in enumerate(batched(block.rows, size, strict=False)):
                yield from _render_latex_table(block, rows, is_continued=page > 0)
        case Image(title, caption, file_name):
            yield r"\begin{figure}[H]\centering"
            yield rf"\includegraphics[{LATEX_IMAGE_OPTIONS}]{{{file_name}}}"
            yield rf"\caption{{{escape_latex(title)}. {escape_latex(caption)}}}"
            yield r"\end{figure}"
        case Paragraph(text):
            yield escape_latex(text)
        case BulletList(items):
            yield from (r"\begin{itemize}", *(rf"\item {escape_latex(item)}" for item in items))
            yield r"\end{itemize}"
        case CodeBlock(text):  # not a verbatim environment, which `text` itself could close
            yield r"{\small\ttfamily\setlength\parskip{0pt}"
            for line in text.split("\n"):
                yield r"\mbox{}" + escape_latex(line).replace(" ", "\\ ") + r"\par"
            yield "}"
    yield ""


def _render_latex_table(
    table: ResultTable, rows: Sequence[ResultRow], is_continued: bool
) -> Iterator[str]:
    alignments = ["l" if i in table.text_columns else "r" for i in range(len(table.column_names))]
    if table.wraps_last_column:
        alignments[-1] = r"p{0.6\linewidth}"
    caption = f"{table.title}, continued." if is_continued else f"{table.title}. {table.note}"
    yield r"\begin{table}[H]\centering\small"
    yield rf"\caption{{{escape_latex(caption)}}}"
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    yield from (rf"\begin{{tabular}}{{{''.join(alignments)}}}", r"\toprule")
    yield from (" & ".join(map(escape_latex, table.column_names)) + r" \\", r"\midrule")
    for row in rows:
        cells = [
            escape_latex(cell) if index in table.text_columns else _format_latex_number(cell)
            for index, cell in enumerate(row.cells)
        ]
        if font := {"leader": "textbf", "baseline": "textit"}.get(row.role):
            cells[0] = rf"\{font}{{{cells[0]}}}"
        yield " & ".join(cells) + r" \\"
    yield from (r"\bottomrule", r"\end{tabular}}", r"\end{table}")


def _format_latex_number(cell: str) -> str:
    """Typeset minus signs and powers of ten in math mode."""
    text = escape_latex(cell)
    return re.sub(r"e(-?\d+)|-", lambda m: rf"${{\times}}10^{{{m[1]}}}$" if m[1] else "$-$", text)
