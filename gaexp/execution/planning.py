"""Construction of a run's plan and its trial keys. A trial is a pure function of its key."""

import platform
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import version
from pathlib import Path

from gaexp.components.component import Component, Part
from gaexp.components.loader import get_builtin_packages
from gaexp.components.registry import Registry
from gaexp.exceptions import Refusal
from gaexp.experiment.experiment import Experiment, TaskGroup
from gaexp.expressions.nodes import Function
from gaexp.protocols.training import Trainer
from gaexp.serialization.code_hash import (
    compute_code_hash,
    compute_object_hash,
    compute_package_hash,
    compute_plugin_hash,
    get_modified_time,
    get_package_name,
    list_plugin_files,
)
from gaexp.serialization.codec import compute_fingerprint
from gaexp.serialization.records import transform_values, walk_values
from gaexp.store.records import CORE_NAME, Plan, PlannedArm, PlannedTask, compute_config_hash
from gaexp.tasks.base import Task
from gaexp.utils.file_tracking import (
    FileDigests,
    compute_file_digest,
    find_changed_files,
    get_import_digests,
    make_paths_relative,
    merge_digests,
)

LIBRARIES = ("gaexp", "numpy", "numba", "scipy", "pandas")


def build_plan(experiment: Experiment) -> Plan:
    hasher = _CodeHasher(experiment.registry)
    tasks = [_plan_task(group, experiment.seed, hasher) for group in experiment.task_groups]
    arms = ((task, arm) for task in tasks for arm in task.arms)
    return Plan(
        experiment.title,
        Path(experiment.source.name).name,
        experiment.source.text,
        list(experiment.overrides),
        experiment.seed,
        experiment.repeats,
        tasks,
        compute_config_hash(arms, experiment.repeats),
        _get_environment(),
        hasher.get_code_hashes(),
        make_paths_relative(hasher.file_digests, experiment.source.directory.resolve()),
        plugin_modified_time=hasher.modified_time,
    )


def _plan_task(group: TaskGroup, seed: int, hasher: _CodeHasher) -> PlannedTask:
    task, arms = group.task, []
    task_hash, task_code = compute_fingerprint(task.identity), hasher.hash_code(task.identity)
    task_code += hasher.hash_files(group.file_digests)
    task_plugins = hasher.hash_plugins(task.identity)
    for arm in group.arms:
        config_hash = compute_fingerprint((task_hash, arm.chain, arm.evaluations, seed))
        previous_chain = transform_values(arm.chain, _restore_previous_defaults)
        planned_arm = PlannedArm(
            arm.name,
            arm.trainer,
            arm.sweep_point,
            str(arm.chain),
            arm.evaluations,
            arm.is_baseline,
            compute_fingerprint((config_hash, task_code, hasher.hash_code(arm.chain))),
            config_hash,
            compute_fingerprint((task_hash, previous_chain, arm.evaluations, seed)),
            "".join(sorted(task_plugins | hasher.hash_plugins(arm.chain))),
        )
        arms.append(planned_arm)
    metadata = task.get_metadata(seed)
    directions = {metric.name: metric.tags["higher_is_better"] for metric in task.metrics}
    return PlannedTask(
        group.name,
        group.label,
        group.sweep_point,
        task.type,
        task.design,
        group.metric.name if group.metric else None,
        {name: metadata["maximizes"] if tag is None else tag for name, tag in directions.items()},
        task.describe(seed),
        metadata,
        arms,
        tuple(compute_fingerprint((f, hasher.hash_code(f))) for f in find_python_functions(task)),
    )


def find_python_functions(task: Task) -> list[Function]:
    """Return the elementwise functions of a problem, in the order of `function_keys`."""
    values = walk_values(task.identity) if task.type == "problem" else ()
    return list(
        dict.fromkeys(v for v in values if isinstance(v, Function) and v.tags["one_at_a_time"])
    )


def _restore_previous_defaults(value: object) -> object:
    if not isinstance(value, Trainer):
        return value
    settings, defaults = value.component.settings, value.tags["previous_defaults"].items()
    return value.replace(**{n: old for n, old in defaults if value[n] == settings[n].default})


def find_components(value: object) -> list[Component]:
    return list(dict.fromkeys(v.component for v in walk_values(value) if isinstance(v, Part)))


def list_source_files(components: Iterable[Component], registry: Registry) -> list[Path]:
    """Return the source files of those `components` that are not built in."""
    plugins = (c for c in components if not registry.is_trusted(c, trust_objects=False))
    return sorted({*list_plugin_files(component.target) for component in plugins})


class _CodeHasher:
    """Caches code hashes for one plan only, because a package may be edited before the next."""

    def __init__(self, registry: Registry) -> None:
        self.registry, self.cache = registry, {"gaexp": compute_package_hash("gaexp")}
        self.plugin_hashes: dict[Component, str] = {}
        self.input_hashes: dict[Component, list[str]] = {}
        self.file_digests: FileDigests = {}
        """All that `hash_files` has received."""
        self.modified_time = 0.0

    def hash_code(self, value: object) -> list[str]:
        """Hash the core, each component nested in `value`, and their known input files."""
        components = find_components(value)
        inputs = {*self._hash_inputs(c) for c in components if not self._is_builtin(c)}
        return sorted({self.cache["gaexp"], *map(self._hash_component, components), *inputs})

    def hash_plugins(self, value: object) -> set[str]:
        """Hash the code of each component nested in `value` that is not built in."""
        components = [c for c in find_components(value) if not self._is_builtin(c)]
        for component in components:
            if component not in self.plugin_hashes:
                self.plugin_hashes[component] = compute_plugin_hash(component.target)
                self.modified_time = max(self.modified_time, get_modified_time(component.target))
        return {self.plugin_hashes[component] for component in components}

    def hash_files(self, digests: FileDigests) -> list[str]:
        """Directories are omitted from the paths, so that a project can be moved."""
        merge_digests(self.file_digests, digests)
        return sorted(f"{Path(path).name} {digest}" for path, digest in digests.items())

    def get_code_hashes(self) -> dict[str, str]:
        """Return `Plan.code_hashes` for the components that have been hashed."""
        hashes: dict[str, set[str]] = {}
        for component, value in self.plugin_hashes.items():
            hashes.setdefault(Path(self.registry.providers[component]).name, set()).add(value)
        builtin = sorted(v for name, v in self.cache.items() if name in get_builtin_packages())
        plugins = {name: compute_fingerprint(sorted(values)) for name, values in hashes.items()}
        return {CORE_NAME: compute_fingerprint(builtin)} | plugins

    def _is_builtin(self, component: Component) -> bool:
        return self.registry.is_trusted(component, trust_objects=False)

    def _hash_inputs(self, component: Component) -> list[str]:
        """Hash the files that `component` declares, and those that its modules read on import."""
        if component not in self.input_hashes:
            sources = list_plugin_files(component.target)
            digests = get_import_digests(sources)
            # This process still has the old content of these files, but a worker reads the new.
            outdated = [digests[p] + compute_file_digest(p) for p in find_changed_files(digests)]
            inputs = {path: d for path, d in digests.items() if Path(path) not in sources}
            inputs |= {str(p): compute_file_digest(str(p)) for p in iter_declared_files(component)}
            self.input_hashes[component] = [*self.hash_files(inputs), *outdated]
        return self.input_hashes[component]

    def _hash_component(self, component: Component) -> str:
        target = component.target
        is_object = self.registry.origins.get(self.registry.providers[component]) == "object"
        key = f"{component.kind} {component.name}" if is_object else get_package_name(target)
        if key not in self.cache:
            self.cache[key] = (compute_object_hash if is_object else compute_code_hash)(target)
        return self.cache[key]


def iter_declared_files(component: Component) -> Iterator[Path]:
    """Yield the files of `depends_on`. A subprocess may resolve a path in either directory."""
    module_file = getattr(sys.modules.get(component.target.__module__), "__file__", None)
    directories = [Path(module_file or "_").absolute().parent, Path.cwd()]
    for name in component.depends_on:
        paths = [path for directory in directories if (path := directory / name).exists()]
        if not paths:
            message = f'"{name}" in `depends_on` of the {component.kind} "{component.name}"'
            hint = f'Give a path that is absolute, or relative to "{directories[0]}".'
            raise Refusal(f"{message} does not exist", hint, code="unreadable-file")
        for path in paths:
            yield from filter(Path.is_file, path.rglob("*")) if path.is_dir() else [path]


@cache
def _get_environment() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES} | {
        "python": platform.python_version(),
        "system": platform.system(),
        "processor": platform.machine(),
    }
