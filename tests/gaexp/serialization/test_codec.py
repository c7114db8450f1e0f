import gc
import subprocess
import sys
import weakref
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import gaexp
from gaexp.serialization.codec import deserialize, serialize

scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
numeric_arrays = arrays(
    st.sampled_from(["f4", "f8", "i8", "?", "M8[ms]"]), st.sampled_from([0, 3, (2, 2)])
)
values = st.recursive(
    scalars | numeric_arrays,
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@dataclass
class Checkpoint(gaexp.Record):
    rng: np.random.Generator
    log: np.ndarray


@given(values)
def test_serialize_round_trips_nested_values(value):
    restored = deserialize(serialize(value), gaexp.Registry())
    np.testing.assert_equal(restored, value)
    assert serialize(restored) == serialize(value)


def test_serialize_round_trips_generator_and_structured_array():
    checkpoint = Checkpoint(
        np.random.default_rng(1), np.array([(1, 0.5)], [("epoch", "i8"), ("error", "f8")])
    )
    checkpoint.rng.random(3, np.float32)
    restored = deserialize(serialize(checkpoint), gaexp.Registry())
    assert (
        restored.rng.random(4, np.float32).tolist() == checkpoint.rng.random(4, np.float32).tolist()
    )
    assert restored.log["error"].tolist() == [0.5]


@given(st.data())
def test_deserialize_detects_any_corrupt_byte(data):
    blob = bytearray(serialize({"weights": np.arange(9.0)}))
    blob[data.draw(st.integers(0, len(blob) - 1))] ^= data.draw(st.integers(1, 255))
    with pytest.raises(ValueError, match="corrupt"):
        deserialize(bytes(blob), gaexp.Registry())


def test_codec_frees_arrays_without_garbage_collector():
    gc.disable()
    try:
        array = np.zeros(3)
        references = [
            weakref.ref(array),
            weakref.ref(deserialize(serialize(array), gaexp.Registry())),
        ]
        del array
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


def test_serialize_lists_supported_types_in_error():
    with pytest.raises(TypeError, match=r"a set cannot be stored.*gaexp\.Record"):
        serialize({"seen": {1}})


def test_compute_fingerprint_hashes_file_content_not_path(write_file):
    paths = write_file("a", "1"), write_file("b", "1"), write_file("sub/a", "2")
    original, copy, edited = map(gaexp.compute_fingerprint, paths)
    assert original == copy != edited


def test_codec_round_trips_frozendict_with_parts(registry):
    value = frozendict(stage=gaexp.Trainer.of(registry.get_component("trainer", "constant").target))
    restored = deserialize(serialize(value), registry)
    assert (type(restored), restored) == (frozendict, value)
    assert gaexp.compute_fingerprint(frozendict(a=1)) != gaexp.compute_fingerprint(frozendict(a=2))


STATE = """import dataclasses, gaexp
@dataclasses.dataclass
class State(gaexp.Record):
    {}: int
"""
LAZY = """import gaexp
@gaexp.component("trainer")
def lazy():
    from lazy_states import first, second
"""
READER = """import sys, gaexp
from gaexp.serialization.codec import deserialize
registry, blob = gaexp.load_registry(sys.argv[2:]), open("blob", "rb").read()
print(deserialize(blob, registry, allow_import=sys.argv[1] == "True"))
"""


@pytest.mark.parametrize(
    ("allow_import", "plugins", "expected"),
    [
        (True, ["lazy.py"], "[State(step=1), State(epoch=2)]"),
        (False, ["lazy.py"], "no loaded plugin defines the record lazy_states.State"),
        (True, [], "no loaded plugin defines the record lazy_states.State"),
    ],
)
def test_deserialize_imports_only_dependencies_of_loaded_plugins(
    write_file, tmp_path, allow_import, plugins, expected
):
    write_file("lazy_states/first.py", STATE.format("step"))
    write_file("lazy_states/second.py", STATE.format("epoch"))
    write_file("lazy.py", LAZY)
    writer = "from lazy_states import first, second\n"
    writer += "from gaexp.serialization.codec import serialize\n"
    writer += "open('blob', 'wb').write(serialize([first.State(1), second.State(2)]))"
    subprocess.run([sys.executable, "-c", writer], cwd=tmp_path, check=True)
    command = [sys.executable, "-c", READER, str(allow_import), *plugins]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert expected in process.stdout + process.stderr
