"""Every name in stores, .gaxm files and JSON output, against the snapshot of the released format.

A name that changes or disappears needs a migration. A new field or setting of a listed record or
component must omit its default, or the hashes that identify stored runs would change.
"""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gaexp
from gaexp.serialization.codec import decode_tree, deserialize, encode_tree, serialize
from gaexp.serialization.records import Record, get_omitted_defaults, get_stored_fields

SNAPSHOT_PATH = Path(__file__).with_name("stored_names.json")
SPEC = """
repeats = 3
dataset line { source = file("line.csv"), target = y }
problem bowl = sphere(dimensions = sweep(2, 3))
trainer short = ga { population = 4, generations = 1 }
trainer long = ga { population = 4, generations = 2 }
"""


@pytest.fixture(scope="module")
def snapshot():
    return json.loads(SNAPSHOT_PATH.read_text())


def list_records():
    """Field order counts too: it is part of the hash by which `show` finds earlier results."""
    for name in ("Results", "ChainState", "Pipeline"):  # import the modules that define the records
        getattr(gaexp, name)
    records = (
        record for record in Record.iter_subclasses() if record.__module__.startswith("gaexp.")
    )
    return {
        r.stored_name: [
            n for n in get_stored_fields(r).values() if n not in get_omitted_defaults(r)
        ]
        for r in records
    }


def list_components(registry):
    return {
        f"{c.kind}: {c.name}": [
            c.stored_names.get(name, name) for name in c.settings if name not in c.omit_defaults
        ]
        for c in registry.providers
    }


def list_run_keys(store_directory):
    """The keys of the JSON output, and the names inside the store, of a small run."""
    frame = pd.DataFrame({"x": np.arange(40.0) % 13, "y": np.sin(np.arange(40.0))})
    results = gaexp.run(SPEC, data={"line": frame}, store=store_directory, workers=1)
    output = results.to_json()
    connection = sqlite3.connect(store_directory / "results.sqlite")
    with closing(connection):
        columns = {
            f"table {name}": [row[1] for row in connection.execute(f"PRAGMA table_info({name})")]
            for name in ("runs", "trials")
        }
        (outcome,) = connection.execute("SELECT outcome FROM trials").fetchone()
    return columns | {
        "outcome": list(json.loads(outcome)),
        "dataset metadata": list(results.plan.tasks[0].metadata),
        "problem metadata": list(results.plan.tasks[1].metadata),
        "output": list(output),
        "trial": list(output["trials"][-1]),
        "comparison": list(output["comparisons"][0]),
        "ranking": list(output["ranking"]),
        "ranked arm": list(output["ranking"]["arms"][0]),
        "verdict": list(output["verdicts"][0]),
        "comparisons frame": list(results.comparisons),
        "history frame": list(results.history),
    }


def test_record_and_field_names_match_snapshot(snapshot):
    records = list_records()
    assert {name: records.get(name) for name in snapshot["records"]} == snapshot["records"]


def test_component_and_setting_names_match_snapshot(snapshot, registry):
    components = list_components(registry)
    assert {name: components.get(name) for name in snapshot["components"]} == snapshot["components"]


def test_store_and_json_keys_match_snapshot(snapshot, tmp_path):
    for name, keys in list_run_keys(tmp_path).items():
        expected = snapshot["keys"][name]
        assert [key for key in keys if key in expected] == expected


@dataclass(slots=True)
class Renamed(Record, stored_name="example.Original"):
    row_count: int = field(metadata={"stored_name": "rows"})
    notes: list[str] = field(default_factory=list, metadata={"omit_default": True})


@gaexp.component(
    "model", name="offset", stored_names={"intercept": "shift"}, omit_defaults=("slope",)
)
def add_intercept(x, *, intercept, slope=1.0):
    return slope * x + intercept


def test_codec_writes_stored_names_of_record(registry):
    assert encode_tree(Renamed(3))[0] == {"record": "example.Original", "fields": {"rows": 3}}
    assert deserialize(serialize(Renamed(3)), registry) == Renamed(3)


def test_codec_writes_stored_names_of_settings():
    model = gaexp.Model.of(add_intercept, intercept=2.0)
    tree, arrays = encode_tree(model)
    assert tree == {"part": ["model", "offset"], "settings": {"shift": 2.0}}
    assert decode_tree(tree, arrays, gaexp.load_registry([add_intercept])) == model


def test_codec_writes_omitted_values_that_differ_from_their_defaults():
    assert encode_tree(Renamed(3, ["a"]))[0]["fields"] == {"rows": 3, "notes": ["a"]}
    model = gaexp.Model.of(add_intercept, intercept=2.0, slope=3.0)
    assert encode_tree(model)[0]["settings"] == {"shift": 2.0, "slope": 3.0}
