"""Contract tests for components. The built-in components pass the same tests.

    @pytest.mark.parametrize("case", gaexp.testing.cases(my_plugin), ids=str)
    def test_contract(case):
        case.run()

A plugin that defines a kind declares its contract as ``CONTRACTS = {Kind: function}``, in its
package's module `contracts` or in the module of the kind. The function takes a `Case`.
"""

from gaexp.testing.case import Case, require
from gaexp.testing.contracts import cases

__all__ = ["Case", "cases", "require"]
