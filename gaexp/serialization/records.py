"""Serializable dataclasses, their stored names, and traversal of nested values."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, ClassVar, cast

from gaexp.components.component import Part


class Record:
    """The base class of serializable dataclasses, for checkpoints and saved models.

    Fields may be numbers, strings, arrays, generators, parts, other records, and lists, tuples and
    dicts of these. A field with ``compare=False`` is not stored and is loaded as its default.

    Files hold "PACKAGE.CLASS" and the field names. To rename either in Python, keep the stored name
    with the class keyword `stored_name`, or with ``field(metadata={"stored_name": ...})``. A field
    with ``metadata={"omit_default": True}`` is stored only if it differs from its default, so
    adding one changes neither existing files nor their hashes.
    """

    stored_name: ClassVar[str]

    def __init_subclass__(cls, stored_name: str | None = None, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        default = f"{cls.__module__.partition('.')[0]}.{cls.__name__}"
        # dataclass(slots=True) creates the class again, with its attributes but not its keywords.
        cls.stored_name = stored_name or vars(cls).get("stored_name", default)

    @classmethod
    def find_subclass(cls, stored_name: str, module: str | None = None) -> type[Record]:
        """Return the latest class with `stored_name`, preferring `module`. Raises LookupError."""
        matches = [record for record in cls.iter_subclasses() if record.stored_name == stored_name]
        if not matches:
            raise LookupError(f"no loaded plugin defines the record {stored_name}")
        return ([record for record in matches if record.__module__ == module] or matches)[-1]

    @classmethod
    def iter_subclasses(cls) -> Iterator[type[Record]]:
        """Yield all loaded subclasses, the latest definitions last."""
        for subclass in cls.__subclasses__():
            yield subclass
            yield from subclass.iter_subclasses()


@cache
def get_stored_fields(cls: type) -> Mapping[str, str]:
    """Map the name of each stored field to its stored name. Empty if `cls` is no dataclass."""
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    return {f.name: f.metadata.get("stored_name", f.name) for f in fields if f.compare}


def to_stored_dict(value: Any) -> dict[str, Any]:
    """Return the fields of the dataclass instance `value`, by stored name."""
    fields = {key: getattr(value, name) for name, key in get_stored_fields(value.__class__).items()}
    return drop_defaults(fields, get_omitted_defaults(value.__class__))


@cache
def get_omitted_defaults(cls: type) -> Mapping[str, Any]:
    """Return the default of each field that has `omit_default`, by stored name."""
    return {
        get_stored_fields(cls)[f.name]: f.default_factory()
        if callable(f.default_factory)
        else f.default
        for f in (dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ())
        if f.metadata.get("omit_default")
    }


def drop_defaults(values: dict[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Remove from `values` each entry that equals the one in `defaults`, and return `values`."""
    for key, default in defaults.items():
        if key in values and type(values[key]) is type(default) and values[key] == default:
            del values[key]
    return values


def from_stored_dict[T](cls: type[T], fields: Mapping[str, Any]) -> T:
    """Invert `to_stored_dict`. Raises TypeError for a missing or unknown field."""
    names = _get_attribute_names(cast(type, cls))
    return cls(**{names.get(key, key): value for key, value in fields.items()})


@cache
def _get_attribute_names(cls: type) -> Mapping[str, str]:
    return {key: name for name, key in get_stored_fields(cls).items()}


def get_children(value: Any) -> list[Any]:
    """Return the settings of a part, the fields of a dataclass, or the items of a collection."""
    match value:
        case Part():
            return list(value.settings.values())
        case dict() | frozendict():
            return list(value.values())
        case list() | tuple():
            return list(value)
    return [getattr(value, name) for name in get_stored_fields(value.__class__)]


def walk_values(value: object) -> Iterator[Any]:
    """Yield `value` and all nested values, in pre-order."""
    stack = [value]
    while stack:
        yield (current := stack.pop())
        stack.extend(reversed(get_children(current)))


def transform_values(value: Any, transform: Callable[[Any], Any]) -> Any:
    """Return a copy of `value` with `transform` applied to all nested values, in post-order."""
    match value:
        case Part():
            value = value.replace(**transform_values(value.settings, transform))
        case dict() | frozendict():
            items = {key: transform_values(item, transform) for key, item in value.items()}
            value = frozendict(items) if isinstance(value, frozendict) else items
        case list() | tuple():
            value = type(value)(transform_values(item, transform) for item in value)
        case _ if names := get_stored_fields(value.__class__):
            fields = {name: transform_values(getattr(value, name), transform) for name in names}
            value = dataclasses.replace(value, **fields)
    return transform(value)
