"""The checks that `predict` applies to the numbers of new rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gaexp


@pytest.fixture(scope="module")
def unit_model(train_on_frame):
    numbers = np.random.default_rng(0).integers(5, 96, (4, 40))
    frame = pd.DataFrame({"plain": numbers[0], "y": numbers[1]})
    frame["share"], frame["price"] = [f"{n}%" for n in numbers[2]], [f"${n}" for n in numbers[3]]
    return train_on_frame("target = y", frame).model("t")


def make_row(**cells):
    return pd.DataFrame([{"plain": 50, "share": "50%", "price": "$50"} | cells])


@pytest.mark.parametrize("cells", [{"share": 0.5}, {"price": 50}, {"plain": "$50"}])
def test_predict_accepts_equal_value_without_sign(unit_model, cells):
    expected = unit_model.predict(make_row())
    pd.testing.assert_frame_equal(unit_model.predict(make_row(**cells)), expected)


@pytest.mark.parametrize("cells", [{"share": 50}, {"price": "50 €"}, {"plain": "50%"}])
def test_predict_rejects_other_unit(unit_model, cells):
    with pytest.raises(gaexp.SpecError, match=f"line 1 .* in column {next(iter(cells))}") as raised:
        unit_model.predict(make_row(**cells))
    assert [error.code for error in raised.value.diagnostics] == ["ambiguous-value"]


def test_predict_flags_out_of_range_number_and_predicts(unit_model):
    with pytest.warns(UserWarning, match="plain is far outside"):
        predictions = unit_model.predict(pd.concat([make_row(), make_row(plain=345)]))
    assert predictions.out_of_range.tolist() == [False, True]
    assert predictions.predicted.notna().all()


def test_predict_detects_sentinel_without_training_ranges(unit_model):
    model = replace(unit_model, input_schema=replace(unit_model.input_schema, number_ranges={}))
    with pytest.warns(UserWarning, match="-999 in plain"):
        assert model.predict(make_row(plain=-999)).predicted.isna().all()


@pytest.mark.parametrize("inputs", ["lag(Q, 0..1)", "filled(rolling_sum(Q, 2), 0)"])
def test_predict_skips_every_row_whose_window_reads_sentinel(train_on_frame, inputs):
    frame = pd.DataFrame({"t": range(1, 61), "Q": np.random.default_rng(0).uniform(0, 20, 60)})
    model = train_on_frame(f"time = t, inputs = [{inputs}], target = ahead(Q, 1)", frame).model("t")
    new = pd.DataFrame({"t": range(9995, 10000), "Q": [5, 6, -200, 7, 8]})
    with pytest.warns(UserWarning, match=r"2 rows with -200 in Q, .* \(lines 3, 4\)"):
        predictions = model.predict(new)[1:]
    assert predictions.predicted.isna().tolist() == [False, True, True, False]
    assert predictions.out_of_range.tolist() == [False, True, True, False]
