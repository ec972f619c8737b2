"""Resources: the folders of data, such as vectors or an encoder, that features depend on.

A resource folder never changes once it is built, and holds a digest of its content.
"""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

import platformdirs
import xxhash

from qdup_spark.config import Config
from qdup_spark.errors import UserError
from qdup_spark.storage import Location, put, scratch_beside

T = TypeVar("T")
DIGEST_FILE = "digest"


@dataclass(frozen=True)
class Resource(Generic[T]):
    name: str
    load: Callable[[Path], T]
    """Opens the folder, once in each process that needs it."""
    fetch: Callable[[Config], Path] | None = None
    """Runs on the driver and returns a folder from `cached_folder`. None for a resource fitted to the input."""


def cache_root() -> Path:
    return Path(os.environ.get("QDUP_CACHE") or platformdirs.user_cache_dir("qdup")).absolute()


def cached_folder(kind: str, key: object, build: Callable[[Path], None]) -> Path:
    """The cache's folder for `repr(key)`. On first use `build` fills it; it appears whole or not at all."""
    folder = cache_root() / kind / xxhash.xxh3_64_hexdigest(repr(key).encode())
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with scratch_beside(folder) as scratch:
            draft = Path(str(scratch), "draft")
            draft.mkdir()
            build(draft)
            seal(draft)
            try:
                draft.rename(folder)
            except OSError:
                if not folder.exists():  # Otherwise another run built it first.
                    raise
    return folder


def seal(folder: Path) -> None:
    """Records the digest of a finished folder."""
    content = xxhash.xxh3_128()
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        content.update(path.relative_to(folder).as_posix().encode())
        with path.open("rb") as file:
            while block := file.read(1 << 22):
                content.update(block)
    (folder / DIGEST_FILE).write_text(content.hexdigest())


def digest(folder: Path) -> str:
    return (folder / DIGEST_FILE).read_text()


_loaded: dict[str, tuple[str, Any]] = {}


class Resources:
    """The resource folders of one feature table or model, by name."""

    def __init__(self, folders: Mapping[str, Path]) -> None:
        self.folders = dict(folders)
        self.digests = {name: digest(folder) for name, folder in sorted(self.folders.items())}
        self._opened: dict[str, Any] = {}

    @classmethod
    def open(cls, parent: Path) -> "Resources":
        return cls({folder.name: folder for folder in parent.glob("*")})

    def only(self, names: Collection[str]) -> "Resources":
        return Resources({name: folder for name, folder in self.folders.items() if name in names})

    def save(self, parent: Location) -> None:
        for name, folder in self.folders.items():
            put(folder, parent / name)

    def __getitem__(self, resource: Resource[T]) -> T:
        name = resource.name
        if name not in self._opened:
            # Spark reuses a Python worker, so the latest resource of each name outlives the task that opened it.
            if name not in _loaded or _loaded[name][0] != self.digests[name]:
                if digest(self.folders[name]) != self.digests[name]:
                    raise UserError(f"{self.folders[name]} was replaced after it was opened. Open it again.")
                _loaded[name] = (self.digests[name], resource.load(self.folders[name]))
            self._opened[name] = _loaded[name][1]
        return cast(T, self._opened[name])
