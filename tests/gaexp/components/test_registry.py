import re
from typing import ClassVar

import pytest

import gaexp

PLUGIN = """import gaexp

@gaexp.component("mutation")
def shift(values, rng, *, scale: float = 0.05): ...

from typing import Annotated
type Undefined = Floot
type Recursive = list[Recursive] | float
"""


class Schedule(gaexp.Part):
    kind = "schedule"
    traits: ClassVar = {"units": ("step",), "shape": "linear"}
    trait_words: ClassVar = {"units": ("step", "epoch"), "shape": ("linear", "cosine")}
    methods = ("start", "update")


@pytest.mark.parametrize(
    ("old", "new", "expected_hint"),
    [
        ('"mutation"', '"mutaton"', 'Did you mean "mutation"?'),
        ('"mutation"', '"mutation", acepts=()', 'Did you mean "accepts"?'),
        ('"mutation"', '"mutation", name="my op"', "identifier"),
        ('"mutation"', '"mutation", check=lambda prat: ()', 'Did you mean "part"?'),
        ('"mutation"', '"mutation", check="sizes"', "`check` must be a function"),
        ('"mutation"', '"mutation", accepts=("reel",)', 'Did you mean "real"?'),
        ("float = 0.05", "tuple[int, float] = (1, 2)", "one type"),
        ("(values,", "(value,", 'Did you mean "values"?'),
        ("rng, *,", "rng,", 'put it after a "*"'),
        ("rng, *,", "*, rng,", 'put it before the "*"'),
        ("0.05)", "0.05, **rest)", '"**rest"'),
        (": float", ": complex", "annotate it as"),
        (": float", ": int", "default 0.05"),
        (": float", ': "Floot"', "'Floot'"),
        (": float", ": Floot", "'Floot'"),
        (": float", ": Annotated[float, Gt(0)]", "'Gt'"),
        (": float", ": Undefined", "'Floot'"),
        (": float", ": Recursive", "recursive"),
    ],
)
def test_validate_declaration_reports_error_at_decorator(write_file, old, new, expected_hint):
    with pytest.raises(gaexp.SpecError) as raised:
        gaexp.load_registry([write_file("mine.py", PLUGIN.replace(old, new))])
    (error,) = raised.value.diagnostics
    assert error.code == "invalid-declaration"
    assert str(error.span).endswith("mine.py:3:1")
    assert expected_hint in error.hint


@pytest.mark.parametrize(
    ("traits", "expected_hint"),
    [
        ({"units": ("step", "epoc")}, '"epoc" for `units`. Did you mean "epoch"?'),
        ({"units": "epoch"}, "write units=('epoch',)"),
        ({"shape": "cosin"}, 'Did you mean "cosine"?'),
    ],
)
def test_validate_declaration_rejects_invalid_trait_value(traits, expected_hint):
    target = gaexp.component("schedule", name="decay", **traits)(lambda: None)
    with pytest.raises(gaexp.SpecError, match=re.escape(expected_hint)):
        gaexp.load_registry([Schedule, target])


def test_validate_declaration_rejects_class_with_only_some_methods():
    class Decay:
        def start(self): ...

    def create_decay() -> Decay: ...

    for target in (Decay, create_decay):
        with pytest.raises(gaexp.SpecError, match="Decay lacks update"):
            gaexp.load_registry([Schedule, gaexp.component("schedule")(target)])


def test_validate_declaration_rejects_trainer_without_result_method(get_spec_errors):
    @gaexp.component("trainer", tasks=("problem",))
    class Incomplete:
        def start(self): ...
        def step(self, state): ...

    spec = "problem p = sphere\ntrainer t = Incomplete\n"
    (error,) = get_spec_errors(spec, plugins=[Incomplete])
    assert error.code == "invalid-declaration"
    assert "Incomplete lacks result." in error.hint
