"""The .gaxm file format."""

import io
import json
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gaexp
from gaexp.model_export import model_file
from gaexp.model_export.predict import predict_file
from gaexp.serialization.codec import serialize

GOLDEN = Path(__file__).parent / "format_1"
MODELS = sorted(GOLDEN.glob("*.gaxm"))


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zip_members(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def zip_with_checksum(members):
    """Zip `members` with a recomputed, valid checksum."""
    content = {name: member for name, member in members.items() if name != model_file.CHECKSUM}
    return zip_members(
        content | {model_file.CHECKSUM: model_file.compute_checksum(content.values())}
    )


def serialize_array(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def load_bytes(tmp_path_factory, registry):
    path = tmp_path_factory.mktemp("models") / "m.gaxm"

    def write_and_load(content):
        path.write_bytes(content)
        return gaexp.load_model(path)

    with pytest.MonkeyPatch.context() as patch:  # finding the plugins would take most of the time
        original = model_file.load_registry
        patch.setattr(
            model_file, "load_registry", lambda files: original(files) if files else registry
        )
        yield write_and_load


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_format_1_models_reproduce_their_predictions(path):
    predictions = pd.read_csv(
        io.BytesIO(predict_file(gaexp.load_model(path), GOLDEN / "rows.csv").content)
    )
    expected = pd.read_csv(path.with_suffix(".csv"))
    pd.testing.assert_frame_equal(predictions[list(expected)], expected, rtol=1e-4, atol=1e-5)


def test_model_file_contains_only_json_and_arrays_and_no_path(students, write_file, tmp_path):
    students.to_csv(tmp_path / "d.csv", index=False)
    spec = write_file(
        "s.gax", 'dataset d { source = file("d.csv"), target = mark }\ntrainer t = linear'
    )
    model = gaexp.export(gaexp.run(spec, workers=1), tmp_path / "m.gaxm")
    (tmp_path / "d.csv").unlink()
    shutil.rmtree(tmp_path / ".gaexp")
    members = read_members(tmp_path / "m.gaxm")
    manifest, _ = members.pop("model.json"), members.pop("sha256")
    assert json.loads(manifest)["format"] == 1
    assert tmp_path.name.encode() not in manifest
    assert {np.load(io.BytesIO(content)).dtype.kind for content in members.values()} == {"f"}
    loaded = gaexp.load_model(tmp_path / "m.gaxm")
    pd.testing.assert_frame_equal(loaded.predict(students), model.predict(students))
    assert model_file.serialize_model(loaded) == (tmp_path / "m.gaxm").read_bytes()


def test_load_model_rejects_newer_format(load_bytes):
    with pytest.raises(gaexp.Refusal, match="format 2") as raised:
        load_bytes(zip_members({"model.json": '{"format": 2}'}))
    assert raised.value.code == "unsupported-format-version"


def test_load_model_rejects_pickled_array(load_bytes):
    members = read_members(MODELS[0]) | {"arrays/0.npy": serialize_array(np.array([{}]))}
    with pytest.raises(gaexp.Refusal, match="allow_pickle") as raised:
        load_bytes(zip_with_checksum(members))
    assert raised.value.code == "invalid-model-file"


def test_load_model_rejects_oversized_content(load_bytes, monkeypatch):
    monkeypatch.setattr(model_file, "MAX_FILE_BYTES", 100_000)
    with pytest.raises(gaexp.Refusal) as raised:
        load_bytes(zip_members(read_members(MODELS[0]) | {"arrays/0.npy": bytes(200_000)}))
    assert raised.value.code == "limit-exceeded"


def test_load_model_requires_plugin_of_model(train_on_frame, students, tmp_path):
    @gaexp.function
    def halved(value: float) -> float:
        return value / 2

    results = train_on_frame("inputs = [halved(hours)], target = mark", plugins=[halved])
    model = gaexp.export(results, tmp_path / "m.gaxm")
    with pytest.raises(gaexp.Refusal, match=r"(?s)halved.*--plugin"):
        gaexp.load_model(tmp_path / "m.gaxm")
    loaded = gaexp.load_model(tmp_path / "m.gaxm", [halved])
    pd.testing.assert_frame_equal(loaded.predict(students), model.predict(students))


def iter_json_entries(tree):
    """Yield each (container, key) in a JSON value."""
    keys = tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ()
    for key in keys:
        yield tree, key
        yield from iter_json_entries(tree[key])


INVALID_VALUES = [
    None,
    True,
    0,
    -1,
    3,
    10**12,
    0.5,
    float("nan"),
    "",
    "x",
    [],
    {},
    [0],
    {"array": 0},
]
INVALID_ARRAYS = [
    np.array(1.0),
    np.zeros(0),
    np.ones((2, 2)),
    np.array([-5, 10**9]),
    np.array(["a"]),
]


def mutate_members(path, rng):
    """Return the members of a model file, with one deleted or modified."""
    members = read_members(path)
    name = rng.choice([*members, *["model.json"] * len(members)])
    if name == model_file.CHECKSUM or rng.random() < 0.05:
        del members[name]
    elif name == "model.json":
        manifest = json.loads(members[name])
        container, key = rng.choice(list(iter_json_entries(manifest)))
        container[key] = rng.choice(INVALID_VALUES)
        members[name] = json.dumps(manifest).encode()
    else:
        array = np.load(io.BytesIO(members[name]))
        members[name] = serialize_array(
            rng.choice([*INVALID_ARRAYS, array[:-1], array.T, array + 1000])
        )
    return members


def mutate_bytes(path, rng):
    """Return the bytes of `path`, truncated or with a few replaced."""
    content = path.read_bytes()
    start = rng.randrange(len(content))
    rest = content[start + rng.choice([0, 1, 4, len(content)]) :]
    return content[:start] + rng.randbytes(rng.choice([0, 1, 4])) + rest


@settings(max_examples=5 * settings().max_examples)
@given(st.sampled_from(MODELS), st.randoms(use_true_random=True))
def test_load_model_fuzz_rejects_corrupt_file_unless_model_is_intact(load_bytes, path, rng):
    for content in (mutate_bytes(path, rng), zip_members(mutate_members(path, rng))):
        with suppress(gaexp.Refusal):
            assert serialize(load_bytes(content)) == serialize(gaexp.load_model(path))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # from invalid weights
@settings(max_examples=5 * settings().max_examples)
@given(st.sampled_from(MODELS), st.randoms(use_true_random=True))
def test_load_model_fuzz_survives_edits_with_valid_checksum(load_bytes, path, rng):
    with suppress(gaexp.SpecError):
        assert isinstance(load_bytes(zip_with_checksum(mutate_members(path, rng))), gaexp.Pipeline)
