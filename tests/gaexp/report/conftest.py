import numpy as np
import pandas as pd
import pytest

import gaexp

TITLE = r"<script>alert(1)</script> [bold] 5% a_b $x$ \end{document} | lưu μ ж"
COLUMN = "=1+1 <i>$a_$ 9%"


@pytest.fixture(scope="session")
def markup_results():
    """A regression whose title, labels and column names contain markup of every format."""
    x = np.linspace(0, 6, 80)
    spec = f"""
    title = "{TITLE}"
    repeats = 3
    dataset _lưu {{ source = file("passed.csv"), target {{ y_1 = y }} }}
    trainer _bp = backprop {{ network {{ hidden = [sweep(2, 3)] }}, epochs = 20 }}
    trainer hybrid = ga {{ population = 8, generations = 3 }} then backprop {{ epochs = 20 }}
    """
    return gaexp.run(spec, data={"_lưu": pd.DataFrame({COLUMN: x, "y": np.sin(x)})}, workers=1)


@pytest.fixture(scope="session")
def suite_results():
    spec = """
    repeats = 2
    problem bowl = sphere(dimensions = sweep(1..6))
    trainer g = ga { population = 10, generations = 20 }
    trainer once = g { generations = 1 }
    """
    return gaexp.run(spec, workers=1)
