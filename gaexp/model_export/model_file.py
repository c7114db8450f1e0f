"""The .gaxm format: a zip of `model.json` and NumPy arrays. Loading it executes no stored code."""

import hashlib
import io
import json
import operator
import os
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from gaexp.components.loader import Plugin, load_registry
from gaexp.components.registry import Registry
from gaexp.exceptions import Refusal, SpecError
from gaexp.inference.pipeline import Pipeline
from gaexp.protocols.sources import Table
from gaexp.serialization.codec import decode_tree, encode_tree
from gaexp.utils.file_utils import read_bytes
from gaexp.utils.threads import map_in_threads

SUFFIX = ".gaxm"
FORMAT = 1
MANIFEST, CHECKSUM, ARRAY_NAME = "model.json", "sha256", "arrays/{}.npy"
MAX_FILE_BYTES = 2_000_000_000  # both compressed and decompressed
MAX_MANIFEST_BYTES = 100_000_000
REEXPORT_HINT = "Export it again with: gaexp export SPEC -o MODEL.gaxm"


def serialize_model(pipeline: Pipeline) -> bytes:
    """The output is deterministic: the same `pipeline` always gives the same bytes."""
    tree, arrays = encode_tree(pipeline)
    manifest = {"format": FORMAT, "gaexp": version("gaexp"), "arrays": len(arrays), "model": tree}
    members = {MANIFEST: json.dumps(manifest).encode()}
    for index, array in enumerate(arrays):
        np.save(content := io.BytesIO(), array, allow_pickle=False)
        members[ARRAY_NAME.format(index)] = content.getvalue()
    members[CHECKSUM] = compute_checksum(members.values())
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_DEFLATED)  # no timestamp
    return buffer.getvalue()


def compute_checksum(members: Iterable[bytes]) -> bytes:
    """Zip tools update the CRCs of edited members, so an edited weight needs this to be noticed."""
    return hashlib.sha256(b"".join(members)).hexdigest().encode()


def load_model(path: str | os.PathLike[str], plugins: Iterable[Plugin] = ()) -> Pipeline:
    """Load a .gaxm file. A model that was trained with `plugins` needs them again."""
    pipeline = _read_model(Path(path), plugins)
    _validate_model(pipeline, Path(path))
    return pipeline


def load_model_and_table(
    path: Path, data_path: Path, plugins: Iterable[Plugin] = ()
) -> tuple[Pipeline, Table]:
    """Load a .gaxm file, and read a large `data_path` while the model loads its kernels."""
    pipeline = _read_model(path, plugins)
    steps: list[Callable[[], Any]] = [
        partial(_validate_model, pipeline, path),
        lambda: pipeline.input_schema.read_file(data_path),
    ]
    size = data_path.stat().st_size if data_path.is_file() else 0
    return pipeline, map_in_threads(operator.call, steps, size)[1]


def _read_model(path: Path, plugins: Iterable[Plugin]) -> Pipeline:
    registry, content = load_registry(plugins), read_bytes(path, MAX_FILE_BYTES)
    with _translate_errors(path):
        return _deserialize_model(content, path.name, registry)


def _validate_model(pipeline: Pipeline, path: Path) -> None:
    with _translate_errors(path):
        _validate_pipeline(pipeline)


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except SpecError:
        raise
    except Exception as error:  # zipfile, json, NumPy and plugins raise unrelated types
        message = f'"{path.name}" is corrupt, or is not a gaexp model ({error})'
        raise Refusal(message, REEXPORT_HINT, code="invalid-model-file") from None


def _deserialize_model(content: bytes, name: str, registry: Registry) -> Pipeline:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > MAX_FILE_BYTES or archive.getinfo(MANIFEST).file_size > MAX_MANIFEST_BYTES:
            message = f'"{name}" would decompress to {size:,} bytes, more than any model needs'
            raise Refusal(message, REEXPORT_HINT, code="limit-exceeded")
        manifest = json.loads(text := _read_member(archive, MANIFEST))
        if manifest["format"] > FORMAT:
            message = (
                f'"{name}" has format {manifest["format"]}, and this gaexp reads up to {FORMAT}'
            )
            raise Refusal(message, "Upgrade gaexp.", code="unsupported-format-version")
        blobs = [_read_member(archive, ARRAY_NAME.format(i)) for i in range(manifest["arrays"])]
        if _read_member(archive, CHECKSUM) != compute_checksum([text, *blobs]):
            raise ValueError("its content does not match its checksum")
    arrays = [np.lib.format.read_array(io.BytesIO(blob), allow_pickle=False) for blob in blobs]
    try:
        pipeline = decode_tree(manifest["model"], arrays, registry)
    except Refusal as error:
        raise Refusal(
            f'cannot open "{name}": {error.message}', error.hint, code=error.code
        ) from None
    if not isinstance(pipeline, Pipeline):
        raise TypeError(f"it contains a {type(pipeline).__name__}")
    return pipeline


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Decompress no more than the declared size, whatever the compressed stream contains."""
    entry = archive.getinfo(name)
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} uses an unsupported compression method")
    with archive.open(entry) as member:
        return member.read(entry.file_size + 1)


def _validate_pipeline(pipeline: Pipeline) -> None:
    """Predict for a row of missing values, so that inconsistent components fail on loading."""
    missing = {"f": np.nan, "O": None, "M": np.datetime64("NaT", "ms")}
    column_types, preprocessor = pipeline.input_schema.column_types, pipeline.preprocessor
    columns = {name: np.array([missing[kind]]) for name, kind in column_types.items()}
    pipeline.predict_table(Table("a dummy row", columns, np.ones(1, int)))
    raw = preprocessor.imputed_row[None]
    pipeline.build_output_columns(pipeline.model.predict(preprocessor.scale_inputs(raw), raw), 0.5)
