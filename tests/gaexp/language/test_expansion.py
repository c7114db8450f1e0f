import pytest

import gaexp


@pytest.mark.parametrize(
    ("spec", "names"),
    [
        ("trainer t = ga(population = sweep(2..3, 9))", [f"t[population={n}]" for n in (2, 3, 9)]),
        (
            "let r = 2..3\ntrainer t = ga(population = sweep(r))",
            ["t[population=2]", "t[population=3]"],
        ),
        (
            "trainer t = ga(population = sweep(4, 6), generations = sweep(1, 2))",
            [f"t[population={p},generations={g}]" for p in (4, 6) for g in (1, 2)],
        ),
        (
            "let n = sweep(4, 6)\ntrainer t = ga(population = n, generations = 2 * n)",
            ["t[n=4]", "t[n=6]"],
        ),
        (
            "trainer t = ga(selection = sweep(roulette, tournament(size = sweep(2, 3))))",
            ["t[selection=roulette]", *(f"t[selection=tournament,size={n}]" for n in (2, 3))],
        ),
        (
            "trainer t = ga(population = sweep(sweep(2, 3), 4))",
            [f"t[population={n}]" for n in (2, 3, 4)],
        ),
        (
            "trainer a = ga(population = sweep(4, 6))\ntrainer b = a(population = 8)\n"
            "trainer c = a then a",
            ["a[population=4]", "a[population=6]", "b", "c[population=4]", "c[population=6]"],
        ),
        (
            "trainer t = ga(selection = tournament(sweep(2, 3)), population = sweep(9))",
            ["t[size=2,population=9]", "t[size=3,population=9]"],
        ),
        (
            "let a = ga(population = sweep(4))\nlet b = ga(population = sweep(6))\n"
            "trainer t = a then b",
            ["t[a.population=4,b.population=6]"],
        ),
        ("trainer t = sweep(ga, ga then polish)", ["t[t=ga]", "t[t=ga then polish]"]),
        (
            "trainer t = ga(selection = sweep(tournament { # why\n size = 3\n}))",
            ["t[selection=tournament(size=3)]"],
        ),
    ],
)
def test_sweep_generates_arm_names(get_arms, spec, names):
    assert list(get_arms(spec)) == names


def test_network_sweep_does_not_multiply_problem_arms(river_dataset):
    spec = f"{river_dataset}problem p = sphere\n"
    spec += "network { hidden = sweep([2], [3, 3]) }\ntrainer t = ga\n"
    dataset_group, problem_group = gaexp.check(spec).task_groups
    assert [arm.name for arm in dataset_group.arms[:2]] == ["t[hidden=[2]]", "t[hidden=[3,3]]"]
    assert [arm.name for arm in problem_group.arms] == ["t"]


def test_sweep_axis_is_shared_by_task_trainer_and_budget():
    experiment = gaexp.check("""
        let d = sweep(2, 5)
        evaluations = 10_000 * d
        problem p = sphere(dimensions = d)
        trainer t = ga { population = 10 * d }
    """)
    assert [
        (group.name, arm.name, arm.evaluations, arm.chain.stages[0]["population"])
        for group in experiment.task_groups
        for arm in group.arms
    ] == [("p[d=2]", "t", 20_000, 20), ("p[d=5]", "t", 50_000, 50)]


def test_budget_sweep_is_axis_of_each_arm(get_arms):
    arms = get_arms("evaluations = sweep(100, 200)\ntrainer t = ga")
    assert [(arm.sweep_point, arm.evaluations) for arm in arms.values()] == [
        ({"evaluations": 100}, 100),
        ({"evaluations": 200}, 200),
    ]


def test_task_sweep_rejects_duplicate_value(get_spec_errors):
    (error,) = get_spec_errors("problem p = sphere(sweep(2, 2))\ntrainer t = ga\n")
    assert (error.code, error.span.text) == ("invalid-sweep", "p")


def test_pick_resolves_to_typed_hyperparameter(get_last_stage, river_dataset):
    inner = get_last_stage(f"""{river_dataset}
        network {{ hidden = [pick(2..4)], activation = pick(tanh, relu) }}
        trainer t = evolve(backprop {{ weight_decay = pick(real(0, 0.1)) }})
    """)["trainer"]
    picks = {
        value.name: value
        for value in gaexp.walk_values(inner)
        if isinstance(value, gaexp.Hyperparameter)
    }
    assert picks["hidden"].options == (2, 3, 4)
    assert [option.name for option in picks["activation"].options] == ["tanh", "relu"]
    assert picks["weight_decay"].variable.create_block("").high == 0.1


@pytest.mark.parametrize(
    ("pick", "code", "span_text"),
    [
        ("pick(0..3)", "invalid-value", "0..3"),
        ("pick(integer(0, 3))", "invalid-value", "pick(integer(0, 3))"),
        ("pick(real(1, 3))", "invalid-type", "pick(real(1, 3))"),
    ],
)
def test_pick_must_match_type_and_bounds_of_setting(
    get_spec_errors, river_dataset, pick, code, span_text
):
    (error,) = get_spec_errors(f"{river_dataset}trainer t = evolve(backprop {{ epochs = {pick} }})")
    assert (error.code, error.span.text) == (code, span_text)
    assert "epochs" in error.message
