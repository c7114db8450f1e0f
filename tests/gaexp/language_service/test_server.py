"""Drives `gaexp lsp` over standard input and output with pytest-lsp's client."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import pytest_lsp
from lsprotocol import types
from pytest_lsp import ClientServerConfig, LanguageClient

pytestmark = pytest.mark.asyncio(loop_scope="module")

DATASET = 'dataset sông { source = file("river.csv"), inputs = [lưu_lượng], target = расход }'


@pytest_lsp.fixture(
    config=ClientServerConfig(server_command=[sys.executable, "-m", "gaexp", "lsp"]),
    scope="module",
    loop_scope="module",
)
async def client(lsp_client: LanguageClient):
    capabilities = pytest_lsp.client_capabilities("visual-studio-code")
    await lsp_client.initialize_session(types.InitializeParams(capabilities))
    yield
    await lsp_client.shutdown_session()


@pytest.fixture
def open_document(client, write_file, tmp_path):
    write_file(
        "my data/river.csv", "lưu_lượng,расход\n" + "".join(f"{n % 7},{n % 5}\n" for n in range(30))
    )
    uri = (tmp_path / "my data" / "s.gax").as_uri()

    async def open_text(text):
        item = types.TextDocumentItem(uri, "gax", 1, text)
        client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        await client.wait_for_notification(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        return types.TextDocumentIdentifier(uri)

    return open_text


def count_utf16_units(text):
    return len(text.encode("utf-16-le")) // 2


def find_range(text, word):
    """Return the LSP range of the last occurrence of `word`."""
    lines = text[: text.rindex(word)].split("\n")
    line, start = len(lines) - 1, count_utf16_units(lines[-1])
    return types.Range(
        types.Position(line, start), types.Position(line, start + count_utf16_units(word))
    )


async def test_diagnostics_are_published_with_code_and_cleared_on_change(client, open_document):
    text = f"{DATASET}\r\ntrainer 𝒔ети_lưu = backprop {{ эпохи = 3 }}\r\n"
    document = await open_document(text)
    (diagnostic,) = client.diagnostics[document.uri]
    assert diagnostic.range == find_range(text, "эпохи")
    assert diagnostic.code == "unknown-setting"
    message, hint = diagnostic.message.split("\n")
    assert "эпохи" in message
    assert "epochs" in hint
    change = types.TextDocumentContentChangeWholeDocument(text.replace("эпохи", "epochs"))
    identifier = types.VersionedTextDocumentIdentifier(2, document.uri)
    client.text_document_did_change(types.DidChangeTextDocumentParams(identifier, [change]))
    await client.wait_for_notification(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    assert not client.diagnostics[document.uri]


async def test_completion_replaces_column_prefix(client, open_document):
    text = 'dataset sông { source = file("river.csv"), where = `🌊` > 0, target = расх }'  # noqa: RUF001
    word = find_range(text, "расх")  # noqa: RUF001
    params = types.CompletionParams(await open_document(text), word.end)
    (item,) = (await client.text_document_completion_async(params)).items
    assert item.text_edit == types.TextEdit(word, "расход")


async def test_hover_describes_column(client, open_document):
    word = find_range(DATASET, "lưu_lượng")
    hover = await client.text_document_hover_async(
        types.HoverParams(await open_document(DATASET), word.start)
    )
    assert (hover.range, "from 0 to 6" in hover.contents.value) == (word, True)


async def test_definition_and_diagnostics_link_to_imported_file(client, open_document, write_file):
    common = "# lưu\nlet поиск = ga(population = 0)"
    uri = write_file("my data/common.gax", common).as_uri()
    text = 'use "common.gax"\nproblem p = sphere\ntrainer t = поиск'
    document = await open_document(text)
    params = types.DefinitionParams(document, find_range(text, "поиск").start)
    assert await client.text_document_definition_async(params) == types.Location(
        uri, find_range(common, "поиск")
    )
    (diagnostic,) = client.diagnostics[document.uri]
    assert diagnostic.related_information[0].location == types.Location(
        uri, find_range(common, "0")
    )


@pytest.mark.parametrize(("text", "edits"), [("seed=1", ["seed = 1\n"]), ("seed:1", [])])
async def test_formatting_edits_only_valid_documents(client, open_document, text, edits):
    params = types.DocumentFormattingParams(
        await open_document(text), types.FormattingOptions(4, True)
    )
    response = await client.text_document_formatting_async(params)
    assert [(edit.range, edit.new_text) for edit in response] == [
        (find_range(text, text), e) for e in edits
    ]


def run_session(stdout):
    messages = [
        {"id": 1, "method": "initialize", "params": {"capabilities": {}}},
        {"id": 2, "method": "shutdown"},
        {"method": "exit"},
    ]
    bodies = [json.dumps({"jsonrpc": "2.0", **message}) for message in messages]
    session = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies)
    command = [sys.executable, "-m", "gaexp", "lsp"]
    return subprocess.run(
        command, input=session, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=120
    )


async def test_clean_session_exits_with_status_0_and_no_output_on_stderr():
    process = run_session(subprocess.PIPE)
    assert (process.returncode, process.stderr) == (0, "")
    assert '"id": 2' in process.stdout


async def test_failed_write_ends_session_with_error():
    with Path("/dev/full").open("w") as full_disk:
        process = run_session(full_disk)
    assert process.returncode == 2
    assert process.stderr.startswith("error: cannot write to standard output")
