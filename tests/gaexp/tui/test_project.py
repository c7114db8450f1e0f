import pytest

from gaexp.exceptions import Refusal
from gaexp.tui.project import Project


@pytest.fixture
def spec(write_file):
    return write_file("bowl.gax", "problem bowl = sphere\ntrainer search = ga\n")


def test_project_options_apply_to_initial_spec_or_whole_directory(spec, tmp_path):
    other_spec, store = tmp_path / "other.gax", tmp_path / "custom-store"

    def get_options(project_path, spec_path):
        project = Project.from_path(project_path, ["seed=1"], store=store)
        path_argument, *options = project.get_spec_config(spec_path).cli_arguments
        assert path_argument == str(spec_path)
        return options

    assert get_options(spec, spec) == ["--set=seed=1", f"--store={store}"]
    assert get_options(spec, other_spec) == []
    assert get_options(tmp_path, other_spec) == ["--set=seed=1", f"--store={store}/other"]


@pytest.mark.parametrize(
    ("name", "code", "suggestion"),
    [("bwol.gax", "unreadable-file", '"bowl.gax"'), ("rows.csv", "invalid-argument", "gaexp new")],
)
def test_project_rejects_path_that_is_not_a_spec(spec, write_file, name, code, suggestion):
    write_file("rows.csv", "a,b\n1,2\n")
    with pytest.raises(Refusal) as raised:
        Project.from_path(spec.parent / name)
    (diagnostic,) = raised.value.diagnostics
    assert diagnostic.code == code
    assert suggestion in diagnostic.hint
