"""Editor features for specs, shared by the language server and the TUI's editor.

Offsets count the characters of a text with LF line endings. Incomplete text is accepted.
The imports are lazy because Pygments loads this package too. Only `server` imports pygls.
"""

lazy from gaexp.language_service.completion import Completion, get_completions
lazy from gaexp.language_service.diagnostics import check_document, get_diagnostics
lazy from gaexp.language_service.formatter import format_source
lazy from gaexp.language_service.highlighting import iter_highlights
lazy from gaexp.language_service.hover import find_definition, get_hover

__all__ = [
    "Completion",
    "check_document",
    "find_definition",
    "format_source",
    "get_completions",
    "get_diagnostics",
    "get_hover",
    "iter_highlights",
]
