import numpy as np
import pandas as pd
import pytest

import gaexp
from gaexp_data.sources import fann, points, proben1

PROBEN1_HEADER = "bool_in=0\nreal_in=2\nbool_out=2\nreal_out=0\n"
PROBEN1_HEADER += "training_examples=2\nvalidation_examples=1\ntest_examples=1\n"


def to_lists(table):
    return {name: values.tolist() for name, values in table.columns.items()}


def test_proben1_provides_classes_split_and_scaling(write_file):
    path = write_file(
        "a.dt", PROBEN1_HEADER + "0.1 0.2 1 0\n0.3 0.4 0 1\n0.5 0.6 0 1\n0.7 0.8 1 0\n"
    )
    assert to_lists(proben1(path=path))["y"] == ["1", "2", "2", "1"]
    spec = write_file("s.gax", 'dataset d { source = proben1("a.dt") }\ntrainer t = constant\n')
    fold_data = gaexp.check(spec).task_groups[0].task.create_repeat(0, 0).get_fold_data(0)
    assert fold_data.data.train.x.tolist() == [[0.1, 0.2], [0.3, 0.4]]
    assert fold_data.transform_rows(fold_data.fold.test).x.tolist() == [[0.7, 0.8]]


def test_fann_distinguishes_classification_from_regression(write_file):
    train, test = write_file("a", "2 2 1\n0 1\n-1\n1 1\n1\n"), write_file("b", "1 2 1\n5 5\n1\n")
    table = fann(path=train, test=test)
    assert to_lists(table) == {"x1": [0, 1, 5], "x2": [1, 1, 5], "y": ["-1", "1", "1"]}
    assert table.fold.test.tolist() == [2]
    assert to_lists(fann(path=write_file("c", "1 1 2\n3\n0.5 0.5\n"))) == {
        "x1": [3],
        "y1": [0.5],
        "y2": [0.5],
    }


def test_points_defaults_to_random_split(write_file):
    write_file("p.txt", "1\r\n20\r\n" + "".join(f"{n}\t{n * n}\r\n" for n in range(20)))
    spec = write_file("s.gax", 'dataset d { source = points("p.txt") }\ntrainer t = linear\n')
    assert gaexp.check(spec).task_groups[0].task.get_metadata(0)["rows"] == {
        "train": 14,
        "validation": 3,
        "test": 3,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the end of p should have the number of dimensions"),
        ("x,y\n1,2\n", "line 1 of p should have the number of dimensions"),
        ("1\n3\n1 2\n3 4\n", "3 rows of 2 numbers, 6 in total, but contains 4"),
        ("1\n2\n1 2\n3 4,5\n", 'line 4 of p has "4,5"'),
        ("999999999\n999999999\n1\n", "but contains 1"),
    ],
)
def test_points_reports_invalid_file_with_line_number(write_file, text, message):
    with pytest.raises(gaexp.Refusal, match=message) as raised:
        points(path=write_file("p", text))
    assert raised.value.code == "invalid-file-format"


def test_proben1_and_fann_files_have_published_sizes(reference_data_directory):
    thyroid = proben1(path=reference_data_directory / "proben1/thyroid1.dt")
    assert [len(indices) for indices in vars(thyroid.fold).values()] == [3600, 1800, 1800]
    assert (len(thyroid.inputs), len(set(thyroid.columns["y"]))) == (21, 3)
    assert proben1(path=reference_data_directory / "proben1/building1.dt").targets == [
        "y1",
        "y2",
        "y3",
    ]
    spirals = reference_data_directory / "fann/two-spiral"
    assert (
        len(fann(path=spirals.with_suffix(".train"), test=spirals.with_suffix(".test"))) == 2 * 193
    )


SAMPLE = """
dataset d { source = sample {
  variables { x = real(0, 1, size = 2), y = real(5, 6) }
  value = sum(x) + y, rows = 4000, noise_variance = 0.25
} }
trainer t = linear
"""


def test_sample_has_noisy_training_rows_and_exact_test_rows_per_repeat():
    task = gaexp.check(SAMPLE).task_groups[0].task
    first, second = (task.create_repeat(0, repeat).get_fold_data(0) for repeat in (0, 1))
    train = first.data.train
    assert [feature.name for feature in first.data.inputs] == ["x1", "x2", "y"]
    assert np.var(train.y[:, 0] - train.raw.sum(axis=1)) == pytest.approx(0.25, rel=0.1)
    test_rows = first.transform_rows(first.fold.test)
    assert test_rows.y[:, 0] == pytest.approx(test_rows.raw.sum(axis=1))
    assert first.data.oracle(train.raw) == pytest.approx(train.raw.sum(axis=1))
    assert (len(train), len(first.data.validation)) == (4000, 0)
    assert not np.array_equal(train.raw, second.data.train.raw)


@pytest.mark.parametrize(
    ("setting", "message"),
    [("rows=1e14", "GB of memory"), ("variables.x.size=10^6", "limit of 10,000 columns")],
)
def test_sample_rejects_excessive_size(setting, message, get_spec_errors):
    (error,) = get_spec_errors(SAMPLE, set=[f"d.source.{setting}"])
    assert message in error.message


TRACED_SAMPLE = """seed = 7
dataset d { source = sample { variables { x = real(0, 1) }, value = trace(x) }, target = value }
trainer t = linear
"""


def test_sample_is_drawn_once_per_repeat():
    draws = []

    @gaexp.component("function")
    def trace(x):
        draws.append(x[0])
        return x

    task = gaexp.check(TRACED_SAMPLE, plugins=[trace]).task_groups[0].task
    first_values = [
        task.create_repeat(7, repeat).get_fold_data(0).data.train.raw[0, 0] for repeat in (0, 1)
    ]
    assert (
        draws == first_values == [gaexp.RandomStreams((7, n))["source"].uniform() for n in (0, 1)]
    )


def test_sample_is_replaced_by_passed_dataframe():
    frame = pd.DataFrame({"x": np.linspace(2, 3, 40), "value": np.linspace(0, 5, 40)})
    results = gaexp.run(TRACED_SAMPLE.replace("trace(x)", "x"), data={"d": frame})
    assert results.model("t").predict(frame)["predicted"].tolist() == pytest.approx(frame.value)
