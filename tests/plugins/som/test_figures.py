import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import gaexp
from gaexp_som.figures import component_planes, map_overview

ROWS = pd.DataFrame(np.random.default_rng(0).normal([0, 500], 1, (90, 2)), columns=["u", "v"])


@pytest.mark.parametrize(("lattice", "corner_count"), [("hexagonal", 6), ("rectangular", 4)])
def test_figures_draw_hits_and_unscaled_component_planes(lattice, corner_count):
    spec = f"""dataset d {{ source = file("passed.csv") }}
    trainer m = som {{ size = [3, 4], lattice = {lattice} }}"""
    pipeline = gaexp.run(spec, data={"d": ROWS}, workers=1).model()
    overview, planes = Figure(), Figure()
    assert lattice in map_overview(overview, pipeline.model)
    hits = overview.axes[1].collections[0]
    assert (
        hits.get_array().tolist()
        == np.bincount(pipeline.predict(ROWS)["unit"], minlength=12).tolist()
    )
    assert len(hits.get_paths()[0].vertices) == corner_count + 1
    component_planes(planes, pipeline.model, pipeline)
    (v,) = (axes for axes in planes.axes if axes.get_title() == "v")
    assert v.collections[0].get_array().mean() == pytest.approx(500, abs=1)


def test_report_finds_map_nested_in_another_model(tmp_path):
    spec = """dataset d { source = file("passed.csv"), target = v }
    trainer m = som { size = [2, 2] } then counterpropagation"""
    files = gaexp.write_report(gaexp.run(spec, data={"d": ROWS}, workers=1), tmp_path / "r.md")
    assert [file.stem for file in files[-2:]] == ["r-d-u-matrix-and-hits", "r-d-component-planes"]
