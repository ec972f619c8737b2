"""Tells local paths from remote ones, and does the few things for which they share no method."""

import os
import re
import shutil
from pathlib import Path, PurePosixPath
from typing import TypeAlias

from qdup_spark.errors import UserError
from qdup_spark.storage.remote import Remote

Location: TypeAlias = Path | Remote

_URI = re.compile(r"(?!file:|runs:|models:|mlflow-artifacts:)([A-Za-z][A-Za-z0-9+.-]+)://([^/]*)(.*)", re.DOTALL)
_LITTER = re.compile(r"(?:^|/)(?:\.DS_Store|Thumbs\.db|desktop\.ini|__pycache__|\.~lock\.[^/]*#|~\$[^/]*)(?:/|$)")


def is_remote(location: str | Location) -> bool:
    return not isinstance(location, Path) and _URI.fullmatch(str(location)) is not None


def locate(location: str | Location) -> Location:
    if not isinstance(location, str):
        return location if isinstance(location, Remote) else location.expanduser()
    if not (match := _URI.fullmatch(location)):
        return Path(re.sub(r"^file:(//)?(?=/)", "", location)).expanduser()
    scheme, authority, path = match.groups()
    if re.match(r"[^/:]*:(?!\d+(/|$)).*@", authority + path):  # A secret key may hold slashes.
        raise UserError(
            f"A {scheme}:// address holds a password. Leave it out, and set AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY, or Spark's spark.hadoop.* settings."
        )
    return Remote(scheme.lower(), authority, PurePosixPath(os.path.normpath("/" + path.lstrip("/"))))


def resolve(location: str | Location) -> Location:
    """The one spelling of a place: absolute, and where it is a link, its target."""
    place = locate(location)
    return place.resolve() if isinstance(place, Path) else place


def output_path(path: str | Location) -> Location:
    """The place to write to. Refuses one that cannot be written."""
    target = resolve(path)
    if isinstance(target, Remote):
        if not target.name:
            raise UserError(f"Cannot write {path}, which is a whole store. Choose a name inside it.")
        return target
    parent = next((folder for folder in target.parents if folder.exists()), target)
    if not parent.is_dir() or not os.access(parent, os.W_OK | os.X_OK):
        raise UserError(f"Cannot write {path}: {parent} is not a folder that you may write in. Choose another output.")
    return target


def is_litter(name: str) -> bool:
    """Whether merely looking at a folder, or opening a spreadsheet in it, leaves a file of this name."""
    return _LITTER.search(name) is not None


def file_sizes(folder: Location) -> dict[str, int]:
    """Of all files below a folder, by relative path. Nothing if the folder is gone, or goes meanwhile."""
    try:
        if isinstance(folder, Remote):
            sizes = folder.file_sizes()
        else:
            found = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
            sizes = {path.relative_to(folder).as_posix(): path.lstat().st_size for path in found}
    except FileNotFoundError:
        return {}
    return {name: size for name, size in sizes.items() if not is_litter(name)}


def size(file: Location) -> int:
    return file.size() if isinstance(file, Remote) else file.stat().st_size


def modified(file: Location) -> float:
    return file.modified() if isinstance(file, Remote) else file.stat().st_mtime


def remove(place: Location) -> None:
    if isinstance(place, Path) and place.is_dir():
        shutil.rmtree(place, ignore_errors=True)
    else:
        place.unlink(missing_ok=True)


def put(source: Location, target: Location) -> None:
    """Copies an unchanging folder: by hard links where the disk allows, so that a large one is stored once."""
    if isinstance(target, Remote):
        for entry in source.iterdir():  # Hadoop would copy a folder into one that exists, not onto it.
            (target / entry.name).copy_from(entry)
    elif isinstance(source, Remote):
        target.mkdir(parents=True, exist_ok=True)
        for entry in source.iterdir():
            entry.download(target / entry.name)
    else:
        shutil.copytree(source, target, copy_function=link_or_copy, dirs_exist_ok=True)


def link_or_copy(old: str | Path, new: str | Path) -> None:
    try:
        os.link(old, new, follow_symlinks=False)
    except OSError:
        shutil.copyfile(old, new)


def put_file(draft: Path, target: Location, scratch: Location) -> None:
    """Replaces `target` in one step. `scratch` is beside it, and `draft` is in `driver_scratch(scratch)`."""
    if isinstance(target, Remote):
        assert isinstance(scratch, Remote)
        target.replace_with(draft, scratch)
    else:
        draft.replace(target)
