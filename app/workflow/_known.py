"""The workflows that Surehand knows of: those that it has saved anywhere, and the files in SUREHAND_HOME/workflows."""

import os
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Self

from .._disk import expanded
from .._encoding import NotTextError, decode
from ..config import home_folder
from ..exceptions import ConfigError
from ._format import load, parse
from ._store import Version, WorkflowStore


@dataclass(frozen=True)
class KnownWorkflow:
    path: Path
    store: WorkflowStore

    @classmethod
    def at(cls, path: Path) -> Self:
        """The file may be gone, or spoiled by an edit."""
        path = path.absolute()
        try:
            return cls(path, WorkflowStore.of(load(path)[0], path))
        except ConfigError:
            stores = [store for store in WorkflowStore.all() if store.path == path]
            return cls(
                path, max(stores, key=lambda s: s.versions()[-1].time) if stores else WorkflowStore.of(None, path)
            )

    @property
    def text(self) -> str | None:
        try:
            return decode(self.path.read_bytes()).text
        except FileNotFoundError:
            return None
        except (OSError, NotTextError) as error:
            raise ConfigError(f"Cannot read {self.path}: {getattr(error, 'strerror', error)}.") from None

    @property
    def is_edited(self) -> bool:
        """Its file is not the latest version."""
        latest = self.store.versions()[-1:]
        return not latest or latest[0].text.strip().splitlines() != (self.text or "").strip().splitlines()

    def version(self, number: int) -> Version:
        versions = {version.number: version for version in self.store.versions()}
        if number not in versions:
            kept = f"Its versions are 1 to {len(versions)}." if versions else "None is kept."
            raise ConfigError(f"{self.path} has no version {number}. {kept}")
        return versions[number]

    def roll_back(self, number: int | None) -> tuple[Version, Version]:
        """The version that is restored, and the new one that says so. What the file holds now is kept as one too."""
        with self.store.lock():
            latest = len(self.store.versions())
            if number is None and latest < 2 and not (latest and self.is_edited):
                raise ConfigError(f"{self.path} has no earlier version.")
            wanted = self.version(number or (latest if self.is_edited else latest - 1))
            parse(wanted.text, f"Version {wanted.number}")
            return wanted, self.store.save(self.path, wanted.text, f"Back to version {wanted.number}.", self.text)

    @property
    def copy(self) -> Path | None:
        """Another file of the same workflow, which shares its versions and cases."""
        return _other_file_of(self.store, self.path)

    def delete(self) -> None:
        """With the histories of any workflows that the file held before, unless a copy still needs them."""
        for store in {self.store, *(store for store in WorkflowStore.all() if self.path in store.paths)}:
            if not _other_file_of(store, self.path):
                store.delete()
        self.path.unlink(missing_ok=True)


def _other_file_of(store: WorkflowStore, path: Path) -> Path | None:
    others = (other for other in store.paths if other != path and os.path.exists(other))  # noqa: PTH110
    return next((other for other in others if KnownWorkflow.at(other).store == store), None)


def known_workflows() -> list[KnownWorkflow]:
    paths = [
        *(home_folder() / "workflows").glob("*.toml"),
        *(path for store in WorkflowStore.all() for path in store.paths),
    ]
    return [KnownWorkflow.at(path) for path in sorted(set(paths), key=lambda path: (path.stem, path))]


def workflow_named(name: str) -> KnownWorkflow:
    """By its file, or by its name in the list."""
    if os.path.isfile(path := expanded(name)):  # noqa: PTH113 (it never raises)
        return KnownWorkflow.at(path)
    every = known_workflows()
    found = [known for known in every if name in (known.path.stem, known.path.name) or known.path == path.absolute()]
    if len(found) > 1:
        raise ConfigError(f"Several workflows are named {name}. Give the file: {', '.join(str(k.path) for k in found)}")
    if not found:
        near = "".join(f" Did you mean {each}?" for each in get_close_matches(name, [k.path.stem for k in every], 1))
        raise ConfigError(f"There is no workflow {name}.{near} To list them: surehand workflow")
    return found[0]
