"""Lets, `use`, copies, merges, chains and `--set`."""

import pytest

import gaexp


def test_lets_resolve_in_any_order(get_last_stage):
    assert (
        get_last_stage("trainer t = ga { population = a }\nlet a = b * 2\nlet b = 5")["population"]
        == 10
    )


def test_copy_overrides_without_changing_original(get_arms):
    arms = get_arms(
        "trainer a = ga { population = 8, generations = 3 }\ntrainer b = a { population = 6 }"
    )
    stages = [arm.chain.stages[0] for arm in arms.values()]
    assert [(s["population"], s["generations"]) for s in stages] == [(8, 3), (6, 3)]


@pytest.mark.parametrize(
    ("copy", "hidden", "activation"),
    [
        ("base", [3], "relu"),
        ("base { network { hidden = [5] } }", [5], "relu"),
        ("base(network { hidden = [5] })", [5], "relu"),
        ("base { network = { hidden = [5] } }", [5], "sigmoid"),
        ("base { network = mlp(hidden = [5]) }", [5], "tanh"),
        ("base { network = small { activation = linear } }", [2], "linear"),
        ("backprop", [7], "sigmoid"),
    ],
)
def test_assignment_replaces_and_block_merges(
    get_last_stage, river_dataset, copy, hidden, activation
):
    network = get_last_stage(f"""{river_dataset}
        network {{ hidden = [7], activation = sigmoid }}
        let small = {{ hidden = [2] }}
        let base = backprop {{ network {{ hidden = [3], activation = relu }} }}
        trainer t = {copy}
    """)["network"]
    assert (network["hidden"], network["activation"].name) == (hidden, activation)


def test_named_entries_merge():
    spec = """
        let box = { x = real(0, 1), y = real(0, 1) }
        problem a { variables = box { y = real(0, 9) }, minimize = x + y }
        problem b = a { variables { z = real(0, 5) } }
        trainer t = ga
    """
    spaces = [group.task.problem.space for group in gaexp.check(spec).task_groups]
    assert [{block.name: block.high for block in space} for space in spaces] == [
        {"x": 1, "y": 9},
        {"x": 1, "y": 9, "z": 5},
    ]


def test_name_resolves_by_expected_kind(get_last_stage):
    trainer = get_last_stage("""
        let tournament = 4
        let real = tournament(size = tournament)
        trainer ga = ga { selection = real, encoding = real }
    """)
    assert (str(trainer["selection"]), trainer["encoding"].name) == ("tournament(size = 4)", "real")


def test_label_may_shadow_component_of_its_let(get_arms):
    arms = get_arms("let base = ga { population = 8 }\ntrainer ga = base\ntrainer other = base")
    assert [arm.chain.stages[0]["population"] for arm in arms.values()] == [8, 8]


def test_let_does_not_shadow_default(get_last_stage):
    assert (
        get_last_stage("let tournament = roulette\ntrainer t = ga")["selection"].name
        == "tournament"
    )


def test_use_imports_lets_with_paths_relative_to_their_file(write_file):
    write_file("lib/t.csv", "a,b\n" + "".join(f"{n % 7},{n % 5}\n" for n in range(30)))
    write_file("lib/more.gax", 'use "common.gax"\nuse "../main.gax"\nlet few = 3')
    write_file(
        "lib/common.gax", 'use "more.gax"\nlet rows = file("t.csv")\ntrainer no = ga\nseed = 9'
    )
    text = 'use "lib\\common.gax"\ndataset d { source = rows, target = b }\n'
    text += "trainer t = backprop(epochs = few)"
    experiment = gaexp.check(write_file("main.gax", text))
    (arm,) = (arm for arm in experiment.task_groups[0].arms if not arm.is_baseline)
    assert (arm.chain.stages[0]["epochs"], experiment.seed) == (3, 0)


def test_use_reports_error_in_imported_file(write_file, get_spec_errors):
    write_file("common.gax", "\nlet search = ga { population = 0 }")
    (error,) = get_spec_errors(
        write_file("s.gax", 'use "common.gax"\nproblem p = sphere\ntrainer t = search')
    )
    assert str(error.span).endswith("common.gax:2:32")


def test_chain_is_flattened_and_inherits_first_network(get_arms, river_dataset):
    arms = get_arms(f"""{river_dataset}
        let start = ga {{ network {{ hidden = [3] }} }} then backprop
        trainer t = start
          then backprop
    """)
    assert [(s.name, s["network"]["hidden"]) for s in arms["t"].chain.stages] == [
        ("ga", [3]),
        ("backprop", [3]),
        ("backprop", [3]),
    ]


def test_chain_warns_about_ignored_network(river_dataset):
    spec = f"{river_dataset}trainer t = ga then backprop {{ network {{ hidden = [3] }} }}"
    (warning,) = gaexp.check(spec).warnings
    assert (warning.code, warning.span.text[:8]) == ("unused-setting", "backprop")
    assert "network" in warning.message


@pytest.mark.parametrize(
    ("override", "get_value", "value"),
    [
        ("t.epochs=7", lambda s: s["epochs"], 7),
        (" t . epochs = 2 * n ", lambda s: s["epochs"], 8),
        ("n=9", lambda s: s["epochs"], 9),
        ("t.rule.rate=0.5", lambda s: str(s["rule"]), "momentum(rate = 0.5, momentum = 0.2)"),
        ("t.rule=adam", lambda s: str(s["rule"]), "adam"),
        ("network.hidden=[2,2]", lambda s: s["network"]["hidden"], [2, 2]),
        ("t.network.activation=relu", lambda s: s["network"]["activation"].name, "relu"),
    ],
)
def test_override_sets_value(get_last_stage, river_dataset, override, get_value, value):
    spec = f"{river_dataset}let n = 4\n"
    spec += "trainer t = backprop(epochs = n, rule = momentum(momentum = 0.2))"
    assert get_value(get_last_stage(spec, set=[override])) == value


def test_override_sets_top_level_and_last_wins():
    spec = "repeats = 9\nproblem p = sphere\ntrainer t = ga\n"
    overrides = ["repeats=2", "repeats=3", "t.population=sweep(4, 6)"]
    assert gaexp.check(spec, set=overrides).trial_count == 6


@pytest.mark.parametrize(
    ("override", "code", "span_text"),
    [
        ("t.population", "invalid-argument", "t.population"),
        ("t.population=", "invalid-argument", "t.population"),
        ("tt.population=4", "unknown-name", "tt.population"),
        ("t.populace=4", "unknown-setting", "t.populace"),
        ("t.population=4 4", "syntax-error", "4"),
        ("t.population=0", "invalid-value", "0"),
    ],
)
def test_override_reports_error(get_spec_errors, override, code, span_text):
    (error,) = get_spec_errors("problem p = sphere\ntrainer t = ga\n", set=[override])
    assert (error.span.source.name, error.code, error.span.text) == ("--set", code, span_text)


@pytest.mark.parametrize(
    "let", ["3", '"x"', "[1, a]", "a + b", "{ anything = 1 }", "uniform(0.5)", "sweep(relu, tanh)"]
)
def test_unused_let_may_have_any_type(get_arms, let):
    assert list(get_arms(f"let unused = {let}\ntrainer t = ga")) == ["t"]


def test_unused_let_is_checked(get_spec_errors):
    spec = "problem p = sphere\ntrainer t = ga\nlet unused = ga { population = sweep(4, 0) }\n"
    (error,) = get_spec_errors(spec)
    assert (error.code, error.span.line, error.span.text) == ("invalid-value", 3, "0")
