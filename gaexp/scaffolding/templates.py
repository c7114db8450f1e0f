"""Creates files from the bundled examples and templates."""

import keyword
import re
import sys
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

lazy from jinja2 import Template

from gaexp.components.loader import get_installed_packages
from gaexp.exceptions import Refusal
from gaexp.utils.file_utils import read_bytes
from gaexp.utils.formatting import format_suggestion
from gaexp.utils.output_files import reject_user_files, write_outputs

CREDITS_PATH = "data/README.md"
TITLE_PATTERN = re.compile(r'^title = "(.*)"', re.MULTILINE)
DATA_PATH_PATTERN = re.compile(r'"(data/[^"]+)"')
PACKAGE_TEMPLATES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "example.gax": "example.gax",
    "plugin.py": "src/{module}/__init__.py",
    "test_plugin.py": "tests/test_{module}.py",
}


def render_template(name: str, /, **variables: object) -> str:
    text = files("gaexp.scaffolding").joinpath(f"{name}.jinja").read_text()
    template: Template = Template(text, trim_blocks=True, keep_trailing_newline=True)
    return template.render(variables)


def resolve_spec_path(output: Path | None, name: str, force: bool = False) -> Path:
    """Return the path of a new spec. `output` is a file or a directory, by default the current."""
    output = output or Path()
    path = output / f"{name}.gax" if output.is_dir() else output
    if path.suffix.lower() != ".gax":
        hint = "Pass a path that ends in .gax, or an existing directory."
        raise Refusal(f'"{path}" is not a valid spec path', hint, code="invalid-argument")
    reject_user_files([path], force)
    return path


def create_files(contents: Mapping[Path, bytes], force: bool = False) -> None:
    """Like `write_outputs`, but also create the parent directories."""
    reject_user_files(contents, force)
    for path in contents:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise _build_write_error(path, error) from None
    write_outputs(contents, force)


def _build_write_error(path: Path, error: OSError) -> Refusal:
    message = f'cannot create "{path}": {error.strerror}'
    return Refusal(message, "Choose another name.", code="unwritable-file")


def list_examples() -> dict[str, str]:
    """Map the name of each bundled example to its title."""
    return {
        file.name.removesuffix(".gax"): title[1]
        for file in sorted(files("gaexp_examples").iterdir(), key=lambda file: file.name)
        if file.name.endswith(".gax") and (title := TITLE_PATTERN.search(file.read_text()))
    }


def get_example_plugin(name: str) -> str | None:
    """Return the name of the Python file that the example `name` needs as a plugin, if any."""
    file_name = f"{name.removesuffix('.gax')}.py"
    return file_name if (files("gaexp_examples") / file_name).is_file() else None


def copy_example(name: str, output: Path | None = None, force: bool = False) -> Path:
    """Copy an example with its plugin, data files and credits, and return the spec's path."""
    name, examples = name.removesuffix(".gax"), files("gaexp_examples")
    if name not in list_examples():
        hint = format_suggestion(name, list_examples(), "The examples are")
        raise Refusal(f'unknown example "{name}"', hint, code="invalid-argument")
    spec_path, spec = (
        resolve_spec_path(output, name, force),
        (examples / f"{name}.gax").read_bytes(),
    )
    sources = {}
    if plugin := get_example_plugin(name):
        sources[spec_path.parent / plugin] = (examples / plugin).read_bytes()
    data_paths = DATA_PATH_PATTERN.findall(b"".join([spec, *sources.values()]).decode())
    contents = {spec_path.parent / path: (examples / path).read_bytes() for path in data_paths}
    if contents and not (credits_path := spec_path.parent / CREDITS_PATH).exists():
        contents[credits_path] = (examples / CREDITS_PATH).read_bytes()
    contents |= sources
    changed = {p: data for p, data in contents.items() if not p.exists() or read_bytes(p) != data}
    create_files(changed | {spec_path: spec}, force)
    return spec_path


def write_plugin_package(output_directory: Path, force: bool = False) -> list[Path]:
    """Write a package into `output_directory`, which must be empty unless `force`. List it."""
    module = _get_module_name(output_directory)
    try:
        entries = list(output_directory.iterdir()) if output_directory.exists() else []
    except OSError as error:
        raise _build_write_error(output_directory, error) from None
    if not force and any(not entry.name.startswith(".") for entry in entries):
        hint = "Pass a new or empty directory, or --force."
        raise Refusal(f'"{output_directory}" is not empty', hint, code="file-exists")
    variables = {"module": module, "distribution": module.replace("_", "-")}
    contents = {}
    for template, path in PACKAGE_TEMPLATES.items():
        text = render_template(f"package_template/{template}", **variables)
        contents[output_directory / path.format(**variables)] = text.encode()
    create_files(contents, force)
    return list(contents)


def _get_module_name(directory: Path) -> str:
    name = directory.resolve().name
    module = re.sub(r"[-_. ]+", "_", name).lower()
    if not re.fullmatch(r"[a-z]([a-z0-9_]*[a-z0-9])?", module) or keyword.iskeyword(module):
        hint = "Use ASCII letters, digits and hyphens, as in gaexp-cauchy."
        raise Refusal(f'"{name}" is not a valid package name', hint, code="invalid-argument")
    if module in {*sys.stdlib_module_names, *get_installed_packages()}:
        hint = "Choose another name."
        raise Refusal(f'a package named "{module}" already exists', hint, code="name-conflict")
    return module
