import numpy as np

from gaexp.results.tables import (
    build_comparison_tables,
    build_medians_table,
    build_task_specific_tables,
)
from tests.gaexp.result_factories import FAILED, make_problem_results, make_trial_result

SCORES = np.arange(1.0, 11)


def get_cells(table):
    return [row.cells for row in table.rows]


def test_comparison_tables_list_each_arm_against_leader_and_each_pair_once():
    similar = SCORES + np.tile([0.5, -0.4], 5)
    results = make_problem_results({"a": SCORES, "b": similar, "c": SCORES + 2})
    differences, pairs = build_comparison_tables(results.tasks[0])
    assert get_cells(differences)[0][-1] == "not significant"
    assert get_cells(differences)[1] == ["c", "2.000", "2.000 to 2.000", "0.002", "0.006", "worse"]
    assert pairs.column_names == ["arm", "A", "B"]
    assert [row[1:] for row in get_cells(pairs)[::2]] == [["", ""], ["(-) 0.006", "(-) 0.006"]]


def test_success_table_is_sorted_by_expected_evaluations():
    success, unsuccessful = (
        make_trial_result(100, {"reached": reached, "target_value": 1}, best=1)
        for reached in (True, False)
    )
    results = make_problem_results(
        {
            "never": [unsuccessful, unsuccessful],
            "half": [success, FAILED],
            "always": [success, success],
        }
    )
    (table,) = build_task_specific_tables(results.tasks[0].leaderboard)
    assert {row[0]: row[1:] for row in get_cells(table)} == {
        "always": ["2/2 (100%)", "100"],
        "half": ["1/2 (50%)", "100"],  # the failed trial used 0 evaluations
        "never": ["0/2 (0%)", "inf"],
    }
    assert get_cells(table)[-1][0] == "never"


def test_medians_table_abbreviates_long_names_to_letters():
    long_name = "search[population=100]"
    results = make_problem_results(*[{long_name: SCORES, "b": SCORES + 2}] * 2)
    table = build_medians_table(results.ranking, results.tasks)
    assert table.column_names == ["task", "A", "B"]
    assert get_cells(table)[0] == ["p0", "5.50", "7.50 (-)"]
    assert f"A: {long_name}." in table.note
