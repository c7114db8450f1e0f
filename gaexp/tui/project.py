"""The directory that the app shows, and the command-line options that apply to its specs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gaexp.diagnostics import Source
from gaexp.exceptions import Refusal
from gaexp.utils.file_utils import read_text
from gaexp.utils.formatting import format_suggestion
from gaexp.utils.limits import MAX_SPEC_BYTES

SPEC_SUFFIX = ".gax"


@dataclass(frozen=True)
class SpecConfig:
    """A spec's path with its command-line options."""

    path: Path
    overrides: tuple[str, ...] = ()
    plugins: tuple[Path, ...] = ()
    store: Path | None = None

    def create_source(self, text: str) -> Source:
        return Source(self.path.name, text, self.path.parent)

    @property
    def cli_arguments(self) -> list[str]:
        return [
            str(self.path),
            *(f"--set={override}" for override in self.overrides),
            *(f"--plugin={plugin}" for plugin in self.plugins),
            *([f"--store={self.store}"] if self.store else []),
        ]


@dataclass(frozen=True)
class Project:
    directory: Path
    initial_spec: Path | None = None
    """The spec given on the command line. If set, `overrides` and `store` apply only to it."""
    overrides: tuple[str, ...] = ()
    plugins: tuple[Path, ...] = ()
    store: Path | None = None

    @classmethod
    def from_path(
        cls,
        path: Path,
        overrides: Sequence[str] = (),
        plugins: Sequence[Path] = (),
        store: Path | None = None,
    ) -> Self:
        """Create the project for `path`, which is a directory or a spec in one."""
        if not os.path.lexists(path):
            spec_names = [spec.name for spec in cls(path.parent).list_specs()]
            hint = format_suggestion(path.name, spec_names) or "`gaexp new` creates a spec."
            raise Refusal(f'there is no spec or directory "{path}"', hint, code="unreadable-file")
        options = (tuple(overrides), tuple(plugins), store)
        if path.is_dir():
            return cls(path.resolve(), None, *options)
        if path.suffix.lower() != SPEC_SUFFIX:
            hint = f'To generate a spec for a data file, run: gaexp new "{path}" --target COLUMN'
            raise Refusal(f'"{path}" is not a {SPEC_SUFFIX} file', hint, code="invalid-argument")
        read_text(path, max_bytes=MAX_SPEC_BYTES)  # raises if the editor could not open it
        directory = path.parent.resolve()
        return cls(directory, directory / path.name, *options)

    def list_specs(self) -> list[Path]:
        paths = [
            path for path in self.directory.glob("[!.]*") if path.suffix.lower() == SPEC_SUFFIX
        ]
        return sorted(filter(Path.is_file, paths), key=lambda path: path.name.casefold())

    def get_spec_config(self, path: Path) -> SpecConfig:
        if self.initial_spec is None:
            store = self.store and self.store / path.stem
            return SpecConfig(path, self.overrides, self.plugins, store)
        if path == self.initial_spec:
            return SpecConfig(path, self.overrides, self.plugins, self.store)
        return SpecConfig(path, plugins=self.plugins)


def parse_user_path(text: str, base_directory: Path) -> Path:
    """Parse a typed path, or the quoted one that a terminal inserts for a dropped file."""
    # Path.expanduser raises for an unknown user name.
    return base_directory / os.path.expanduser(text.strip("'\""))  # noqa: PTH111
