import gaexp_example
import pytest

import gaexp


@pytest.mark.parametrize("case", gaexp.testing.cases(gaexp_example), ids=str)
def test_component_satisfies_contract(case):
    case.run()


def test_differential_evolution_minimizes_sphere():
    spec = "problem p = sphere(dimensions = 5)\ntrainer de = differential_evolution"
    assert gaexp.run(spec, plugins=[gaexp_example]).trials["best"][0] < 1e-6
