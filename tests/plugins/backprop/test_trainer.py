"""The errors and notes that `check` reports for `backprop`."""

import pytest

import gaexp

SIGMOIDS = "network { activation = sigmoid, output = sigmoid }"


@pytest.mark.parametrize(
    ("settings", "location", "code", "named_value", "suggestion"),
    [
        ("batch = 1", "batch", "conflicting-settings", "rprop", "adam"),
        ("rule = lbfgs, batch = 32", "batch", "conflicting-settings", "lbfgs", "momentum"),
        ("network { activation = step }", "backprop", "incompatible-component", "step", "with ga"),
        (
            f"rule = lbfgs, saturation = esp, {SIGMOIDS}",
            "esp",
            "incompatible-component",
            "lbfgs",
            "rprop",
        ),
        ("saturation = esp", "esp", "incompatible-component", "sigmoid", "output = sigmoid"),
        (f"saturation = esp(power = 3), {SIGMOIDS}", "power", "invalid-value", "3", "odd"),
        (
            "rule = rprop(min_step = 2, max_step = 1)",
            "min_step",
            "conflicting-settings",
            "max_step = 1",
            "Swap",
        ),
        ("starts = 1_000_000_000_000", "starts", "out-of-memory", "GB", "fewer"),
        (
            "rule = levenberg_marquardt, network { hidden = [2000, 2000] }",
            "levenberg_marquardt",
            "out-of-memory",
            "GB",
            "lbfgs",
        ),
    ],
)
def test_backprop_rejects_invalid_settings(
    settings, location, code, named_value, suggestion, build_spec, build_frame, get_spec_errors
):
    text = build_spec(f"backprop {{ {settings} }}")
    (error,) = get_spec_errors(text, data={"d": build_frame(30)})
    assert error.code == code
    assert named_value in error.message
    assert suggestion in error.hint
    assert 0 <= error.span.start - text.index(location) <= len(f"{location} = ")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("patience = 5", "patience has no effect"),
        ("starts = 10%", "there is one start"),
        ("rule = eaton_olivier", "set max_rate"),
        ("saturation = esp, network { activation = sigmoid }", "only on the hidden units"),
        ("rule = levenberg_marquardt, network { hidden = [50, 50] }", "2,851 equations"),
    ],
)
def test_backprop_notes_questionable_settings(settings, expected, build_spec, build_frame):
    experiment = gaexp.check(
        build_spec(f"backprop {{ {settings} }}", split="none"), data={"d": build_frame(30)}
    )
    (note,) = experiment.task_groups[0].arms[0].notes
    assert expected in note
