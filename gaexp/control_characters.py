"""The one rule for control characters, which terminals execute and XML and LaTeX reject."""

import re
import warnings

CONTROL_CHARACTERS = re.compile(
    r"(?!\r\n)["
    r"\x00-\x08\x0b-\x1f\x7f-\x9f"  # C0 except tab and line feed, DEL and C1
    r"\u202a-\u202e\u2066-\u2069"  # bidirectional overrides, which reorder the following text
    r"\ud800-\udfff\ufffe\uffff"  # not characters in UTF-8 or XML
    r"]"
)


def mask_control_characters(text: str) -> str:
    """Replace each control character by "?". Tabs, LF and CRLF remain."""
    return CONTROL_CHARACTERS.sub("?", text)


def mask_warnings() -> None:
    """Mask the warnings that this process prints. Only for processes that gaexp owns."""
    format_warning = warnings.formatwarning
    warnings.formatwarning = lambda *args, **kwargs: mask_control_characters(
        format_warning(*args, **kwargs)
    )
