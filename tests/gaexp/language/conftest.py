import pytest

import gaexp

RIVER_CSV = "day,flow,rain,lưu_lượng,расход,air temp (°C),sky\n" + "".join(
    f"2020-01-{day:02},{day * 7 % 11},{day * 3 % 5},{day % 4},{day % 6},{day % 9},{'ab'[day % 2]}\n"
    for day in range(1, 31)
)


@pytest.fixture
def river_dataset(write_file, tmp_path, monkeypatch):
    """A dataset definition, to prepend to a spec that is passed as text."""
    write_file("river.csv", RIVER_CSV)
    monkeypatch.chdir(tmp_path)
    return 'dataset d { source = file("river.csv"), inputs = [rain], target = flow }\n'


@pytest.fixture
def get_arms():
    """Maps names to the first task's non-baseline arms. Adds a problem if there is no task."""

    def check_spec(text, **options):
        task = "" if "dataset " in text or "problem " in text else "problem p = sphere\n"
        group = gaexp.check(f"{task}{text}\n", **options).task_groups[0]
        return {arm.name: arm for arm in group.arms if not arm.is_baseline}

    return check_spec


@pytest.fixture
def get_last_stage(get_arms):
    """Returns the last stage of the last arm."""
    return lambda text, **options: list(get_arms(text, **options).values())[-1].chain.stages[-1]
