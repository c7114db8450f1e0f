"""The language server: `gaexp.language_service` over the Language Server Protocol."""

import asyncio
import re
import sys
from bisect import bisect_right
from contextlib import redirect_stdout
from importlib.metadata import version
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO, cast

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from gaexp import language_service
from gaexp.components.registry import Registry
from gaexp.diagnostics import Diagnostic, Source, Span
from gaexp.exceptions import SpecError

DEBOUNCE_SECONDS = 0.1
ITEM_KINDS = {
    "keyword": types.CompletionItemKind.Keyword,
    "setting": types.CompletionItemKind.Property,
    "component": types.CompletionItemKind.Function,
    "label": types.CompletionItemKind.Variable,
    "column": types.CompletionItemKind.Field,
    "literal": types.CompletionItemKind.EnumMember,
}
SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


class GaxLanguageServer(LanguageServer):
    """Converts between offsets and LSP positions, which most editors count in UTF-16 units."""

    def __init__(self, registry: Registry) -> None:
        sync_kind = types.TextDocumentSyncKind.Full
        super().__init__("gaexp", version("gaexp"), text_document_sync_kind=sync_kind)
        self.registry = registry
        self.latest_check_ids: dict[str, object] = {}

    def get_source(self, uri: str) -> Source:
        """In a buffer without a file, paths are relative to the server's working directory."""
        path = Path(to_fs_path(uri) or "untitled.gax").absolute()
        text = re.sub(r"\r\n?", "\n", self.workspace.get_text_document(uri).source)
        # Replacing a byte order mark by a space preserves the columns of the first line.
        return Source(str(path), text.replace("\ufeff", " "), path.parent)

    def get_cursor(self, uri: str, position: types.Position) -> tuple[Source, int]:
        """Return the document's source and the offset of `position` in it."""
        source = self.get_source(uri)
        lines = source.text.split("\n")
        if position.line >= len(lines):
            return source, len(source.text)
        line_start = sum(len(line) + 1 for line in lines[: position.line])
        widths = map(self.workspace.position_codec.client_num_units, lines[position.line])
        return source, line_start + bisect_right(list(accumulate(widths)), position.character)

    def to_range(self, span: Span) -> types.Range:
        def to_position(offset: int) -> types.Position:
            lines = span.source.text[:offset].split("\n")
            column = self.workspace.position_codec.client_num_units(lines[-1])
            return types.Position(len(lines) - 1, column)

        return types.Range(to_position(span.start), to_position(span.end))

    def to_location(self, span: Span) -> types.Location:
        return types.Location(span.source.path.resolve().as_uri(), self.to_range(span))

    async def check_document(self, uri: str) -> None:
        """Publish the document's diagnostics, unless it changes or closes in the meantime."""
        check_id = self.latest_check_ids[uri] = object()
        await asyncio.sleep(DEBOUNCE_SECONDS)
        if self.latest_check_ids.get(uri) is not check_id:
            return
        source = self.get_source(uri)
        # In a thread, so that requests are answered while a large data file is read.
        results = await asyncio.to_thread(language_service.get_diagnostics, source, self.registry)
        if self.latest_check_ids.get(uri) is check_id:
            self.publish_diagnostics(uri, [self._convert_diagnostic(d, source) for d in results])

    def publish_diagnostics(self, uri: str, diagnostics: list[types.Diagnostic]) -> None:
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, diagnostics))

    def _convert_diagnostic(self, diagnostic: Diagnostic, source: Source) -> types.Diagnostic:
        """A diagnostic in an imported file is shown at the top of `source`, with a link."""
        span, message, links = diagnostic.span or Span(source, 0, 0), diagnostic.message, None
        if span.source is not source:
            links = [types.DiagnosticRelatedInformation(self.to_location(span), message)]
            span, message = Span(source, 0, 0), f"{span}: {message}"
        return types.Diagnostic(
            self.to_range(span),
            f"{message}\n{diagnostic.hint}".strip(),
            SEVERITIES[diagnostic.severity],
            code=diagnostic.code or None,
            source="gaexp",
            related_information=links,
        )


# pygls passes the server to a handler whose first parameter is named `ls`.
async def _handle_change(ls: GaxLanguageServer, params: types.DidChangeTextDocumentParams) -> None:
    await ls.check_document(params.text_document.uri)


async def _handle_save(ls: GaxLanguageServer, params: types.DidSaveTextDocumentParams) -> None:
    """Check all open specs, since any of them may import the saved file."""
    await asyncio.gather(*map(ls.check_document, list(ls.latest_check_ids)))


def _handle_close(ls: GaxLanguageServer, params: types.DidCloseTextDocumentParams) -> None:
    ls.latest_check_ids.pop(params.text_document.uri, None)
    ls.publish_diagnostics(params.text_document.uri, [])


def _list_completions(
    ls: GaxLanguageServer, params: types.CompletionParams
) -> types.CompletionList:
    source, offset = ls.get_cursor(params.text_document.uri, params.position)
    items = [
        types.CompletionItem(
            item.label,
            kind=ITEM_KINDS[item.role],
            detail=item.detail,
            documentation=types.MarkupContent(types.MarkupKind.Markdown, item.documentation),
            sort_text=f"{rank:05}",
            text_edit=types.TextEdit(ls.to_range(Span(source, item.start, item.end)), item.text),
        )
        for rank, item in enumerate(language_service.get_completions(source, offset, ls.registry))
    ]
    return types.CompletionList(is_incomplete=False, items=items)


def _get_hover(ls: GaxLanguageServer, params: types.HoverParams) -> types.Hover | None:
    source, offset = ls.get_cursor(params.text_document.uri, params.position)
    if (hover := language_service.get_hover(source, offset, ls.registry)) is None:
        return None
    contents = types.MarkupContent(types.MarkupKind.Markdown, hover.text)
    return types.Hover(contents, ls.to_range(hover.span))


def _get_definition(ls: GaxLanguageServer, params: types.DefinitionParams) -> types.Location | None:
    source, offset = ls.get_cursor(params.text_document.uri, params.position)
    span = language_service.find_definition(source, offset, ls.registry)
    if span and span.source is source:
        return types.Location(params.text_document.uri, ls.to_range(span))
    return ls.to_location(span) if span else None


def _format_document(
    ls: GaxLanguageServer, params: types.DocumentFormattingParams
) -> list[types.TextEdit]:
    source = ls.get_source(params.text_document.uri)
    try:
        text = language_service.format_source(source)
    except SpecError:
        return []  # the syntax errors are already published
    full_range = ls.to_range(Span(source, 0, len(source.text)))
    return [] if text == source.text else [types.TextEdit(full_range, text)]


class _ProtocolOutput:
    """pygls would close standard output at the end, and log each failed write and continue."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.error: Exception | None = None

    def write(self, content: bytes) -> None:
        try:
            self._stream.write(content)
            self._stream.flush()
        except Exception as error:
            self.error = error
            raise SystemExit from None  # on which `start_io` returns

    def flush(self) -> None:
        pass

    def close(self) -> None:
        pass


def run_server(registry: Registry) -> None:
    """Serve on standard input and output until the client exits."""
    server = GaxLanguageServer(registry)
    server.feature(types.TEXT_DOCUMENT_DID_OPEN)(_handle_change)
    server.feature(types.TEXT_DOCUMENT_DID_CHANGE)(_handle_change)
    server.feature(types.TEXT_DOCUMENT_DID_SAVE)(_handle_save)
    server.feature(types.TEXT_DOCUMENT_DID_CLOSE)(_handle_close)
    options = types.CompletionOptions(trigger_characters=["(", "[", "`"])
    server.feature(types.TEXT_DOCUMENT_COMPLETION, options)(_list_completions)
    server.feature(types.TEXT_DOCUMENT_HOVER)(_get_hover)
    server.feature(types.TEXT_DOCUMENT_DEFINITION)(_get_definition)
    server.feature(types.TEXT_DOCUMENT_FORMATTING)(_format_document)
    output = _ProtocolOutput(sys.stdout.buffer)
    with redirect_stdout(sys.stderr):  # a plugin's output would corrupt the protocol stream
        server.start_io(sys.stdin.buffer, cast(BinaryIO, output))
    if output.error:
        raise output.error
