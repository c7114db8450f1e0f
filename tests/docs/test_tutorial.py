"""Follows docs/tutorial.md: saves its files, runs its commands and compares their output."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

import gaexp

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"
FILES = {"gax": "river.gax", "csv": "week.csv"}


def test_tutorial_commands_produce_documented_output_and_forecast(run_cli, write_file, tmp_path):
    blocks = re.findall(r"```(\w+)\n(.*?)```", TUTORIAL.read_text(), re.DOTALL)
    for language, text in blocks:
        if language in FILES:
            write_file(FILES[language], text)
        elif language == "console":
            command, *expected_lines = text.splitlines()
            process = run_cli(*shlex.split(command.removeprefix("$ gaexp")))
            assert process.returncode == 0, process.stderr
            assert set(expected_lines) - {"..."} <= set(
                (process.stdout + process.stderr).splitlines()
            )
    p_values = []
    for metric in ("rmse", "nse"):
        comparisons = gaexp.show(tmp_path / "river.gax", set=[f"metric={metric}"]).comparisons
        winners = comparisons.set_index("b")["better"]
        assert winners["constant"] in ("ga_bp", "bp")
        assert pd.isna(winners["persistence"])
        p_values.append(comparisons["p"].tolist())
    assert p_values[0] == pytest.approx(p_values[1])
    forecast = pd.read_csv(tmp_path / "forecast.csv")
    assert forecast["predicted"].isna().tolist() == [True] * 6 + [False]
    last = forecast.iloc[-1]
    assert 40 < last["low"] < last["predicted"] < last["high"] < 250
    assert 0 < last["flood"] < 1
