import pytest

import gaexp

SPEC = "problem p = sphere\ntrainer t = ga(mutation = mine)\n"


def build_mutation(check):
    return gaexp.component("mutation", name="mine", check=check)(lambda values: values)


@pytest.mark.parametrize("result", ["take care", ["take care"]])
def test_component_check_returns_one_or_several_notes(result):
    (group,) = gaexp.check(SPEC, plugins=[build_mutation(lambda: result)]).task_groups
    assert group.notes[1:] == ["t: take care"]


def test_component_check_may_return_error(get_spec_errors):
    (error,) = get_spec_errors(
        SPEC, plugins=[build_mutation(lambda: gaexp.Refusal("never", code="invalid-value"))]
    )
    assert (error.message, error.code, error.span.text) == ("never", "invalid-value", "mine")
