"""String formatting for messages: spelling suggestions, plurals and articles."""

from bisect import bisect
from collections.abc import Iterable
lazy import difflib

MAX_LISTED_NAMES = 30
MAX_COMPARED_NAMES = 200


def find_closest_name(name: str, known_names: Iterable[str]) -> str | None:
    """Return the known name of which `name` is most likely a typo, if any is similar."""
    by_casefold = {known.casefold(): known for known in known_names}
    name, candidates = name.casefold()[:100], list(by_casefold)
    if len(candidates) > MAX_COMPARED_NAMES:  # a typo leaves the prefix or the suffix intact
        by_suffix = _find_neighbors(name[::-1], [known[::-1] for known in candidates])
        candidates = [*_find_neighbors(name, candidates), *(known[::-1] for known in by_suffix)]
    matches = difflib.get_close_matches(name, candidates, n=1, cutoff=0.6)
    return by_casefold[matches[0]] if matches else None


def _find_neighbors(name: str, known_names: list[str]) -> list[str]:
    """Return the names that are next to `name` in sorted order."""
    ordered, radius = sorted(known_names), MAX_COMPARED_NAMES // 8
    index = bisect(ordered, name)
    return ordered[max(index - radius, 0) : index + radius]


def format_suggestion(
    name: str,
    known_names: Iterable[str],
    prefix: str = "Choose from",
    max_listed: int = MAX_LISTED_NAMES,
) -> str:
    """Return a hint that suggests the closest of `known_names` and lists them after `prefix`."""
    names = list(dict.fromkeys(known_names))
    listing = ", ".join(names[:max_listed]) + (", ..." if len(names) > max_listed else "")
    closest = find_closest_name(name, names)
    suggestion = f'Did you mean "{closest}"? ' if closest else ""
    return f"{suggestion}{prefix}{f': {listing}' if max_listed else ''}." if names else ""


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Return `count` with the singular or plural noun, as in "1 row" and "2,000 rows"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def add_article(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"
