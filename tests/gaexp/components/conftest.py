from importlib.metadata import EntryPoint

import pytest

from gaexp.components import loader


@pytest.fixture
def install_plugin(monkeypatch, tmp_path, write_file):
    """A function that adds an entry point for a module with the given source code."""
    points = list(loader.get_entry_points())
    monkeypatch.setattr(loader, "get_entry_points", lambda: points)

    def add_entry_point(source):
        name = f"{tmp_path.name}_{len(points)}"
        write_file(f"{name}.py", source)
        monkeypatch.syspath_prepend(tmp_path)
        points.insert(0, EntryPoint(name, name, "gaexp"))
        return name

    return add_entry_point
