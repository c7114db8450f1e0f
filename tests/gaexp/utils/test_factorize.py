import numpy as np
import pytest

from gaexp.utils.factorize import factorize


@pytest.mark.parametrize(("row_count", "category_count"), [(0, 1), (5, 3), (5000, 4), (5000, 900)])
def test_factorize_encodes_equal_cells_alike(row_count, category_count):
    categories = np.array([None, *(f"c{n}" for n in range(category_count))], object)
    cells = np.random.default_rng(0).choice(categories, row_count)
    cells[-2:] = ["".join(["c", "1"]), "late"][: min(row_count, 2)]  # not shared, not in the sample
    codes, distinct = factorize(cells)
    assert distinct == list(dict.fromkeys([None, *cells]))
    assert [distinct[code] for code in codes] == cells.tolist()
