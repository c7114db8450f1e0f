"""Serialization to JSON and raw arrays. Unlike a pickle, the data cannot contain code."""

import dataclasses
import hashlib
import json
import math
import struct
import sys
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype

from gaexp.components.component import Part
from gaexp.components.registry import Registry
from gaexp.serialization.code_hash import find_dependencies, get_package_name
from gaexp.serialization.records import Record, drop_defaults, from_stored_dict, to_stored_dict
from gaexp.typing import Array
from gaexp.utils.file_utils import read_bytes

_JSON_SCALAR_TYPES = {type(None), bool, int, float, str}
_HEADER_LENGTH = struct.Struct("<Q")


def encode_tree(
    value: object,
    encode_path: Callable[[Path], str] = lambda path: path.name,
    include_modules: bool = False,
) -> tuple[Any, list[Array]]:
    """Return `value` as a JSON tree, and the arrays that the tree refers to by index.

    `include_modules` adds the module of each record class, which must not affect fingerprints.
    """
    encoder = _Encoder(encode_path, include_modules)
    return encoder.encode(value), encoder.arrays


@dataclasses.dataclass
class _Encoder:
    """A class, because a recursive closure is a reference cycle that keeps the arrays alive."""

    encode_path: Callable[[Path], str]
    include_modules: bool
    arrays: list[Array] = dataclasses.field(default_factory=list)

    def encode(self, value: Any) -> Any:
        if type(value) in _JSON_SCALAR_TYPES:
            return value
        match value:  # the most frequent types first
            case Record() if dataclasses.is_dataclass(value):
                fields = {key: self.encode(item) for key, item in to_stored_dict(value).items()}
                tree = {"record": value.stored_name, "fields": fields}
                return tree | {"module": value.__module__} if self.include_modules else tree
            case list():
                return [self.encode(item) for item in value]
            case tuple():
                return {"tuple": [self.encode(item) for item in value]}
            case dict() | frozendict():
                pairs = [[self.encode(key), self.encode(item)] for key, item in value.items()]
                return {"dict" if isinstance(value, dict) else "frozendict": pairs}
            case np.ndarray() if value.dtype == object:
                return {"objects": value.tolist()}
            case np.ndarray():
                self.arrays.append(value)
                return {"array": len(self.arrays) - 1}
            case Part():
                component, names = value.component, value.component.stored_names
                defaults = {key: component.settings[key].default for key in component.omit_defaults}
                settings = drop_defaults(dict(value.settings), defaults)
                settings = {names.get(k, k): self.encode(v) for k, v in settings.items()}
                return {"part": [value.kind, value.name], "settings": settings}
            case np.generic():
                return value.item()
            case str() | int() | float():  # subclasses, such as enums
                return value
            case np.random.Generator():
                return {"generator": self.encode(value.bit_generator.state)}
            case Path():
                return {"path": self.encode_path(value)}
        raise TypeError(
            f"a {type(value).__name__} cannot be stored: use numbers, strings, arrays, lists, "
            "dicts or a dataclass that derives from gaexp.Record"
        )


def decode_tree(
    tree: Any, arrays: Sequence[Array], registry: Registry, allow_import: bool = False
) -> Any:
    """Invert `encode_tree`. Components are looked up in `registry` by name."""

    @cache
    def find_record_class(name: str, module: str | None) -> type[Record]:
        if allow_import and module and module not in sys.modules:
            _import_from_plugin(module, registry)
        return Record.find_subclass(name, module)

    return _Decoder(arrays, registry, find_record_class).decode(tree)


@dataclasses.dataclass
class _Decoder:
    arrays: Sequence[Array]
    registry: Registry
    find_record_class: Callable[[str, str | None], type[Record]]

    def decode(self, tree: Any) -> Any:
        match tree:
            case list():
                return [self.decode(item) for item in tree]
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"frozendict": pairs}:
                return frozendict(self.decode(pairs))
            case {"objects": items}:
                return np.array(items, dtype=object)
            case {"array": index}:
                return self.arrays[index]
            case {"part": [kind, name], "settings": settings}:
                component = self.registry.get_component(kind, name)
                names = {stored: name for name, stored in component.stored_names.items()}
                decoded = {names.get(k, k): self.decode(v) for k, v in settings.items()}
                return self.registry.kinds[kind].of(component.target, **decoded)
            case {"record": name, "fields": fields}:
                decoded = {key: self.decode(item) for key, item in fields.items()}
                return from_stored_dict(self.find_record_class(name, tree.get("module")), decoded)
            case {"generator": state}:
                generator = np.random.default_rng(0)
                generator.bit_generator.state = self.decode(state)
                return generator
            case {"path": name}:
                return Path(name)
        return tree


def serialize(value: object) -> bytes:
    """Return the header length, a JSON header, the bytes of each array, and a CRC-32 of these."""
    body = b"".join(_create_chunks(*encode_tree(value, include_modules=True)))
    return body + zlib.crc32(body).to_bytes(4, "little")


def deserialize(blob: bytes, registry: Registry, *, allow_import: bool = False) -> Any:
    """Invert `serialize`. Raises ValueError if `blob` is corrupt.

    A plugin may import the module of its state class only when it trains. For checkpoints,
    `allow_import` imports such a module if it is among the dependencies of a loaded plugin.
    """
    if zlib.crc32(memoryview(blob)[:-4]).to_bytes(4, "little") != blob[-4:]:
        raise ValueError("corrupt data (checksum mismatch)")
    try:
        offset = _HEADER_LENGTH.size + _HEADER_LENGTH.unpack_from(blob)[0]
        tree, layouts = json.loads(blob[_HEADER_LENGTH.size : offset])
        arrays = []
        for dtype, shape in layouts:
            flat = np.frombuffer(blob, descr_to_dtype(dtype), math.prod(shape), offset)
            arrays.append(flat.reshape(shape).copy())
            offset += flat.nbytes
        return decode_tree(tree, arrays, registry, allow_import)
    except (struct.error, LookupError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError(f"corrupt data ({type(error).__name__}: {error})") from error


def compute_fingerprint(value: object) -> str:
    """Hash `value`. A `Path` contributes the content of its file, not its name."""
    tree, arrays = encode_tree(value, lambda path: hashlib.sha256(read_bytes(path)).hexdigest())
    digest = hashlib.sha256()
    for chunk in _create_chunks(tree, arrays):
        digest.update(chunk)
    return digest.hexdigest()[:32]


def _import_from_plugin(module: str, registry: Registry) -> None:
    plugins = {get_package_name(component.target) for component in registry.providers}
    if any(module.partition(".")[0] in find_dependencies(plugin) for plugin in plugins):
        with suppress(ImportError):  # the class is then reported as unknown
            import_module(module)


def _create_chunks(tree: Any, arrays: list[Array]) -> list[Any]:
    """Return the header and views of `arrays`, which may be too large to copy."""
    layouts = [(a.dtype.descr if a.dtype.names else a.dtype.str, a.shape) for a in arrays]
    header = json.dumps([tree, layouts], separators=(",", ":")).encode()
    buffers = [array.ravel().view(np.uint8) for array in arrays]
    return [_HEADER_LENGTH.pack(len(header)), header, *buffers]
